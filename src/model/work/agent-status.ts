import { describe, refTo, typeKey } from '../../api/identity.js';
import { MAX_REMOVALS } from '../../api/marks.js';
import { parseInventory } from './inventory.js';
import type { ManifestEntry, Work } from './work.js';

export interface Identifier {
  group?: string;
  resource: string;
  namespace?: string;
  name: string;
}

interface WorkCondition {
  type: string;
  status: string;
  message?: string;
  observedGeneration?: number;
}

/** What an agent, or a member's actor, says of a ManifestWork. */
export interface AgentStatus {
  conditions?: WorkCondition[];
  resourceStatus?: {
    manifests?: { resourceMeta: Partial<Identifier> & { kind?: string }; conditions: WorkCondition[] }[];
  };
}

export function appliedOf(status: AgentStatus | undefined, generation: number | undefined): Work['applied'] {
  const overall = status?.conditions?.find((condition) => condition.type === 'Applied');
  if (overall === undefined || overall.observedGeneration !== generation) return new Set();
  if (overall.status === 'True') return 'all';
  const applied = (status?.resourceStatus?.manifests ?? []).filter(({ conditions }) =>
    conditions.some((condition) => condition.type === 'Applied' && condition.status === 'True'),
  );
  return new Set(applied.map(({ resourceMeta }) => keyOf(resourceMeta)));
}

/** A Job that is made again on the hub changes no spec, so only a direct member's inventory shows that it has come. */
export function withoutReruns(
  applied: Work['applied'],
  entries: readonly ManifestEntry[],
  inventory: string | undefined,
): Work['applied'] {
  const jobs = entries.filter(({ ref, uid, createOnly }) => uid !== '' && !createOnly && typeKey(ref) === 'jobs.batch');
  if (jobs.length === 0 || inventory === undefined) return applied;
  const had = new Set([...parseInventory(inventory).values()].map((entry) => entry.had));
  const pending = jobs.filter(({ uid }) => !had.has(uid));
  if (pending.length === 0) return applied;
  const keys = new Set(applied === 'all' ? entries.map(({ ref }) => ref.key) : applied);
  for (const { ref } of pending) keys.delete(ref.key);
  return keys;
}

export function failuresOf(status: AgentStatus | undefined, generation: number | undefined): string[] {
  const current = (status?.conditions ?? []).filter((condition) => condition.observedGeneration === generation);
  const hasFailed = ({ type, status: holds }: WorkCondition): boolean => type === 'Applied' && holds === 'False';
  const removals = current
    .filter(({ type }) => type === 'RemovalFailed')
    .map(({ message }) => `cannot remove ${message}`);
  const overall = current.find(hasFailed);
  if (overall === undefined) return removals;
  const applies = (status?.resourceStatus?.manifests ?? []).flatMap(({ resourceMeta, conditions }) => {
    const { group = '', resource, namespace, name = '' } = resourceMeta;
    const ref = refTo({ group, resource: resource || (resourceMeta.kind ?? '') }, namespace, name);
    return conditions.filter(hasFailed).map(({ message }) => `cannot apply ${describe(ref)}: ${message}`);
  });
  return [...(applies.length > 0 ? applies : [overall.message ?? 'not applied']), ...removals];
}

/** What a direct member has applied, but not as it is written. */
export function remarksOf(status: AgentStatus | undefined): string[] {
  return (status?.conditions ?? []).flatMap(({ type, message }) => (type === 'CountKept' && message ? [message] : []));
}

export function keyOf({ group = '', resource = '', namespace, name = '' }: Partial<Identifier>): string {
  return refTo({ group, resource }, namespace, name).key;
}

// The policy's limiter finds the replacements that wait for it by these words in a work's status.
export const COUNTS_AS_REMOVAL = `It counts as a removal under ${MAX_REMOVALS}`;

/** The keys of the objects whose replacement waits for a limit. */
export function replacementsIn(status: AgentStatus | undefined): string[] {
  return (status?.resourceStatus?.manifests ?? [])
    .filter(({ conditions }) => conditions.some(({ message }) => message?.includes(COUNTS_AS_REMOVAL)))
    .map(({ resourceMeta }) => keyOf(resourceMeta));
}
