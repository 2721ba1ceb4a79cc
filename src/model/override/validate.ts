import type { Override } from '../../api/override.js';
import type { AdmissionContext, Validation } from '../admission.js';
import { mentionsIn, validationOf } from '../policy/awaited-types.js';
import { compileOverride } from './compile.js';
import { excessIn } from './limits.js';

/** As for a policy, a type whose CRD may yet be installed is only a warning. */
export function validateOverride(override: Override, context: AdmissionContext): Required<Validation> {
  const excess = excessIn(override.spec);
  if (excess !== undefined) return { errors: [excess], warnings: [] };
  const compiled = compileOverride(override, context.catalog);
  const { errors, warnings } = validationOf(
    (catalog) => (catalog === context.catalog ? compiled : compileOverride(override, catalog)).problems,
    (override.spec?.rules ?? []).flatMap((rule) => rule.objects ?? []).flatMap(mentionsIn),
    context,
  );
  return { errors, warnings: [...warnings, ...compiled.warnings] };
}
