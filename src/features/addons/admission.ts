import { EXTENSIONS_ANNOTATION } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { Admission, AdmissionRule, Validation } from '../../model/admission.js';
import { REGISTRATIONS, type ControllerRegistration } from './api.js';
import { needsOf, parseExtensions } from './needs.js';
import { admissionProblems, parseRegistrations, withDefaults } from './registration.js';

/** With add-ons off there are no `registrations`, and only the syntax of a policy's extensions is checked. */
export function admissionFor(registrations?: () => readonly ControllerRegistration[]): Admission {
  const checkPolicy = ({ annotations }: Metadata): Validation => {
    const extensions = parseExtensions(annotations?.[EXTENSIONS_ANNOTATION]);
    // A type that is not registered is only a warning: its registration may come later in the same file.
    const { problems = [] } = registrations ? needsOf([], extensions, parseRegistrations(registrations())) : {};
    return { errors: extensions.problems, warnings: problems.filter((each) => !extensions.problems.includes(each)) };
  };
  if (registrations === undefined) return { checkPolicy };
  const rule: AdmissionRule = {
    type: REGISTRATIONS,
    validate: (object, _context, old) => ({ errors: admissionProblems(object, old, registrations()) }),
    withDefaults,
    strictInDeletion: true,
  };
  return { rules: [rule], checkPolicy };
}
