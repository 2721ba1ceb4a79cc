import { messageOf } from '../../kube/errors.js';
import { compareRevisions } from '../../kube/revision.js';
import type { SelectedObject } from '../../model/resolution.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import { isWanted, wantedBy } from '../../stages/pack/release.js';
import { isLatest } from '../../verify/cache-freshness.js';
import { FEW, type ConfirmedFacts } from '../../verify/live-reads.js';
import type { TransportDependencies } from './dependencies.js';

/** Asks for one version of an object. */
export interface BodyRequest extends Pick<SelectedObject, 'object' | 'watched'> {
  readonly clusters: Set<string>;
  /** Live reads must also show that this version is selected for each of the clusters. */
  confirm: boolean;
  handingOver: boolean;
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
export async function readBodies(deps: TransportDependencies, batch: readonly BodyRequest[]): Promise<BodyAnswer[]> {
  const toConfirm = batch.filter((request) => request.confirm);
  const plain = batch.filter((request) => !request.confirm).map((request) => fetch(deps, request, batch.length > FEW));
  try {
    const answers = (await Promise.all([confirm(deps, toConfirm), ...plain])).flat();
    return answers.sort((a, b) => batch.indexOf(a.request) - batch.indexOf(b.request));
  } catch (error) {
    return batch.map((request) => ({ request, confirmed: [], error: messageOf(error) }));
  }
}

async function fetch(deps: TransportDependencies, request: BodyRequest, bulk: boolean): Promise<BodyAnswer> {
  const { verifier, caches } = deps;
  const { object, watched } = request;
  try {
    const found = await verifier.wds.getWorkload(object, caches.catalog, { bulk });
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

async function confirm(deps: TransportDependencies, requests: BodyRequest[]): Promise<BodyAnswer[]> {
  const { verifier, caches, name } = deps;
  if (requests.length === 0) return [];
  // A cluster that joins a request once its reads have begun is not covered by them, and asks again.
  const asked = requests.map((request) => ({ request, clusters: [...request.clusters] }));
  const answer = (facts: ConfirmedFacts, { request, clusters }: (typeof asked)[number]): BodyAnswer => {
    const { object, handingOver } = request;
    const [found, policy] = [facts.object(object), facts.policy(name)];
    const wanted = clusters.filter((cluster) => {
      if (!handingOver) return policy !== 'unknown' && isWanted(policy, object, cluster, facts) === 'yes';
      const names = wantedBy(facts, name, object, cluster);
      return names !== 'undecided' && names.length > 0;
    });
    const current = typeof found !== 'string' && found.resourceVersion === object.resourceVersion;
    const samePolicy = isLatest(caches.policy(name), facts);
    return { request, body: current ? facts.body(object) : undefined, confirmed: current && samePolicy ? wanted : [] };
  };
  const answerAll = (facts: ConfirmedFacts): BodyAnswer[] => asked.map((each) => answer(facts, each));
  const { result, error } = await verifier.confirm(answerAll, { bodies: true });
  return result.map((each) => ({ ...each, error }));
}
