// Tells lasting problems from passing ones by running the controller's rules twice: against the hub as it is, and as
// it would be if every API group answered, and every CRD or Envelope that the object could mean existed.
import { typeKey } from '../../api/identity.js';
import type { BindingPolicy, DownsyncClause } from '../../api/policy.js';
import type { ServedType } from '../../kube/discovery.js';
import type { AdmissionContext, Validation } from '../admission.js';
import { Catalog, travelsOnlyWrapped } from '../catalog.js';
import { groupResourceOf } from './dependency-types.js';
import { compilePolicy } from './from-policy.js';
import { strategiesOf } from './strategies.js';

/** A type as an object names it. Undefined means any. */
interface Mention {
  readonly group: string | undefined;
  readonly resource: string | undefined;
}

// The rules take time in proportion to types times mentions.
const MAX_AWAITED_TYPES = 500;
const PLURAL = /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/;
// Kubernetes wants a dot in a CRD's group.
const CRD_GROUP = /^[a-z0-9][-a-z0-9]*(\.[a-z0-9][-a-z0-9]*)+$/;
const SOME_GROUP = 'awaited.invalid';

export function validatePolicy(policy: BindingPolicy, context: AdmissionContext): Required<Validation> {
  const problemsWith = (catalog: Catalog): readonly string[] => compilePolicy(policy, catalog).problems;
  const ofDependencies = strategiesOf(policy.metadata).dependencies.map(groupResourceOf);
  return validationOf(problemsWith, [...(policy.spec?.downsync ?? []).flatMap(mentionsIn), ...ofDependencies], context);
}

export function validationOf(
  problemsWith: (catalog: Catalog) => readonly string[],
  mentions: readonly Mention[],
  context: AdmissionContext,
): Required<Validation> {
  const present = problemsWith(context.catalog);
  if (present.length === 0) return { errors: [], warnings: [] };
  const lasting = new Set(problemsWith(withAwaitedTypes(mentions, context)));
  return { errors: [...lasting], warnings: present.filter((problem) => !lasting.has(problem)) };
}

function withAwaitedTypes(mentions: readonly Mention[], { catalog, apiGroups }: AdmissionContext): Catalog {
  const mayGrow = (group: string): boolean => CRD_GROUP.test(group) || catalog.failedGroups.has(group);
  const anyGroup = (apiGroups ?? [SOME_GROUP]).find(mayGrow);
  const awaited = new Map<string, ServedType>();
  for (const mention of mentions) {
    if (awaited.size === MAX_AWAITED_TYPES) break;
    const { group = anyGroup, resource = 'awaited' } = mention;
    if (group === undefined || !mayGrow(group) || !PLURAL.test(resource)) continue;
    if (catalog.types.some((type) => isMentioned(type, mention))) continue;
    const names = { group, version: 'v1', resource, kind: resource, singular: resource, shortNames: [] };
    awaited.set(typeKey(names), { ...names, namespaced: true, hasStatus: false, verbs: ['list', 'watch'] });
  }
  const wrapped = [...catalog.wrapped, ...catalog.types.filter(travelsOnlyWrapped)];
  return new Catalog({ types: [...catalog.types, ...awaited.values()], failedGroups: new Map() }, apiGroups, wrapped);
}

export function mentionsIn({ apiGroup, resources = [] }: DownsyncClause): Mention[] {
  const named = resources.length === 0 || resources.includes('*') ? [undefined] : resources;
  return named.map((resource) => ({ group: apiGroup ?? undefined, resource }));
}

function isMentioned(type: ServedType, { group = type.group, resource = type.resource }: Mention): boolean {
  return group === type.group && resource === type.resource;
}
