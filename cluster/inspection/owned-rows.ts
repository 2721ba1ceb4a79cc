import { typeKey } from '../../src/api/identity.js';
import type { Caches } from '../../src/cache/caches.js';
import type { HealthCaches } from '../../src/cache/health.js';
import { Debounce, PLAIN_TIMERS } from '../../src/runtime/debounce.js';
import { digest } from '../../src/util/text.js';
import { HEALTH_LETTERS, LETTERS, NOT_SELECTED, pack, type PolicyRow } from '../console/wire.js';
import { speaksFor, type Peers } from './ownership.js';
import {
  cellOf,
  headOf,
  healthCellOf,
  inventory,
  namedClusters,
  RECUSTOMISING,
  summaryOf,
  type CellCaches,
} from './policies.js';

export const SLICE_MS = 4;
/** A row also depends a little on objects and on other policies' works, which are not among its inputs. */
const ROW_LIFE_MS = 60_000;

export type GridCaches = CellCaches & HealthCaches;

export interface RowsQuestion {
  readonly type: 'rows';
  readonly names: readonly string[];
  /** The digest of the asker's inventory. */
  readonly inventory: string;
}

/** Its `cells` and `health` are for the clusters in its owner's inventory. */
export interface OwnedRow extends PolicyRow {
  /** The letters for the clusters that the inventory lacks. */
  readonly others: readonly (readonly [cluster: string, letter: string])[];
}

export interface RowsPage {
  /** For the first of the names, and at least one. Null stands for a policy that the replica cannot speak for. */
  readonly rows: readonly (OwnedRow | null)[];
  /** Its inventory, if that differs from the asker's. */
  readonly clusters?: readonly string[];
  readonly warnings: readonly string[];
  readonly workedMs: number;
}

/** The grid's rows for the policies that this replica owns. It costs nothing while nobody asks. */
export class OwnedRows {
  /** A cache replaces each item that changes, so a row is reused while its inputs are the very same instances.
   * Its works are too many to compare, so a change of one drops the row. */
  private readonly rows = new Map<string, { inputs: readonly unknown[]; row: OwnedRow | null }>();
  /** The inputs of every row, and the columns that follow from them. */
  private shared = { inputs: [] as readonly unknown[], clusters: [] as readonly string[], digest: '' };
  private readonly expiry = new Debounce(PLAIN_TIMERS, () => this.rows.clear());

  constructor(
    private readonly caches: Caches,
    private readonly peers: Peers,
  ) {
    caches.works.on('change', ({ before, after }) => {
      for (const work of [before, after]) if (work) this.rows.delete(work.binding);
    });
    caches.workStatuses.on('change', ({ before, after }) => {
      const report = after ?? before;
      if (report === undefined || this.rows.size === 0) return;
      for (const work of caches.works.carriers(report.ref.key, report.cluster)) this.rows.delete(work.binding);
    });
    caches.workStatuses.on('health', () => this.rows.clear());
    caches.on('profiles', () => this.rows.clear());
  }

  /** It answers with what one slice of time gives, so that no grid is large enough to hold up this replica's work. */
  page(question: RowsQuestion): RowsPage {
    const startedAt = performance.now();
    const { caches } = this;
    this.refreshShared();
    const isOwn = speaksFor(this.peers, caches);
    const rows: (OwnedRow | null)[] = [];
    for (const name of question.names) {
      rows.push(isOwn(name) ? this.row(name) : null);
      if (performance.now() - startedAt >= SLICE_MS) break;
    }
    this.expiry.schedule(ROW_LIFE_MS);
    const clusters = question.inventory === this.shared.digest ? undefined : this.shared.clusters;
    return { rows, clusters, warnings: cacheWarnings(caches), workedMs: performance.now() - startedAt };
  }

  private refreshShared(): void {
    const { clusters, properties, transforms, overrides } = this.caches;
    const items = [clusters, properties, transforms].flatMap((cache) => [...cache.items.values()]);
    const inputs = [clusters.synced, overrides.version, ...items];
    if (same(inputs, this.shared.inputs)) return;
    const names = inventory(this.caches);
    this.shared = { inputs, clusters: names, digest: digestOf(names) };
    this.rows.clear();
  }

  private row(name: string): OwnedRow | null {
    const { caches } = this;
    const { policies, bindings, works } = caches;
    // Works that went while another replica owned the policy have caused no change here.
    const amounts = [works.clustersOf(name).size, works.terminatingOf(name).length];
    const head = caches.policyIndex.staged.has(name) ? caches.revisions?.head(name) : undefined;
    const cut = typeof head === 'object' && head.isCurrent && head.latest;
    const stored = [policies.items.get(name), bindings.items.get(name)];
    const inputs = [caches.policy(name), ...stored, ...amounts, cut, caches.waits.get(name)];
    const old = this.rows.get(name);
    if (old && same(old.inputs, inputs)) return old.row;
    const { row, mayChangeSilently } = rowOf(caches, name, this.shared.clusters);
    if (!mayChangeSilently) this.rows.set(name, { inputs, row });
    return row;
  }
}

export function digestOf(clusters: readonly string[]): string {
  return digest(clusters.join(), 32);
}

export function cacheWarnings(caches: GridCaches): string[] {
  const needed = [caches.policies, caches.bindings, caches.clusters, ...(caches.delivers ? [caches.works] : [])];
  const warnings = needed.flatMap(({ synced, failure, source }) => {
    if (failure) return [`Cannot follow ${typeKey(source.type)}: ${failure.error.message}`];
    return synced ? [] : [`Still listing ${typeKey(source.type)}.`];
  });
  if (!caches.delivers) warnings.push('The transport controller is off, so this replica sees no ManifestWorks.');
  return warnings;
}

function same(a: readonly unknown[], b: readonly unknown[]): boolean {
  return a.length === b.length && a.every((each, index) => each === b[index]);
}

function rowOf(
  caches: GridCaches,
  name: string,
  clusters: readonly string[],
): { row: OwnedRow | null; mayChangeSilently?: boolean } {
  const summary = summaryOf(caches, name);
  if (summary === undefined) return { row: null };
  const cells = clusters.map((cluster) => ({ cluster, cell: cellOf(caches, name, cluster, summary) }));
  const health = cells.map(({ cluster, cell }) =>
    cell ? HEALTH_LETTERS[healthCellOf(caches, name, cluster, cell.state).state] : NOT_SELECTED,
  );
  const letterOf = (cell: ReturnType<typeof cellOf>): string => (cell ? LETTERS[cell.state] : NOT_SELECTED);
  const others = [...new Set(namedClusters(caches, name))]
    .filter((cluster) => typeof caches.cluster(cluster) === 'string')
    .map((cluster) => [cluster, letterOf(cellOf(caches, name, cluster, summary))] as const);
  const letters = cells.map(({ cell }) => letterOf(cell));
  return {
    row: { ...headOf(caches, name, summary), cells: pack(letters.join('')), health: pack(health.join('')), others },
    // If an edit of an Override turns out to change no content, no work is written.
    mayChangeSilently: cells.some(({ cell }) => cell?.message === RECUSTOMISING),
  };
}
