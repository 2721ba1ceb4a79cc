// A StatusCollector, ready to run: a SELECT over one row for each cluster.
import type { CelValue } from '@bufbuild/cel';
import { MAX_STEPS, withBudget } from '../../../model/cel/budget.js';
import { typeName } from '../../../model/cel/values.js';
import { compare, obtain } from '../../../util/collections.js';
import { isRecord } from '../../../util/json.js';
import { cellOf, numberCell, numberOf, storableMessage, storedBytes, type Cell, type Numeric } from './cells.js';
import { variablesOf, type RowInput, type Variables } from './inputs.js';
import { QueryReader, type Aggregator, type Column, type Query } from './query.js';

interface ColumnError {
  /** "" stands for the filter, or for the result as a whole. */
  columnName: string;
  error: string;
}

type RowError = ColumnError & { wec: { clusterId: string } };

interface Values {
  /** Those of `select` or of `groupBy`. */
  readonly cells: Cell[];
  /** One for each of `combinedFields`. */
  readonly numbers: readonly Numeric[];
}

/** One cluster's part in a result. */
export interface Row {
  /** Absent if the cluster is left out. */
  readonly values?: Values;
  readonly errors: readonly ColumnError[];
}

/** An entry of a CombinedStatus's `results`, exactly as a server stores it. */
export interface Result {
  name: string;
  columnNames: string[];
  rows?: { columns: Cell[] }[];
  rowErrors?: RowError[];
  aggregationErrors?: ColumnError[];
}

const MAX_RESULT_BYTES = 128 * 1024;
const MAX_ROW_ERRORS = 20;
/** Kept free for saying that rows were cut. */
const NOTICE_BYTES = 256;
const EXHAUSTED = new Error(
  `the collector needs more than ${MAX_STEPS} steps for this cluster. Use fewer nested loops, or less data`,
);
const LEFT_OUT: Row = { errors: [] };
const rowBytes = new WeakMap<Cell[], number>();

export class Collector {
  /** Mistakes in the spec. A collector that has any gives no rows. */
  readonly errors: readonly string[];
  readonly readsObject: boolean;
  private readonly query: Query;
  private readonly selects: boolean;

  constructor(
    private readonly name: string,
    spec: unknown,
  ) {
    const { errors, filter, columns } = (this.query = new QueryReader().read(isRecord(spec) ? spec : {}));
    this.errors = errors;
    this.readsObject = [filter, ...columns.map(({ expression }) => expression)].some((each) => each?.readsObject);
    this.selects = columns[0]?.role === 'select';
  }

  /** Never throws. The objects in `input` must not change afterwards, since their conversions are kept. */
  row(input: RowInput): Row {
    if (this.errors.length > 0) return LEFT_OUT;
    return withBudget(EXHAUSTED, () => {
      try {
        const variables = variablesOf(input);
        return this.admits(variables) ? this.evaluate(variables) : LEFT_OUT;
      } catch (error) {
        return { errors: [columnError('', error)] };
      }
    });
  }

  /** `rows` are keyed by cluster. */
  combine(rows: ReadonlyMap<string, Row>): Result {
    const { columns, limit } = this.query;
    const result: Result = { name: this.name, columnNames: columns.map(({ name }) => name) };
    if (this.errors.length > 0) {
      const error = `The StatusCollector ${this.name} is not valid. See its status.errors.`;
      return { ...result, aggregationErrors: [{ columnName: '', error }] };
    }
    const sorted = [...rows].sort(([a], [b]) => compare(a, b));
    const rowErrors = someErrors(sorted);
    if (rowErrors.length > 0) result.rowErrors = rowErrors;

    const values = sorted.flatMap(([, row]) => row.values ?? []);
    const table = this.selects ? values.slice(0, limit).map((row) => row.cells) : combineGroups(columns, values, limit);
    const kept = rowsWithin(table, MAX_RESULT_BYTES - NOTICE_BYTES - storedBytes(result));
    if (kept.length > 0) result.rows = kept.map((cells) => ({ columns: cells }));
    if (kept.length < table.length) {
      const error =
        `Only ${kept.length} of ${table.length} rows fit in ${MAX_RESULT_BYTES / 1024} KiB. ` +
        'Select less, or lower the limit.';
      result.aggregationErrors = [{ columnName: '', error }];
    }
    return result;
  }

  private admits(variables: Variables): boolean {
    const verdict = this.query.filter ? this.query.filter.evaluate(variables) : true;
    if (verdict === null || typeof verdict === 'boolean') return verdict === true;
    throw new Error(`the filter is of type ${typeName(verdict)}. It must give a bool or null`);
  }

  private evaluate(variables: Variables): Row {
    const cells: Cell[] = [];
    const numbers: Numeric[] = [];
    const errors: ColumnError[] = [];
    for (const { name, role, expression } of this.query.columns) {
      try {
        const value = expression ? expression.evaluate(variables) : 1;
        if (role === 'select') cells.push(cellOf(value));
        else if (role === 'groupBy') cells.push(groupCell(value));
        else numbers.push(numberOf(value));
      } catch (error) {
        errors.push(columnError(name, error));
        cells.push({ type: 'Null' });
      }
    }
    return this.selects || errors.length === 0 ? { values: { cells, numbers }, errors } : { errors };
  }
}

function groupCell(value: CelValue): Cell {
  const cell = cellOf(value);
  if (cell.type !== 'Array' && cell.type !== 'Object') return cell;
  throw new Error(`the value is of type ${typeName(value)}. Group by a string, a number, a bool or null`);
}

function columnError(columnName: string, error: unknown): ColumnError {
  return { columnName, error: storableMessage(error instanceof Error ? error.message : String(error)) };
}

/** The first few, and after those the first of each column that has had none. */
function someErrors(rows: readonly (readonly [string, Row])[]): RowError[] {
  const kept: RowError[] = [];
  const columns = new Set<string>();
  for (const [clusterId, { errors }] of rows) {
    for (const error of errors) {
      if (kept.length < MAX_ROW_ERRORS || !columns.has(error.columnName)) kept.push({ wec: { clusterId }, ...error });
      columns.add(error.columnName);
    }
  }
  return kept;
}

function rowsWithin(table: Cell[][], bytes: number): Cell[][] {
  let left = bytes;
  const sizeOf = (columns: Cell[]): number => obtain(rowBytes, columns, () => storedBytes({ columns }) + 1);
  const end = table.findIndex((columns) => (left -= sizeOf(columns)) < 0);
  return end < 0 ? table : table.slice(0, end);
}

/** One row of cells for each group, sorted by the groups' values. Without `groupBy` there is always one. */
function combineGroups(columns: readonly Column[], rows: readonly Values[], limit: number): Cell[][] {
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
