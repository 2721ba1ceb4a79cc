import { setImmediate as nextPass } from 'node:timers/promises';
import { obtain } from '../../src/util/collections.js';
import { someOf } from '../../src/util/text.js';
import {
  HEALTH_LETTERS,
  LETTERS,
  NOT_SELECTED,
  pack,
  unpack,
  type PolicyGrid,
  type PolicyRow,
} from '../console/wire.js';
import {
  cacheWarnings,
  digestOf,
  SLICE_MS,
  type GridCaches,
  type OwnedRow,
  type RowsPage,
  type RowsQuestion,
} from './owned-rows.js';
import { NO_OWNER, notListedBy, ownerOf, unansweredBy, type Peers } from './ownership.js';
import { headOf, inventory, summaryOf, unknownCell } from './policies.js';

const LEAST_REST_MS = 200;
/** Resting four times as long as the replicas worked holds the grid to a fifth of one core, however many ask. */
const REST_PER_WORK = 4;
/** With a letter for each of 1,000 clusters, an answer stays near 200 kB. Redis drops a subscriber that is 32 MB behind. */
const NAMES_PER_QUESTION = 200;
const UNKNOWN_FLAG = 'Unknown';

/** An owner's row with the clusters that its cells are for, or why there is none. */
type Answer = { readonly row: OwnedRow; readonly clusters: readonly string[] } | string;

/** Every policy against every cluster. Each row comes from the policy's owner. */
export class Grid {
  private latest: Promise<PolicyGrid> | undefined;
  private staleAt = 0;

  constructor(
    private readonly caches: GridCaches,
    private readonly wdsName: string,
    private readonly peers: Peers,
  ) {}

  read(): Promise<PolicyGrid> {
    if (this.latest === undefined || performance.now() >= this.staleAt) this.latest = this.build();
    return this.latest;
  }

  private async build(): Promise<PolicyGrid> {
    this.staleAt = Infinity;
    const build = new Build(this.caches, this.peers);
    try {
      return { wds: this.wdsName, ...(await build.run()) };
    } finally {
      this.staleAt = performance.now() + Math.max(LEAST_REST_MS, REST_PER_WORK * build.workedMs);
    }
  }
}

/** One round of asking the owners, and of merging what they answer. */
class Build {
  /** By all replicas together. */
  workedMs = 0;
  private readonly inventory: readonly string[];
  private readonly ownWarnings: readonly string[];
  private readonly othersWarnings = new Set<string>();
  private readonly answers = new Map<string, Answer>();
  private readonly columns: Set<string>;
  /** For each inventory that an owner answered with, the place of each cluster in it. */
  private readonly places = new Map<readonly string[], Map<string, number>>();

  constructor(
    private readonly caches: GridCaches,
    private readonly peers: Peers,
  ) {
    // A list that arrives during the build is missing from the earlier rows, so the warnings are taken first.
    this.ownWarnings = cacheWarnings(caches);
    this.inventory = inventory(caches);
    this.columns = new Set(this.inventory);
  }

  async run(): Promise<Omit<PolicyGrid, 'wds'>> {
    const { roster } = this.peers;
    const names = [...this.caches.policyIndex.names()].sort();
    const byOwner = new Map<string | undefined, string[]>();
    await this.inSlices(names, (name) => obtain(byOwner, ownerOf(roster, name), () => []).push(name));
    await Promise.all([...byOwner].map(([owner, owned]) => this.ask(owner, owned)));

    const clusters = [...this.columns].sort();
    const items: PolicyRow[] = [];
    const unknown = new Map<string, string[]>();
    await this.inSlices(names, (name) => {
      const answer = this.answers.get(name) ?? NO_OWNER;
      const row = this.rowOf(name, answer, clusters);
      if (row) items.push(row);
      if (row && typeof answer === 'string') obtain(unknown, answer, () => []).push(name);
    });
    const gaps = [...unknown].map(([why, policies]) => `The state of ${someOf(policies)} is not known: ${why}.`);
    const warnings = [...this.ownWarnings, ...[...this.othersWarnings].sort(), ...gaps];
    return { clusters, items, partial: warnings.length > 0, warnings };
  }

  private async ask(owner: string | undefined, names: readonly string[]): Promise<void> {
    if (owner === undefined) return this.giveUp(names, NO_OWNER);
    const inventory = digestOf(this.inventory);
    let answered = 0;
    try {
      while (answered < names.length) {
        const asked = names.slice(answered, answered + NAMES_PER_QUESTION);
        const page = await this.peers.call(owner, { type: 'rows', names: asked, inventory } satisfies RowsQuestion);
        answered += this.take(owner, asked, page as RowsPage);
        // This replica answers itself at once, which would leave no turn for its actors.
        await nextPass();
      }
    } catch (error) {
      this.giveUp(names.slice(answered), unansweredBy(owner, error));
    }
  }

  /** Returns how many of the names the page answers. */
  private take(owner: string, asked: readonly string[], page: RowsPage): number {
    if (page.rows.length === 0) throw new Error('its answer is empty');
    this.workedMs += page.workedMs;
    for (const warning of page.warnings) {
      if (!this.ownWarnings.includes(warning)) this.othersWarnings.add(`Replica ${owner}: ${warning}`);
    }
    for (const cluster of page.clusters ?? []) this.columns.add(cluster);
    for (const [index, name] of asked.slice(0, page.rows.length).entries()) {
      const row = page.rows[index];
      if (row) this.answers.set(name, { row, clusters: page.clusters ?? this.inventory });
      else this.giveUp([name], notListedBy(owner));
      for (const [cluster] of row?.others ?? []) this.columns.add(cluster);
    }
    return page.rows.length;
  }

  private giveUp(names: readonly string[], why: string): void {
    for (const name of names) {
      this.answers.set(name, why);
      for (const cluster of this.caches.policy(name).listed?.clusters ?? []) this.columns.add(cluster);
    }
  }

  private rowOf(name: string, answer: Answer, clusters: readonly string[]): PolicyRow | undefined {
    const { caches } = this;
    const summary = summaryOf(caches, name);
    if (summary === undefined) return undefined;
    const unknownLetter = (cluster: string): string => {
      const cell = unknownCell(caches, name, cluster);
      return cell ? LETTERS[cell.state] : NOT_SELECTED;
    };
    if (typeof answer === 'string') {
      const head = headOf(caches, name, summary);
      return { ...head, flags: [UNKNOWN_FLAG, ...head.flags], cells: pack(clusters.map(unknownLetter).join('')) };
    }
    const { others, ...row } = answer.row;
    // Every owner's inventory is among the columns, so one of the same length is the same.
    if (answer.clusters.length < clusters.length) {
      const places = obtain(this.places, answer.clusters, () => new Map(answer.clusters.map((each, at) => [each, at])));
      const [letters, ofOthers] = [unpack(row.cells), new Map(others)];
      const letterOf = (cluster: string): string =>
        letters[places.get(cluster) ?? -1] ?? ofOthers.get(cluster) ?? unknownLetter(cluster);
      const health = unpack(row.health ?? '');
      const healthOf = (cluster: string): string =>
        health[places.get(cluster) ?? -1] ??
        (letterOf(cluster) === NOT_SELECTED ? NOT_SELECTED : HEALTH_LETTERS.Unknown);
      row.cells = pack(clusters.map(letterOf).join(''));
      row.health &&= pack(clusters.map(healthOf).join(''));
    }
    if (summary.observed) return row;
    // The owner's watch may be behind an edit of the policy that this replica has seen.
    row.cells = pack(unpack(row.cells).replaceAll(LETTERS.upToDate, LETTERS.pending));
    row.health &&= pack(unpack(row.health).replaceAll(HEALTH_LETTERS.Healthy, HEALTH_LETTERS.Progressing));
    return row;
  }

  private async inSlices(names: readonly string[], step: (name: string) => unknown): Promise<void> {
    let startedAt = performance.now();
    for (const name of names) {
      step(name);
      if (performance.now() - startedAt < SLICE_MS) continue;
      this.workedMs += performance.now() - startedAt;
      await nextPass();
      startedAt = performance.now();
    }
    this.workedMs += performance.now() - startedAt;
  }
}
