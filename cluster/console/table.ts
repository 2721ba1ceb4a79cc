import { HEALTH_LETTERS, LETTERS, unpack, type PolicyGrid, type PolicyRow } from './wire.js';
import { shownState, STATES, type ShownState } from './words.js';

const STATE_OF = byLetter(LETTERS);
const HEALTH_OF = byLetter(HEALTH_LETTERS);

export interface Row extends PolicyRow {
  readonly letters: string;
  readonly healthLetters: string;
  /** Its worst state on the clusters that are shown. A policy with errors is failing. */
  readonly state: ShownState | 'none';
}

export interface Column {
  readonly name: string;
  /** Its place in a row's letters. */
  readonly at: number;
}

/** The grid as it is shown: filtered, with problems first. */
export interface Table {
  readonly rows: readonly Row[];
  readonly columns: readonly Column[];
  /** How many policies have each state, whichever is chosen. */
  readonly counts: ReadonlyMap<ShownState | 'none', number>;
}

export interface Filter {
  readonly policies: string;
  readonly clusters: string;
  readonly state: ShownState | undefined;
}

export function stateAt(row: Pick<Row, 'letters' | 'healthLetters'>, { at }: Column): ShownState | 'none' {
  const state = STATE_OF.get(row.letters[at]);
  return state === undefined ? 'none' : shownState(state, HEALTH_OF.get(row.healthLetters[at]));
}

export function tableOf(grid: PolicyGrid, filter: Filter): Table {
  const [wantsPolicy, wantsCluster] = [matcher(filter.policies), matcher(filter.clusters)];
  const columns = grid.clusters.map((name, at) => ({ name, at })).filter(({ name }) => wantsCluster(name));
  const named = grid.items
    .filter(({ name }) => wantsPolicy(name))
    .map((item): Row => {
      const unpacked = { letters: unpack(item.cells), healthLetters: unpack(item.health ?? '') };
      const seen = new Set(columns.map((column) => stateAt(unpacked, column)));
      const worst = STATES.find((state) => seen.has(state)) ?? 'none';
      return { ...item, ...unpacked, state: item.errors > 0 ? 'failing' : worst };
    });
  const counts = new Map<ShownState | 'none', number>();
  for (const { state } of named) counts.set(state, (counts.get(state) ?? 0) + 1);
  const rows = named.filter(({ state }) => (filter.state ?? state) === state);
  // Pending is part of every delivery, and columns that moved for it would never stand still.
  const columnRank = (column: Column): number => {
    const seen = new Set(rows.map((row) => stateAt(row, column)));
    return seen.has('failing') || seen.has('unhealthy') ? 0 : seen.has('unreachable') ? 1 : 2;
  };
  return { rows: ranked(rows, rowRank), columns: ranked(columns, columnRank), counts };
}

function rowRank({ state, flags }: Row): number {
  if (state === 'failing' || state === 'unhealthy') return 0;
  if (state === 'unreachable') return 1;
  if (flags.length > 0) return 2;
  return { pending: 3, progressing: 4, healthUnknown: 5, none: 6, upToDate: 7 }[state];
}

function byLetter<Name extends string>(letters: Record<Name, string>): Map<string | undefined, Name> {
  return new Map(Object.entries<string>(letters).map(([name, letter]) => [letter, name as Name]));
}

/** The sort is stable, so equals stay in the server's order, which is by name. */
function ranked<T>(items: readonly T[], rankOf: (item: T) => number): T[] {
  return items
    .map((item) => ({ item, rank: rankOf(item) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

function matcher(text: string): (name: string) => boolean {
  const words = text.toLowerCase().split(/\s+/);
  return (name) => words.every((word) => name.toLowerCase().includes(word));
}
