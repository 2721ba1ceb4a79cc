export { Controller } from './cluster/controller.js';
export { BindingPolicyResolver } from './src/stages/select/resolver.js';
