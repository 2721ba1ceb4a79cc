// GROUP BY and the aggregators.
import { compare, obtain } from '../../../util/collections.js';
import { numberCell, type Cell, type Numeric } from './cells.js';
import type { Aggregator, Column } from './query.js';

export interface Values {
  /** Those of `select` or of `groupBy`. */
  readonly cells: Cell[];
  /** One for each of `combinedFields`. */
  readonly numbers: readonly Numeric[];
}

/** One row of cells for each group, sorted by the groups' values. Without `groupBy` there is always one. */
export function combineGroups(columns: readonly Column[], rows: readonly Values[], limit: number): Cell[][] {
  const aggregators = columns.flatMap(({ role }) => (role === 'select' || role === 'groupBy' ? [] : [role]));
  const groups = new Map<string, { cells: Cell[]; rows: Values[] }>();
  if (aggregators.length === columns.length) groups.set('[]', { cells: [], rows: [] });
  for (const row of rows)
    obtain(groups, JSON.stringify(row.cells), () => ({ cells: row.cells, rows: [] })).rows.push(row);
  return [...groups.values()]
    .sort((a, b) => compareRows(a.cells, b.cells))
    .slice(0, limit)
    .map((group) => [...group.cells, ...aggregators.map((type, index) => numberCell(reduce(type, group.rows, index)))]);
}

function reduce(type: Aggregator, rows: readonly Values[], index: number): Numeric {
  const values = rows.map(({ numbers }) => numbers[index] ?? 0);
  switch (type) {
    case 'COUNT':
      return values.length;
    case 'SUM':
      return values.reduce(add, 0n);
    case 'AVG':
      return Number(values.reduce(add, 0n)) / values.length;
    case 'MIN':
      return values.reduce((kept, next) => (next < kept || Number.isNaN(next) ? next : kept), Infinity);
    case 'MAX':
      return values.reduce((kept, next) => (next > kept || Number.isNaN(next) ? next : kept), -Infinity);
  }
}

/** Exact for as long as both are integers. */
function add(a: Numeric, b: Numeric): Numeric {
  return typeof a === 'bigint' && typeof b === 'bigint' ? a + b : Number(a) + Number(b);
}

function compareRows(a: readonly Cell[], b: readonly Cell[]): number {
  for (const [index, cell] of a.entries()) {
    const other = b[index] ?? cell;
    const order = compare(cell.type, other.type) || compare(sortValue(cell), sortValue(other));
    if (order !== 0) return order;
  }
  return 0;
}

function sortValue(cell: Cell): string | number {
  if (cell.type === 'String') return cell.string;
  if (cell.type === 'Bool') return Number(cell.bool);
  if (cell.type !== 'Number') return 0;
  return cell.float === 'NaN' ? Infinity : Number(cell.float.replace('Inf', 'Infinity'));
}
