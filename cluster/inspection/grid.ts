import { setImmediate as nextPass } from 'node:timers/promises';
import { typeKey } from '../../src/api/identity.js';
import type { Hub } from '../../src/hub/hub.js';
import type { Work } from '../../src/model/work/work.js';
import { obtain } from '../../src/util/collections.js';
import { GOOD_WHEN_TRUE, LETTERS, NOT_SELECTED, pack, type PolicyGrid, type PolicyRow } from '../console/wire.js';
import { cellOf, inventory, namedClusters, summaryOf } from './policies.js';

const SLICE_MS = 4;
const LEAST_REST_MS = 200;
/** Resting four times as long as a build worked holds the grid to a fifth of one core, however many ask. */
const REST_PER_WORK = 4;
const WORKS_PER_STEP = 1_000;
/** A work that comes and goes within one build leaves no trace in a row's inputs, so no row is kept for ever. */
const MEMORY_MS = 60_000;

/** Caches replace what changes, so a row stands while it would be made from the very same objects. */
interface Memory {
  /** What every row depends on. */
  shared: readonly unknown[];
  until: number;
  rows: Map<string, { inputs: readonly unknown[]; row: PolicyRow | undefined }>;
}

/** Every policy against every cluster, from this replica's caches. It costs nothing while nobody asks. */
export class Grid {
  private latest: Promise<PolicyGrid> | undefined;
  private staleAt = 0;
  private readonly memory: Memory = { shared: [], until: 0, rows: new Map() };
  private forgetting: NodeJS.Timeout | undefined;

  constructor(private readonly hub: Hub) {}

  read(): Promise<PolicyGrid> {
    if (this.latest === undefined || performance.now() >= this.staleAt) this.latest = this.build();
    return this.latest;
  }

  private async build(): Promise<PolicyGrid> {
    this.staleAt = Infinity;
    let workedMs = 0;
    try {
      const steps = survey(this.hub, this.memory);
      for (;;) {
        const startedAt = performance.now();
        let step = steps.next();
        while (!step.done && performance.now() - startedAt < SLICE_MS) step = steps.next();
        workedMs += performance.now() - startedAt;
        if (step.done) return step.value;
        await nextPass();
      }
    } finally {
      clearTimeout(this.forgetting);
      // The rows hold on to works that the cache may have let go.
      this.forgetting = setTimeout(() => this.memory.rows.clear(), MEMORY_MS).unref();
      this.staleAt = performance.now() + Math.max(LEAST_REST_MS, REST_PER_WORK * workedMs);
    }
  }
}

/** Pauses after each policy, and after every so many works. */
function* survey(hub: Hub, memory: Memory): Generator<void, PolicyGrid> {
  // Taken first: a list that ends meanwhile has not been seen whole.
  const warnings = cacheWarnings(hub);
  const names = [...hub.policyIndex.names()].sort();
  const known = new Set(inventory(hub));
  for (const name of names) {
    for (const cluster of namedClusters(hub, name)) known.add(cluster);
    yield;
  }
  const clusters = [...known].sort();
  const works = new Map<string, Work[]>();
  for (const [at, work] of [...hub.works.items.values()].entries()) {
    obtain(works, work.binding, () => []).push(work);
    if (at % WORKS_PER_STEP === 0) yield;
  }
  const shared = [
    hub.clusters.synced,
    ...clusters,
    ...hub.clusters.items.values(),
    ...hub.properties.items.values(),
    ...hub.transforms.items.values(),
  ];
  const now = performance.now();
  if (!same(shared, memory.shared) || now > memory.until)
    Object.assign(memory, { shared, until: now + MEMORY_MS, rows: new Map() });
  const rows: Memory['rows'] = new Map();
  for (const name of names) {
    const inputs = [
      hub.policy(name),
      hub.policies.items.get(name),
      hub.bindings.items.get(name),
      ...(works.get(name) ?? []),
    ];
    const old = memory.rows.get(name);
    rows.set(name, old && same(old.inputs, inputs) ? old : { inputs, row: rowOf(hub, name, clusters) });
    yield;
  }
  memory.rows = rows;
  const items = [...rows.values()].flatMap(({ row }) => row ?? []);
  return { wds: hub.settings.wdsName, clusters, items, partial: warnings.length > 0, warnings };
}

function same(a: readonly unknown[], b: readonly unknown[]): boolean {
  return a.length === b.length && a.every((each, at) => each === b[at]);
}

function rowOf(hub: Hub, name: string, clusters: readonly string[]): PolicyRow | undefined {
  const summary = summaryOf(hub, name);
  if (summary === undefined) return undefined;
  const policy = hub.policy(name);
  const letters = clusters.map((cluster) => {
    const cell = cellOf(hub, name, cluster, policy.matchCluster(cluster, hub), summary);
    return cell ? LETTERS[cell.state] : NOT_SELECTED;
  });
  const flags = summary.conditions
    .filter(({ type, status }) => status === 'True' && !GOOD_WHEN_TRUE.includes(type))
    .map(({ type }) => type);
  if (hub.policies.items.get(name)?.metadata.deletionTimestamp !== undefined) flags.unshift('Deleting');
  return { name, objects: summary.objects, errors: summary.errors.length, flags, cells: pack(letters.join('')) };
}

function cacheWarnings(hub: Hub): string[] {
  const caches = [hub.policies, hub.bindings, hub.clusters, ...(hub.transports ? [hub.works] : [])];
  const warnings = caches.flatMap(({ synced, failure, source }) => {
    if (failure) return [`Cannot follow ${typeKey(source.type)}: ${failure.error.message}`];
    return synced ? [] : [`Still listing ${typeKey(source.type)}.`];
  });
  if (!hub.transports) warnings.push('The transport controller is off, so this replica sees no ManifestWorks.');
  return warnings;
}
