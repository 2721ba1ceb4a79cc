// What keeps a policy from being ready until somebody acts. A report may be from before the user's fix, so each is
// checked against the hub as it is now.
import { isDeepStrictEqual } from 'node:util';
import { describe, type ObjectRef } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import { isDirect } from '../../model/cluster-record.js';
import { whyProtected } from '../../model/hosting.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { validatePolicy } from '../../model/policy/awaited-types.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { reportedLimit, tooLargeToPull } from '../../model/work/size.js';
import type { Work } from '../../model/work/work.js';
import type { RenderTarget } from '../../stages/render/rendering.js';
import { storable } from '../../util/text.js';
import type { Contents } from './contents.js';
import type { Wanted } from './lags.js';
import type { DeliveryCaches } from './views.js';

interface Sources {
  readonly caches: DeliveryCaches & CacheReader<'catalog'>;
  readonly contents: Contents;
}

/** The policy's problems that no CRD or API group could end by coming to be served. */
export function lastingProblems({ caches }: Sources, { name, problems }: CompiledPolicy): string[] {
  const policy = caches.policies.items.get(name);
  if (policy === undefined || problems.length === 0) return [];
  const { errors } = validatePolicy(policy, { catalog: caches.catalog, apiGroups: undefined });
  return problems.filter((problem) => errors.includes(problem));
}

/** `undelivered` are the objects whose present version is in no work for the cluster, and `unapplied` the others. */
export function lastingFailuresOn(
  sources: Sources,
  { policy, entries }: { policy: CompiledPolicy; entries: ReadonlyMap<string, Wanted> },
  cluster: string,
  { undelivered, unapplied }: Record<'undelivered' | 'unapplied', readonly ObjectRef[]>,
): string[] {
  const { caches } = sources;
  const errors = caches.policies.items.get(policy.name)?.status?.errors ?? [];
  const objectsOf = (refs: readonly ObjectRef[]): ObjectInfo[] =>
    refs.flatMap(({ key }) => entries.get(key)?.object ?? []);
  const stale = new Set(undelivered.map(({ key }) => key));
  const isPresent = (work: Work): boolean =>
    isDeepStrictEqual(work.applyOptions, policy.applyOptions) &&
    work.entries.every(({ ref: { key } }) => entries.has(key) && !stale.has(key));
  const record = caches.cluster(cluster);
  // Nobody can tell what has been mended on a member that cannot be reached.
  const isReached = typeof record !== 'string' && record.unreachable === undefined;
  const works = isReached ? caches.works.inMailbox(policy.name, cluster) : [];
  return [
    ...objectsOf(undelivered).map((object) => renderFailure(sources, { policy, object, cluster }, errors)),
    ...objectsOf([...undelivered, ...unapplied]).map((object) => sizeFailure(sources, object, cluster, errors)),
    ...[...undelivered, ...unapplied].map((ref) => {
      const why = whyProtected(record, ref);
      return why && `${describe(ref)} is not delivered: ${why}.`;
    }),
    ...works.map((work) => work.rejection && isPresent(work) && `${cluster} refuses ${work.rejection}`),
  ].filter((failure) => typeof failure === 'string');
}

/** Why an object is too large for a pull member. Its body is read only if a policy's `errors` say that it was. */
export function sizeFailure(
  { caches, contents }: Pick<Sources, 'contents'> & { readonly caches: DeliveryCaches },
  object: ObjectInfo,
  cluster: string,
  errors: readonly string[],
): string | undefined {
  const [limit, record] = [reportedLimit(object, errors), caches.cluster(cluster)];
  if (limit === undefined || typeof record === 'string' || isDirect(record)) return undefined;
  const expected = contents.expected(object, cluster);
  return typeof expected === 'string' ? undefined : tooLargeToPull(object, expected, limit);
}

function renderFailure(
  { caches, contents }: Sources,
  { policy, object, cluster }: RenderTarget,
  errors: readonly string[],
): string | undefined {
  const { obstacle } = caches.transforms.removalsFor(object);
  const hasOverrides = policy !== undefined && policy.strategies.overrides.length > 0;
  if (obstacle !== undefined || (errors.length === 0 && !hasOverrides)) return obstacle;
  const rendering = contents.rendering(object, cluster, policy);
  if (typeof rendering === 'string' || ('problem' in rendering && rendering.mayPass)) return undefined;
  const problem = contents.problem(object, cluster, policy);
  // The status lists only the first failures, which may all be on other clusters than those that are waited for.
  if (hasOverrides && 'problem' in rendering) return problem;
  return problem !== undefined && errors.includes(storable(problem)) ? problem : undefined;
}
