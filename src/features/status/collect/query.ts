// Reads a StatusCollector's spec, and names each mistake in it.
import { messageOf } from '../../../kube/errors.js';
import { Expression } from '../../../model/cel/expression.js';
import { sum } from '../../../util/collections.js';
import { isRecord, type Fields } from '../../../util/json.js';
import { quote, storable } from '../../../util/text.js';
import { storableMessage } from './cells.js';
import { VARIABLES } from './inputs.js';

const AGGREGATORS = ['COUNT', 'SUM', 'AVG', 'MIN', 'MAX'] as const;
export type Aggregator = (typeof AGGREGATORS)[number];

export interface Column {
  readonly name: string;
  readonly role: 'select' | 'groupBy' | Aggregator;
  /** COUNT has none. */
  readonly expression?: Expression;
}

export interface Query {
  readonly filter?: Expression;
  /** Either those of `select`, or those of `groupBy` and then of `combinedFields`. */
  readonly columns: readonly Column[];
  readonly limit: number;
  readonly errors: readonly string[];
}

export const DEFAULT_LIMIT = 20;
const MAX_COLUMNS = 32;
const MAX_NAME_LENGTH = 63;
const MAX_TOTAL_LENGTH = 8192;

export class QueryReader {
  private readonly errors: string[] = [];
  private readonly names = new Set<string>();

  read(spec: Fields): Query {
    const select = this.list(spec, 'select');
    const groupBy = this.list(spec, 'groupBy');
    const combined = this.list(spec, 'combinedFields');
    const limit = this.limit(spec.limit ?? DEFAULT_LIMIT);
    if (select.length > 0 && combined.length > 0) this.fault('select', 'it cannot go with combinedFields. Remove one');
    if (groupBy.length > 0 && combined.length === 0)
      this.fault('groupBy', 'it needs combinedFields. Add one, such as a COUNT');
    if (!this.fits([...select, ...groupBy, ...combined], spec.filter))
      return { columns: [], limit, errors: this.errors };

    const filter = isAbsent(spec.filter) ? undefined : this.expression('filter', spec.filter);
    const columns = [
      ...select.map((entry, index) => this.column('select', index, entry)),
      ...groupBy.map((entry, index) => this.column('groupBy', index, entry)),
      ...combined.map((entry, index) => this.combinedField(`combinedFields[${index}]`, entry)),
    ];
    if (columns.length === 0) this.fault('select', 'there are no columns. Set select or combinedFields');
    return { filter, columns, limit, errors: this.errors };
  }

  /** Asked before anything is parsed. */
  private fits(entries: readonly Fields[], filter: unknown): boolean {
    const texts = [filter, ...entries.flatMap(({ def, subject }) => [def, subject])];
    const length = sum(texts, (text) => (typeof text === 'string' ? text.length : 0));
    const excesses: string[] = [];
    if (entries.length > MAX_COLUMNS) excesses.push(`${entries.length} columns, and the limit is ${MAX_COLUMNS}`);
    if (length > MAX_TOTAL_LENGTH)
      excesses.push(`${length} characters of expressions, and the limit is ${MAX_TOTAL_LENGTH}`);
    this.errors.push(...excesses.map((excess) => `spec: it has ${excess}. Split it into several collectors.`));
    return excesses.length === 0;
  }

  private list(spec: Fields, field: string): Fields[] {
    const value = spec[field] ?? [];
    if (Array.isArray(value) && value.every(isRecord)) return value;
    this.fault(field, 'it must be a list of columns');
    return [];
  }

  private limit(value: unknown): number {
    if ((typeof value === 'bigint' || Number.isInteger(value)) && Number(value) >= 0) return Number(value);
    this.fault('limit', `it must be a whole number that is not negative. Leave it out for ${DEFAULT_LIMIT}`);
    return 0;
  }

  private column(role: 'select' | 'groupBy', index: number, { name, def }: Fields): Column {
    const path = `${role}[${index}]`;
    return { name: this.name(path, name), role, expression: this.expression(`${path}.def`, def) };
  }

  private combinedField(path: string, { name, type, subject }: Fields): Column {
    const role = AGGREGATORS.find((each) => each === type);
    const column = { name: this.name(path, name), role: role ?? 'COUNT' };
    if (!role) {
      const given = quote(typeof type === 'string' ? type : '');
      this.fault(`${path}.type`, `${given} is unknown. Use one of ${AGGREGATORS.join(', ')}`);
    } else if (role === 'COUNT') {
      if (!isAbsent(subject))
        this.fault(`${path}.subject`, 'COUNT takes none. Remove it, and use filter to choose rows');
    } else if (isAbsent(subject)) {
      this.fault(`${path}.subject`, `${role} needs one. Add an expression that gives a number`);
    } else {
      return { ...column, expression: this.expression(`${path}.subject`, subject) };
    }
    return column;
  }

  private name(path: string, value: unknown): string {
    const name = typeof value === 'string' ? value : '';
    if (name === '') this.fault(`${path}.name`, 'it is empty. Name the column');
    else if (name.length > MAX_NAME_LENGTH)
      this.fault(`${path}.name`, `it is over ${MAX_NAME_LENGTH} characters long. Shorten it`);
    else if (this.names.has(name)) this.fault(`${path}.name`, `${quote(name)} is taken by another column. Rename one`);
    this.names.add(name);
    return storable(name.slice(0, MAX_NAME_LENGTH));
  }

  private expression(path: string, text: unknown): Expression | undefined {
    try {
      return new Expression(typeof text === 'string' ? text : '', VARIABLES);
    } catch (error) {
      this.fault(path, messageOf(error));
      return undefined;
    }
  }

  private fault(path: string, problem: string): void {
    this.errors.push(storableMessage(`spec.${path}: ${problem}.`));
  }
}

function isAbsent(value: unknown): boolean {
  return value === undefined || value === null || value === '';
}
