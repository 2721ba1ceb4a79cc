import type { ResourceType } from '../../api/object.js';
import { regularType } from '../../api/well-known.js';
import type { AdmissionRule } from '../../model/admission.js';
import type { Phase, Target } from './settings.js';

const GROUP = 'admissionregistration.k8s.io';

export const CONFIGURATIONS: Readonly<Record<Phase, ResourceType>> = {
  validate: regularType(GROUP, 'v1', 'ValidatingWebhookConfiguration'),
  mutate: regularType(GROUP, 'v1', 'MutatingWebhookConfiguration'),
};

const TIMEOUT_SECONDS = 5;
const ON_WRITES = { operations: ['CREATE', 'UPDATE'], scope: '*' };

function differs(field: string): string {
  const [now, before] = [`object.${field}`, `oldObject.${field}`];
  return `has(${now}) != has(${before}) || (has(${now}) && ${now} != ${before})`;
}

// So that a change of finalizers or labels does not even wait for a replica that is gone.
const MAY_MATTER = {
  name: 'spec-or-annotations-change',
  expression: `request.operation == 'CREATE' || ${differs('spec')} || ${differs('metadata.annotations')}`,
};

/** A configuration's `webhooks`, with every default spelt out so that it equals what the server stores. */
export function webhooksFor(phase: Phase, rules: readonly AdmissionRule[], target: Target, caBundle: string): object[] {
  const path = `/${phase}`;
  const address = 'origin' in target ? { url: target.origin + path } : { service: { ...target.service, path } };
  return rules
    .filter((rule) => phase === 'validate' || (rule.defaults ?? rule.withDefaults) !== undefined)
    .map(({ type, matchCondition }) => ({
      name: `${type.resource}.${phase}.bindery.dev`,
      clientConfig: { ...address, caBundle },
      rules: [{ ...ON_WRITES, apiGroups: [type.group], apiVersions: [type.version], resources: [type.resource] }],
      matchConditions: [...(matchCondition ? [matchCondition] : []), MAY_MATTER],
      // The controller copes with invalid objects, so a stopped Bindery need lock nobody out.
      failurePolicy: 'Ignore',
      timeoutSeconds: TIMEOUT_SECONDS,
      sideEffects: 'None',
      matchPolicy: 'Equivalent',
      namespaceSelector: {},
      objectSelector: {},
      admissionReviewVersions: ['v1'],
      ...(phase === 'mutate' && { reinvocationPolicy: 'Never' }),
    }));
}
