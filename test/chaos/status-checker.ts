// The rules for status. They hold the hub to the members' copies; the other checkers hold those to the policies.
import type { Json } from '../support/api.js';
import { differences } from './checker.js';
import {
  conditionOf,
  COPY,
  COUNT_LABEL,
  editionOf,
  keyOf,
  manifestsOf,
  MULTI_LABEL,
  RESOURCES,
  SINGLETON_LABEL,
  State,
  STATUS_LABELS,
  type Change,
  type Violation,
} from './model.js';
import { aggregateOf, asksIn, hasObserved, holdingsOf, qualifiedBy, resultOf, type Ask } from './status-model.js';

type Facts = Map<string, unknown>;

const DECIDES_WHO_QUALIFIES = ['Deployment', 'BindingPolicy', 'ManagedCluster', 'Namespace'];

/** Judges a whole history, given in order of revision. Every watch had caught up at the revision `restedAt`. */
export function checkStatus(history: readonly Change[], restedAt = Infinity): Violation[] {
  const replay = new StatusReplay();
  replay.restedAt = restedAt;
  for (const change of history) replay.step(change);
  return [...replay.violations, ...checkStatusEnd(replay.state)];
}

/** Judges a history one change at a time. */
export class StatusReplay {
  readonly state = new State();
  readonly violations: Violation[] = [];
  /** The revision at which every watch had caught up. */
  restedAt = Infinity;
  /** By UID and generation of a hub object. */
  private readonly editions = new Map<string, string>();
  /** By edition: the members that have had a status for it. */
  private readonly observers = new Map<string, Set<string>>();
  /** By object key: the clusters that have qualified all along. A lagging watch may excuse any other. */
  private readonly constant = new Map<string, string[]>();

  step(change: Change) {
    const { state, violations, restedAt, editions, observers, constant } = this;
    const { kind, id, object, revision } = change;
    const before = state.get(kind, id);
    state.apply(change);
    if (kind === COPY && hasObserved(object)) {
      observers.set(editionOf(object), new Set(observers.get(editionOf(object))).add(id.split('/')[0]!));
    }
    if (!DECIDES_WHO_QUALIFIES.includes(kind)) return;
    const asks = asksIn(state);
    for (const key of new Set([...constant.keys(), ...state.all('Deployment').map(keyOf)])) {
      const qualified = qualifiedBy(asks.get(key) ?? []);
      // An object that is born later may meet a replica that has yet to hear of any of its clusters.
      const earlier = constant.get(key) ?? (revision <= restedAt ? qualified : []);
      constant.set(
        key,
        earlier.filter((cluster) => qualified.includes(cluster)),
      );
    }
    if (kind !== 'Deployment' || !object) return;

    const { uid, generation } = object.metadata;
    editions.set(`${uid}/${generation}`, editionOf(object));
    const claimed = object.status?.observedGeneration ?? 0;
    if (claimed <= (before?.status?.observedGeneration ?? 0)) return;
    const seenBy = observers.get(editions.get(`${uid}/${claimed}`) ?? '');
    const behind = seenBy ? constant.get(keyOf(object))!.filter((cluster) => !seenBy.has(cluster)) : ['any member'];
    for (const cluster of behind) {
      const text = `revision ${revision}, Deployment ${id}: observedGeneration was ${claimed} before ${cluster} saw it`;
      violations.push({ rule: 'ran ahead', text });
    }
  }
}

/** How the status on a hub at rest differs from what its members report and its policies ask for. */
export function checkStatusEnd(state: State): Violation[] {
  const asks = asksIn(state);
  const [found, wanted]: [Facts, Facts] = [new Map(), new Map()];
  for (const object of Object.keys(RESOURCES).flatMap((kind) => state.all(kind))) {
    const own = asks.get(keyOf(object)) ?? [];
    hubObject(state, object, own, found, wanted);
    for (const ask of own) wantReports(state, object, ask, wanted);
  }
  policies(state, asks, found, wanted);
  const problems = [...findReports(state, found), ...differences(found, wanted)];
  return problems.map((text) => ({ rule: 'end state', text }));
}

function modeOf(asks: Ask[]): 'copied' | 'aggregated' | 'cleared' {
  const { length } = qualifiedBy(asks);
  if (length === 1) return 'copied';
  return length > 1 && asks.some(({ multi }) => multi) ? 'aggregated' : 'cleared';
}

function hubObject(state: State, object: Json, asks: Ask[], found: Facts, wanted: Facts) {
  const compare = (what: string, is: unknown, should: unknown) => {
    found.set(`${what} of ${keyOf(object)}`, is);
    wanted.set(`${what} of ${keyOf(object)}`, should);
  };
  const holdings = holdingsOf(state, object, qualifiedBy(asks));
  const mode = holdings.some(({ copy }) => copy) ? modeOf(asks) : 'cleared';
  const labels: Record<string, string | undefined> = {
    [COUNT_LABEL]: asks.some(({ singleton }) => singleton) ? String(holdings.length) : undefined,
    [SINGLETON_LABEL]: mode === 'copied' ? 'true' : undefined,
    [MULTI_LABEL]: mode === 'aggregated' ? 'true' : undefined,
  };
  for (const label of STATUS_LABELS) compare(`label ${label}`, object.metadata.labels?.[label], labels[label]);
  if (mode === 'cleared') return compare('the status', object.status ?? {}, {});

  const { observedGeneration, ...status } = object.status ?? {};
  if (mode === 'copied') {
    const { observedGeneration: _its, ...reported } = holdings[0]!.copy.status ?? {};
    compare('the status', status, reported);
  } else {
    const conditions = status.conditions?.map(({ type, status }: Json) => ({ type, status }));
    compare('the status', { ...status, ...(conditions && { conditions }) }, aggregateOf(holdings));
  }
  const { generation } = object.metadata;
  // A copy whose status is behind may have seen this generation earlier, which only the history can tell.
  if (holdings.every(({ copy }) => hasObserved(copy))) compare('observedGeneration', observedGeneration, generation);
  else if (holdings.some(({ copy }) => !copy)) compare('the currency', observedGeneration >= generation, false);
}

function wantReports(state: State, object: Json, { policy, clusters, collectors }: Ask, wanted: Facts) {
  const { namespace, name, uid } = object.metadata;
  const [group, resource] = ['apps', RESOURCES[object.kind]];
  const holdings = holdingsOf(state, object, clusters);
  for (const { cluster, copy } of holdings.filter((each) => each.copy)) {
    const sourceRef = { group, version: 'v1', resource, kind: object.kind, namespace, name };
    wanted.set(`WorkStatus of ${keyOf(object)} from ${cluster}`, { sourceRef, status: copy.status ?? {} });
  }
  if (collectors.length === 0) return;
  const labels = { 'api-group': group, resource, namespace, name, 'binding-policy': policy.metadata.name };
  wanted.set(`CombinedStatus ${namespace}/${uid}.${policy.metadata.uid}`, {
    labels: Object.fromEntries(Object.entries(labels).map(([key, value]) => [`status.kubestellar.io/${key}`, value])),
    results: collectors.map((collector) => resultOf(collector, object, holdings)),
  });
}

/** Adds the stored WorkStatuses and CombinedStatuses to `found`, and gives what is wrong with them in any case. */
function findReports(state: State, found: Facts): string[] {
  const problems: string[] = [];
  for (const { metadata, spec, status = {} } of state.all('WorkStatus')) {
    const { sourceRef } = spec;
    const key = keyOf({ kind: sourceRef.kind, metadata: sourceRef });
    const fact = `WorkStatus of ${key} from ${metadata.namespace}`;
    if (found.has(fact)) problems.push(`${fact} is there twice`);
    found.set(fact, { sourceRef, status });
    const carriers = state.works(metadata.namespace).filter((work) => manifestsOf(work).map(keyOf).includes(key));
    const owners: Json[] = metadata.ownerReferences ?? [];
    const isOwned = owners.length > 0 && owners.every(({ uid }) => carriers.some((work) => work.metadata.uid === uid));
    if (!isOwned) problems.push(`${fact} is not owned by works that hold the object`);
  }
  for (const { metadata, results } of state.all('CombinedStatus')) {
    found.set(`CombinedStatus ${metadata.namespace}/${metadata.name}`, { labels: metadata.labels, results });
  }
  return problems;
}

function policies(state: State, asks: Map<string, Ask[]>, found: Facts, wanted: Facts) {
  const miscounted = [...asks.values()].filter((own) => modeOf(own) === 'cleared').flat();
  for (const { policy, objects, clusters } of state.selections()) {
    const compare = (what: string, is: unknown, should: unknown) => {
      found.set(`${what} of policy ${policy.metadata.name}`, is);
      wanted.set(`${what} of policy ${policy.metadata.name}`, should);
    };
    // No agent ever applies a pull cluster's works.
    const pending = objects.length > 0 ? clusters.filter((cluster) => !state.isDirect(cluster)).length : 0;
    const rollup = { upToDate: clusters.length - pending, pending, failing: 0, unreachable: 0 };
    compare('the rollup', policy.status?.rollup, rollup);
    compare('observedGeneration', policy.status?.observedGeneration, policy.metadata.generation);
    if (objects.length > 0 && clusters.length > 0) {
      compare('the readiness', conditionOf(policy, 'Ready')?.status === 'True', pending === 0);
    }
    compare(
      'the SingletonCount complaint',
      conditionOf(policy, 'StatusReturned')?.reason === 'SingletonCount',
      miscounted.some((ask) => ask.singleton && ask.policy === policy),
    );
  }
}
