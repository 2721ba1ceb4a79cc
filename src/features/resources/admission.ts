import { isPossibleName } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { Admission, AdmissionRule, Validation } from '../../model/admission.js';
import { compileSelectors } from '../../model/policy/selector.js';
import { quote } from '../../util/text.js';
import { MANAGED_RESOURCES, resourceFrom, secretNamesOf } from './api.js';
import { ALL, DEFAULT_CLASS, type ResourceSettings } from './settings.js';

/** Checks the ManagedResources of this controller's class and namespaces. */
export function admissionFor({ namespaces, class: ownClass }: ResourceSettings): Admission {
  const rule: AdmissionRule = {
    type: MANAGED_RESOURCES,
    concerns: (object) =>
      [ALL, object.metadata.namespace ?? ''].some((namespace) => namespaces.includes(namespace)) &&
      [ALL, resourceFrom(object).spec.class || DEFAULT_CLASS].includes(ownClass),
    validate: checkManagedResource,
    defaults: { class: DEFAULT_CLASS },
  };
  return { rules: [rule] };
}

function checkManagedResource(object: KubeObject): Validation {
  const resource = resourceFrom(object);
  const ofNames = secretNamesOf(resource)
    .filter((name) => !isPossibleName(name))
    .map((name) => `spec.secretRefs has the name ${quote(name)}, which no Secret can have.`);
  const { problems } = compileSelectors([{ matchLabels: resource.spec.injectLabels }], '');
  const ofLabels = problems.map((problem) => problem.replace('[0]', 'spec.injectLabels'));
  return { errors: [...ofNames, ...ofLabels] };
}
