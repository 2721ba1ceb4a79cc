import { messageOf } from '../../kube/errors.js';
import { compareRevisions } from '../../kube/revision.js';
import type { Verdict } from '../../model/policy/verdict.js';
import type { SelectedObject } from '../../model/resolution.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import { wantedBy } from '../../stages/pack/release.js';
import { obtain } from '../../util/collections.js';
import { isLatest } from '../../verify/cache-freshness.js';
import { FEW, type ConfirmedFacts } from '../../verify/live-reads.js';
import type { TransportDependencies } from './dependencies.js';

type Deps = Pick<TransportDependencies, 'verifier' | 'caches' | 'name'>;

/** Asks for one version of an object. */
export interface BodyRequest extends Pick<SelectedObject, 'object' | 'watched'> {
  readonly clusters: Set<string>;
  /** Live reads must also show that this version is selected for each of the clusters. */
  confirm: boolean;
  handingOver: boolean;
  /** Those of the clusters whose revision refers to it, so that the hub's objects need not. */
  readonly retained?: Set<string>;
  /** The works probably hold this content already, so nothing waits for the read. */
  readonly routine: boolean;
}

export interface BodyAnswer {
  readonly request: BodyRequest;
  /** Missing if the hub has another version. */
  readonly body?: Manifest | undefined;
  /** The clusters for which it was confirmed. */
  readonly confirmed: readonly string[];
  readonly error?: string | undefined;
}

/** Answers the requests, in their order, from live reads. It never rejects. */
export async function readBodies(deps: Deps, batch: readonly BodyRequest[]): Promise<BodyAnswer[]> {
  const toConfirm = batch.filter((request) => request.confirm);
  const plain = batch.filter((request) => !request.confirm).map((request) => fetch(deps, request, batch.length > FEW));
  try {
    const answers = (await Promise.all([confirm(deps, toConfirm), ...plain])).flat();
    const places = new Map(batch.map((request, place) => [request, place]));
    return answers.sort((a, b) => (places.get(a.request) ?? 0) - (places.get(b.request) ?? 0));
  } catch (error) {
    return batch.map((request) => ({ request, confirmed: [], error: messageOf(error) }));
  }
}

async function fetch(deps: Deps, request: BodyRequest, isOfMany: boolean): Promise<BodyAnswer> {
  const { verifier, caches } = deps;
  const { object, watched, routine } = request;
  try {
    const found = await verifier.wds.getWorkload(object, caches.catalog, { bulk: isOfMany || routine, routine });
    const order = found ? compareRevisions(found.metadata.resourceVersion, object.resourceVersion) : NaN;
    if (order < 0) verifier.wentBack();
    const body = found && (order === 0 || watched) ? prepare(found) : undefined;
    // Any other version may not be selected, unless only its status is newer. Its watch event is on the way.
    const isSelected = order === 0 || (found?.metadata.uid === object.uid && body?.hash === watched?.manifest.hash);
    return { request, body: isSelected ? body : undefined, confirmed: [] };
  } catch (error) {
    return { request, confirmed: [], error: messageOf(error) };
  }
}

async function confirm(deps: Deps, requests: BodyRequest[]): Promise<BodyAnswer[]> {
  const { verifier, caches, name } = deps;
  if (requests.length === 0) return [];
  // A cluster that joins a request once its reads have begun is not covered by them, and asks again.
  const asked = requests.map((request) => ({ request, clusters: [...request.clusters] }));
  const answerAll = (facts: ConfirmedFacts): BodyAnswer[] => {
    const policy = facts.policy(name);
    const samePolicy = isLatest(caches.policy(name), facts);
    // Each cluster and each object is matched once, since a batch can hold a million pairs of them.
    const placements = new Map<string, Verdict>();
    const wantedOn = ({ object, handingOver, retained }: BodyRequest, clusters: string[]): string[] => {
      if (handingOver) return clusters.filter((cluster) => hasOwner(wantedBy(facts, name, object, cluster)));
      if (policy === 'unknown') return [];
      const placementOf = (cluster: string): Verdict =>
        obtain(placements, cluster, () => facts.placementOf(policy, cluster));
      const placed = clusters.filter((cluster) => placementOf(cluster) === 'yes');
      if (policy.matchObject(object, facts).verdict === 'yes') return placed;
      return placed.filter((cluster) => retained?.has(cluster) || facts.follows(policy, object, cluster) === 'yes');
    };
    return asked.map(({ request, clusters }) => {
      const { object } = request;
      const [found, wanted] = [facts.object(object), wantedOn(request, clusters)];
      const current = typeof found !== 'string' && found.resourceVersion === object.resourceVersion;
      return {
        request,
        body: current ? facts.body(object) : undefined,
        confirmed: current && samePolicy ? wanted : [],
      };
    });
  };
  const { result, error } = await verifier.confirm(answerAll, { bodies: true });
  return result.map((each) => ({ ...each, error }));
}

function hasOwner(owners: string[] | 'undecided'): boolean {
  return owners !== 'undecided' && owners.length > 0;
}
