import { setImmediate as nextPass } from 'node:timers/promises';
import { typeKey } from '../../src/api/identity.js';
import type { CacheReader } from '../../src/cache/caches.js';
import type { Work } from '../../src/model/work/work.js';
import { Debounce, PLAIN_TIMERS } from '../../src/runtime/debounce.js';
import type { DeliveryCaches } from '../../src/tools/query/views.js';
import { obtain } from '../../src/util/collections.js';
import { GOOD_WHEN_TRUE, LETTERS, NOT_SELECTED, pack, type PolicyGrid, type PolicyRow } from '../console/wire.js';
import { cellOf, inventory, namedClusters, summaryOf } from './policies.js';

const SLICE_MS = 4;
const LEAST_REST_MS = 200;
/** Resting four times as long as a build worked holds the grid to a fifth of one core, however many ask. */
const REST_PER_WORK = 4;
const WORKS_PER_STEP = 1_000;
/** A work that comes and goes within one build leaves no trace in a row's inputs, so no row is kept for ever. */
const ROW_LIFE_MS = 60_000;

type Sources = DeliveryCaches & CacheReader<'policyIndex'>;

/** Every policy against every cluster, from this replica's caches. It costs nothing while nobody asks. */
export class Grid {
  private latest: Promise<PolicyGrid> | undefined;
  private staleAt = 0;
  /** A cache replaces each item that changes, so a row is reused while its inputs are the very same instances. */
  private rows = new Map<string, { inputs: readonly unknown[]; row: PolicyRow | undefined }>();
  /** The inputs of every row, and when the rows are to be made anew whatever their inputs. */
  private shared = { inputs: [] as readonly unknown[], until: 0 };
  /** The rows hold on to works that the cache may have let go, so they are dropped when nobody asks any more. */
  private readonly expiry = new Debounce(PLAIN_TIMERS, () => this.rows.clear());

  constructor(
    private readonly caches: Sources,
    private readonly wdsName: string,
  ) {}

  read(): Promise<PolicyGrid> {
    if (this.latest === undefined || performance.now() >= this.staleAt) this.latest = this.build();
    return this.latest;
  }

  private async build(): Promise<PolicyGrid> {
    this.staleAt = Infinity;
    let workedMs = 0;
    try {
      const steps = this.steps();
      for (;;) {
        const startedAt = performance.now();
        let step = steps.next();
        while (!step.done && performance.now() - startedAt < SLICE_MS) step = steps.next();
        workedMs += performance.now() - startedAt;
        if (step.done) return step.value;
        await nextPass();
      }
    } finally {
      this.expiry.cancel();
      this.expiry.schedule(ROW_LIFE_MS);
      this.staleAt = performance.now() + Math.max(LEAST_REST_MS, REST_PER_WORK * workedMs);
    }
  }

  /** Pauses after each policy, and after every so many works. */
  private *steps(): Generator<void, PolicyGrid> {
    const { caches } = this;
    const { policies, bindings } = caches;
    // A list that arrives during the build is missing from the earlier rows, so the warnings are taken first.
    const warnings = cacheWarnings(caches);
    const names = [...caches.policyIndex.names()].sort();
    const known = new Set(inventory(caches));
    for (const name of names) {
      for (const cluster of namedClusters(caches, name)) known.add(cluster);
      yield;
    }
    const clusters = [...known].sort();
    const works = new Map<string, Work[]>();
    for (const [index, work] of [...caches.works.items.values()].entries()) {
      obtain(works, work.binding, () => []).push(work);
      if (index % WORKS_PER_STEP === 0) yield;
    }
    const readByEveryRow = [caches.clusters.items, caches.properties.items, caches.transforms.items];
    const shared = [caches.clusters.synced, ...clusters, ...readByEveryRow.flatMap((items) => [...items.values()])];
    const now = performance.now();
    if (!same(shared, this.shared.inputs) || now > this.shared.until) {
      this.shared = { inputs: shared, until: now + ROW_LIFE_MS };
      this.rows.clear();
    }
    const rows: typeof this.rows = new Map();
    for (const name of names) {
      const stored = [policies.items.get(name), bindings.items.get(name), ...(works.get(name) ?? [])];
      const inputs = [caches.policy(name), ...stored];
      const old = this.rows.get(name);
      rows.set(name, old && same(old.inputs, inputs) ? old : { inputs, row: rowOf(caches, name, clusters) });
      yield;
    }
    this.rows = rows;
    const items = [...rows.values()].flatMap(({ row }) => row ?? []);
    return { wds: this.wdsName, clusters, items, partial: warnings.length > 0, warnings };
  }
}

function same(a: readonly unknown[], b: readonly unknown[]): boolean {
  return a.length === b.length && a.every((each, index) => each === b[index]);
}

function rowOf(caches: Sources, name: string, clusters: readonly string[]): PolicyRow | undefined {
  const summary = summaryOf(caches, name);
  if (summary === undefined) return undefined;
  const letters = clusters.map((cluster) => {
    const cell = cellOf(caches, name, cluster, summary);
    return cell ? LETTERS[cell.state] : NOT_SELECTED;
  });
  const flags = summary.conditions
    .filter(({ type, status }) => status === 'True' && !GOOD_WHEN_TRUE.includes(type))
    .map(({ type }) => type);
  if (caches.policies.items.get(name)?.metadata.deletionTimestamp !== undefined) flags.unshift('Deleting');
  return { name, objects: summary.objects, errors: summary.errors.length, flags, cells: pack(letters.join('')) };
}

function cacheWarnings(caches: Sources): string[] {
  const needed = [caches.policies, caches.bindings, caches.clusters, ...(caches.delivers ? [caches.works] : [])];
  const warnings = needed.flatMap(({ synced, failure, source }) => {
    if (failure) return [`Cannot follow ${typeKey(source.type)}: ${failure.error.message}`];
    return synced ? [] : [`Still listing ${typeKey(source.type)}.`];
  });
  if (!caches.delivers) warnings.push('The transport controller is off, so this replica sees no ManifestWorks.');
  return warnings;
}
