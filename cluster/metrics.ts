import { Gauge, Registry } from 'prom-client';
import { typeKey } from '../src/api/identity.js';
import type { OverrideStatus } from '../src/api/override.js';
import type { BindingPolicy } from '../src/api/policy.js';
import { PROPERTIES_NAMESPACE } from '../src/api/well-known.js';
import type { AnyCache } from '../src/cache/cache.js';
import { sum } from '../src/util/collections.js';
import { speaksFor } from './inspection/ownership.js';
import type { Session } from './session.js';

type Sample = readonly [label: string, amount: number];

const MEMBER_STATES = ['idle', 'applying', 'connecting', 'unreachable', 'clearing', 'departing'];
const POLICY_STATES = ['ready', 'pending', 'failing', 'held', 'suspended'] as const;
const OVERRIDE_STATES = ['used', 'unused', 'invalid'] as const;
const HEALTH_STATES = ['healthy', 'progressing', 'failed', 'unknown'] as const;
const ROLLOUT_STATES: Readonly<Record<string, string>> = {
  Complete: 'complete',
  Pinned: 'complete',
  Pending: 'progressing',
  Progressing: 'progressing',
  CatchingUp: 'progressing',
  AwaitingApproval: 'awaiting_approval',
  Paused: 'paused',
  Frozen: 'frozen',
  Halted: 'halted',
  RollingBack: 'rolled_back',
  RolledBack: 'rolled_back',
};

/** Gauges that are read from the running session when they are scraped. */
export function createMetrics(session: () => Session | undefined): Registry {
  const metrics = new Registry();
  const registers = [metrics];
  const gauge = (name: string, help: string, read: (running: Session) => number | boolean): Gauge =>
    new Gauge({
      name,
      help,
      registers,
      collect(): void {
        const running = session();
        this.set(running ? Number(read(running)) : 0);
      },
    });
  /** Samples with the same label add up. */
  const labelled = (name: string, help: string, label: string, read: (running: Session) => Sample[]): Gauge =>
    new Gauge({
      name,
      help,
      labelNames: [label],
      registers,
      collect(): void {
        this.reset();
        const running = session();
        for (const [value, amount] of running ? read(running) : []) this.inc({ [label]: value }, amount);
      },
    });
  const shardsOf = ({ registry }: Session, replica: string | undefined): number =>
    registry.roster.holders.filter((holder) => holder?.replica === replica).length;

  gauge('bindery_ready', '1 if this replica is ready.', (running) => running.readiness().ready);
  gauge('bindery_registry_up', '0 while Redis cannot be used.', ({ registry }) => registry.trouble === undefined);
  gauge('bindery_replicas', 'Live replicas, as last heard.', ({ registry }) => registry.roster.replicas.length);
  gauge('bindery_shards_owned', 'Shards that this replica owns.', (running) => shardsOf(running, running.registry.id));
  gauge('bindery_shards_unowned', 'Shards that no live replica owns.', (running) => shardsOf(running, undefined));
  labelled('bindery_actors', 'Actors that run on this replica.', 'kind', (running) =>
    running.running().map(({ actor }) => [actor.kind, 1]),
  );
  labelled('bindery_inbox_depth', "Messages that wait in this replica's actors' inboxes.", 'kind', (running) =>
    running.running().map(({ actor }) => [actor.kind, actor.inboxDepth]),
  );
  labelled('bindery_members', 'Direct members that this replica serves.', 'state', (running) => [
    ...MEMBER_STATES.map((state): Sample => [state, 0]),
    ...running
      .running()
      .flatMap(({ actor }): Sample[] => (actor.kind === 'member' ? [[actor.inspect().phase, 1]] : [])),
  ]);
  gauge('bindery_member_tokens_expiring', "This replica's members whose token is in its last quarter.", (running) =>
    sum(running.running(), ({ actor }) =>
      Number(actor.kind === 'member' && actor.inspect().state.tokenExpiring === true),
    ),
  );
  gauge('bindery_clusters_unreachable', 'ManagedClusters that are reported as not available.', ({ caches }) =>
    sum(caches.clusters.items.values(), ({ unreachable }) => Number(unreachable !== undefined)),
  );
  labelled('bindery_policies', 'All BindingPolicies, by what their status says.', 'state', ({ caches }) => [
    ...POLICY_STATES.map((state): Sample => [state, 0]),
    ...[...caches.policies.items.values()].map((policy): Sample => [stateOf(policy), 1]),
  ]);
  labelled('bindery_policy_health', 'All BindingPolicies, by their Healthy condition.', 'state', ({ caches }) => [
    ...HEALTH_STATES.map((state): Sample => [state, 0]),
    ...[...caches.policies.items.values()].map((policy): Sample => [healthOf(policy), 1]),
  ]);
  labelled('bindery_rollouts', 'All staged BindingPolicies, by their RolledOut condition.', 'state', ({ caches }) => [
    ...Object.values(ROLLOUT_STATES).map((state): Sample => [state, 0]),
    ...[...caches.policies.items.values()].flatMap(({ status }): Sample[] => {
      const state = ROLLOUT_STATES[status?.conditions?.find(({ type }) => type === 'RolledOut')?.reason ?? ''];
      return state === undefined ? [] : [[state, 1]];
    }),
  ]);
  const policiesWith = ({ caches }: Session, type: string, status: string): number =>
    sum(caches.policies.items.values(), (policy) =>
      Number(policy.status?.conditions?.some((each) => each.type === type && each.status === status) ?? false),
    );
  gauge('bindery_policies_missing_dependencies', 'BindingPolicies whose DependenciesFound is False.', (running) =>
    policiesWith(running, 'DependenciesFound', 'False'),
  );
  gauge('bindery_policies_with_data_left', 'BindingPolicies that have left unused data on a cluster.', (running) =>
    policiesWith(running, 'DataLeft', 'True'),
  );
  gauge('bindery_policies_in_conflict', "BindingPolicies whose rendering another policy's overrules.", (running) =>
    policiesWith(running, 'Conflict', 'True'),
  );
  labelled('bindery_overrides', 'All Overrides, by what their status says.', 'state', ({ caches }) => [
    ...OVERRIDE_STATES.map((state): Sample => [state, 0]),
    ...[...caches.overrides.items.values()].map(({ status }): Sample => [overrideStateOf(status), 1]),
  ]);
  gauge('bindery_works', 'ManifestWorks of the policies that this replica owns.', ({ registry, caches }) => {
    const { works } = caches;
    // Every replica sees the works that have no valid shard label, and only one may count them.
    return sum([...works.bindings()].filter(speaksFor(registry, caches)), (policy) =>
      sum(works.clustersOf(policy), (cluster) => works.inMailbox(policy, cluster).length),
    );
  });
  gauge(
    'bindery_works_cached',
    'ManifestWorks that its watch by shard has brought.',
    ({ caches }) => caches.works.items.size,
  );
  gauge(
    'bindery_mailbox_watches',
    "Watches of single mailboxes, not counting those of its direct members' works.",
    ({ caches }) => caches.partition.mailboxes().length,
  );
  const watches = ({ caches }: Session, read: (cache: AnyCache) => number): Sample[] => {
    const watched = [...caches.forDelivery(), ...caches.followedAs('optional'), ...caches.partition.mailboxes()];
    // The clusters' properties are ConfigMaps too.
    const nameOf = (cache: AnyCache): string =>
      cache === caches.properties ? PROPERTIES_NAMESPACE : typeKey(cache.source.type);
    // One type may have several watches, and the worst stands for them all.
    const worst = new Map<string, number>();
    for (const cache of watched) worst.set(nameOf(cache), Math.max(worst.get(nameOf(cache)) ?? 0, read(cache)));
    return [...worst];
  };
  labelled('bindery_watch_age_seconds', 'Time since a watch last brought anything.', 'resource', (running) =>
    watches(running, ({ heardAt }) => (performance.now() - heardAt) / 1000),
  );
  labelled('bindery_watch_failing', '1 while a type cannot be listed or watched.', 'resource', (running) =>
    watches(running, ({ failure }) => Number(failure !== undefined)),
  );
  gauge('process_resident_memory_bytes', 'Resident memory size in bytes.', () => process.memoryUsage.rss());
  return metrics;
}

function stateOf({ metadata, status }: BindingPolicy): (typeof POLICY_STATES)[number] {
  const holds = (type: string): boolean =>
    status?.conditions?.some((condition) => condition.type === type && condition.status === 'True') ?? false;
  if (holds('RemovalsHeld')) return 'held';
  if (status?.errors?.length) return 'failing';
  if (holds('Suspended')) return 'suspended';
  return holds('Ready') && status?.observedGeneration === metadata.generation ? 'ready' : 'pending';
}

function healthOf({ metadata, status }: BindingPolicy): (typeof HEALTH_STATES)[number] {
  const condition = status?.conditions?.find(({ type }) => type === 'Healthy');
  if (condition?.status === 'False') return condition.reason === 'Failed' ? 'failed' : 'progressing';
  if (condition?.status !== 'True') return 'unknown';
  return status?.observedGeneration === metadata.generation ? 'healthy' : 'progressing';
}

function overrideStateOf(status: OverrideStatus | undefined): (typeof OVERRIDE_STATES)[number] {
  return status?.errors?.length ? 'invalid' : status?.policies ? 'used' : 'unused';
}
