import { LETTERS, unpack, type PolicyGrid, type PolicyRow, type State } from './wire.js';
import { STATES } from './words.js';

const STATE_OF = new Map<string | undefined, State>(STATES.map((state) => [LETTERS[state], state]));

export interface Row extends PolicyRow {
  readonly letters: string;
  /** Its worst state on the clusters that are shown. A policy with errors is failing. */
  readonly state: State | 'none';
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
  readonly counts: ReadonlyMap<State | 'none', number>;
}

export interface Filter {
  readonly policies: string;
  readonly clusters: string;
  readonly state: State | undefined;
}

export function stateAt({ letters }: Pick<Row, 'letters'>, { at }: Column): State | 'none' {
  return STATE_OF.get(letters[at]) ?? 'none';
}

export function tableOf(grid: PolicyGrid, filter: Filter): Table {
  const [wantsPolicy, wantsCluster] = [matcher(filter.policies), matcher(filter.clusters)];
  const columns = grid.clusters.map((name, at) => ({ name, at })).filter(({ name }) => wantsCluster(name));
  const named = grid.items
    .filter(({ name }) => wantsPolicy(name))
    .map((item): Row => {
      const letters = unpack(item.cells);
      const seen = new Set(columns.map(({ at }) => letters[at]));
      const worst = STATES.find((state) => seen.has(LETTERS[state])) ?? 'none';
      return { ...item, letters, state: item.errors > 0 ? 'failing' : worst };
    });
  const counts = new Map<State | 'none', number>();
  for (const { state } of named) counts.set(state, (counts.get(state) ?? 0) + 1);
  const rows = named.filter(({ state }) => (filter.state ?? state) === state);
  // Pending is part of every delivery, and columns that moved for it would never stand still.
  const columnRank = ({ at }: Column): number => {
    const has = (state: State): boolean => rows.some(({ letters }) => letters[at] === LETTERS[state]);
    return has('failing') ? 0 : has('unreachable') ? 1 : 2;
  };
  return { rows: ranked(rows, rowRank), columns: ranked(columns, columnRank), counts };
}

function rowRank({ state, flags }: Row): number {
  if (state === 'failing') return 0;
  if (state === 'unreachable') return 1;
  if (flags.length > 0) return 2;
  return { pending: 3, none: 4, upToDate: 5 }[state];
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
