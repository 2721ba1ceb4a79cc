import { isPossibleName } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import { BINDINGS, COLLECTORS, POLICIES, TRANSFORMS } from '../../api/well-known.js';
import { parseTransform, unservedWarnings } from '../../cache/transform-cache.js';
import { REGISTRATIONS } from '../../features/addons/api.js';
import { withDefaults } from '../../features/addons/defaults.js';
import { admissionProblems } from '../../features/addons/registration.js';
import { MANAGED_RESOURCES, resourceFrom, secretNamesOf } from '../../features/resources/api.js';
import { ALL, DEFAULT_CLASS, type ResourceSettings } from '../../features/resources/settings.js';
import { Collector } from '../../features/status/collect/collector.js';
import { DEFAULT_LIMIT } from '../../features/status/collect/query.js';
import { owningPolicy } from '../../model/policy/binding-spec.js';
import { compileSelectors } from '../../model/policy/selector.js';
import { quote } from '../../util/text.js';
import type { Findings, Kind, Surroundings } from './kind.js';
import { checkBinding, checkPolicy } from './selection-rules.js';

const ALWAYS: readonly Kind[] = [
  { type: POLICIES, validate: (object, _old, surroundings) => checkPolicy(object, surroundings) },
  {
    type: BINDINGS,
    // A policy's Binding is a controller's record: large, often written, and never to be refused.
    concerns: ({ metadata }) => owningPolicy(metadata) === undefined,
    matchCondition: {
      name: 'written-by-hand',
      expression:
        '!has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(owner, ' +
        `owner.kind == '${POLICIES.kind}' && owner.name == object.metadata.name)`,
    },
    validate: (object, _old, surroundings) => checkBinding(object, surroundings),
  },
  { type: TRANSFORMS, validate: (object, _old, surroundings) => checkTransform(object, surroundings) },
  {
    type: COLLECTORS,
    validate: ({ metadata, spec }) => ({ errors: new Collector(metadata.name, spec).errors, warnings: [] }),
    defaults: { limit: DEFAULT_LIMIT },
  },
];

const REGISTRATION: Kind = {
  type: REGISTRATIONS,
  validate: (object, old, { registrations = [] }) => ({
    errors: admissionProblems(object, old, registrations),
    warnings: [],
  }),
  withDefaults,
  strictInDeletion: true,
};

/** The kinds that the webhooks guard. `resources` is defined if that controller is on. */
export function guardedKinds(resources: ResourceSettings | undefined, addons = false): Kind[] {
  return [...ALWAYS, ...(resources ? [managedResources(resources)] : []), ...(addons ? [REGISTRATION] : [])];
}

function checkTransform(object: KubeObject, { catalog }: Surroundings): Findings {
  const { errors, subject } = parseTransform(object);
  return { errors, warnings: unservedWarnings(subject, catalog) };
}

function managedResources({ namespaces, class: ownClass }: ResourceSettings): Kind {
  return {
    type: MANAGED_RESOURCES,
    concerns: (object) =>
      [ALL, object.metadata.namespace ?? ''].some((namespace) => namespaces.includes(namespace)) &&
      [ALL, resourceFrom(object).spec.class || DEFAULT_CLASS].includes(ownClass),
    validate: checkManagedResource,
    defaults: { class: DEFAULT_CLASS },
  };
}

function checkManagedResource(object: KubeObject): Findings {
  const resource = resourceFrom(object);
  const ofNames = secretNamesOf(resource)
    .filter((name) => !isPossibleName(name))
    .map((name) => `spec.secretRefs has the name ${quote(name)}, which no Secret can have.`);
  const { problems } = compileSelectors([{ matchLabels: resource.spec.injectLabels }], '');
  const ofLabels = problems.map((problem) => problem.replace('[0]', 'spec.injectLabels'));
  return { errors: [...ofNames, ...ofLabels], warnings: [] };
}
