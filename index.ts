export { Controller } from './cluster/controller.js';
export { BindingPolicyResolver } from './src/binding/resolver.js';
