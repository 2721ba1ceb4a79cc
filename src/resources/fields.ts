export { recordsIn } from '../apply/field-path.js';
