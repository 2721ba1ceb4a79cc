import { OVERRIDES } from '../../api/override.js';
import type { Admission } from '../../model/admission.js';
import { validateOverride } from '../../model/override/validate.js';

export const admission: Admission = {
  rules: [{ type: OVERRIDES, validate: validateOverride }],
};
