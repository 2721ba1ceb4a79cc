import { h, Keyed, setAttributes } from './dom.js';
import { makeCell, makeHeading, NAMES, paintCell, paintName } from './grid-cells.js';
import type { Table } from './table.js';

const ROW_PX = 32;
const HEAD_PX = 104;
const NAME_PX = { least: 150, most: 300 };
const COLUMN_PX = { least: 30, most: 64 };
/** Room for the last slanted heading. */
const TAIL_PX = 64;
const OVERSCAN = 3;

interface Line {
  readonly element: HTMLElement;
  readonly cells: Keyed<{ element: HTMLElement }>;
}

/** Column 0 holds the names. */
interface Place {
  row: number;
  column: number;
}

/** An ARIA grid with one tab stop. Only the cells in view, and the one under the cursor, exist. */
export class GridView {
  private table: Table = { rows: [], columns: [], counts: new Map() };
  /** The cluster of each column. */
  private keys = [NAMES];
  private cursor: Place = { row: 0, column: 0 };
  /** Until the user has been in the grid, the cursor stays on the first row, whichever policy that is. */
  private visited = false;
  private opened: string | undefined;
  private widths = { name: NAME_PX.most, column: COLUMN_PX.least };
  private readonly head = lineOf(makeHeading);
  private readonly body = h('div', { role: 'rowgroup', class: 'body' });
  private readonly lines = new Keyed(this.body, () => lineOf(makeCell));

  constructor(
    private readonly element: HTMLElement,
    private readonly onOpen: (policy: string, cluster: string | undefined) => void,
  ) {
    setAttributes(this.head.element, { class: 'row head', 'aria-rowindex': '1' });
    element.append(this.head.element, this.body);
    element.style.setProperty('--row', `${ROW_PX}px`);
    element.style.setProperty('--head', `${HEAD_PX}px`);
    element.addEventListener('scroll', () => this.render(), { passive: true });
    element.addEventListener('keydown', (event) => this.press(event));
    this.body.addEventListener('focusin', ({ target }) => this.follow(target));
    this.body.addEventListener('click', ({ target }) => this.follow(target) && this.open());
    new ResizeObserver(() => this.render()).observe(element);
  }

  /** The cursor stays with its policy and cluster, wherever they move. If they go, it stays where it is. */
  show(table: Table): void {
    const focused = this.element.contains(document.activeElement);
    const followed = focused && this.inView(this.cursor);
    const { row, column } = this.cursor;
    const [policy, cluster] = [this.table.rows[row]?.name, this.keys[column]];
    this.table = table;
    this.keys = [NAMES, ...table.columns.map(({ name }) => name)];
    const newRow = this.visited ? table.rows.findIndex(({ name }) => name === policy) : 0;
    const newColumn = this.keys.indexOf(cluster ?? NAMES);
    this.cursor = this.within({ row: newRow < 0 ? row : newRow, column: newColumn < 0 ? column : newColumn });
    this.render();
    if (followed) this.reveal();
    if (focused) this.cursorCell()?.focus({ preventScroll: true });
  }

  markOpened(policy: string | undefined): void {
    this.opened = policy;
    this.render();
  }

  rewind(): void {
    this.visited = false;
    this.cursor = { row: 0, column: 0 };
    this.element.scrollTo(0, 0);
  }

  focus(): void {
    this.reveal();
    this.cursorCell()?.focus({ preventScroll: true });
  }

  private press(event: KeyboardEvent): void {
    if (event.altKey) return;
    const { row, column } = this.cursor;
    const page = Math.max(1, Math.floor((this.element.clientHeight - HEAD_PX) / ROW_PX) - 1);
    const far = event.ctrlKey || event.metaKey;
    const moves: Record<string, Place> = {
      ArrowUp: { row: row - 1, column },
      ArrowDown: { row: row + 1, column },
      ArrowLeft: { row, column: column - 1 },
      ArrowRight: { row, column: column + 1 },
      PageUp: { row: row - page, column },
      PageDown: { row: row + page, column },
      Home: { row: far ? 0 : row, column: 0 },
      End: { row: far ? Infinity : row, column: Infinity },
    };
    const move = moves[event.key];
    if (move) {
      this.cursor = this.within(move);
      this.focus();
    } else if (event.key === 'Enter' || event.key === ' ') {
      this.open();
    } else {
      return;
    }
    event.preventDefault();
  }

  /** Puts the cursor on the cell that holds `target`, and says whether there is one. */
  private follow(target: EventTarget | null): boolean {
    const cell = target instanceof Element ? target.closest('[aria-colindex]') : null;
    if (cell === null) return false;
    this.visited = true;
    const place = { row: Number(cell.parentElement?.ariaRowIndex) - 2, column: Number(cell.ariaColIndex) - 1 };
    if (place.row === this.cursor.row && place.column === this.cursor.column) return true;
    this.cursor = place;
    this.render();
    return true;
  }

  private open(): void {
    const row = this.table.rows[this.cursor.row];
    if (row) this.onOpen(row.name, this.keys[this.cursor.column] || undefined);
  }

  private within({ row, column }: Place): Place {
    return { row: clamp(row, 0, this.table.rows.length - 1), column: clamp(column, 0, this.keys.length - 1) };
  }

  private cursorCell(): HTMLElement | undefined {
    const line = this.lines.get(this.table.rows[this.cursor.row]?.name ?? '');
    return line?.cells.get(this.keys[this.cursor.column] ?? NAMES)?.element;
  }

  /** The nearest scroll position that shows all of a cell, clear of the headings. */
  private scrollFor({ row, column }: Place): { top: number; left: number } {
    const { scrollTop, scrollLeft, clientHeight, clientWidth } = this.element;
    const { name, column: width } = this.widths;
    return {
      top: clamp(scrollTop, HEAD_PX + (row + 1) * ROW_PX - clientHeight, row * ROW_PX),
      left: column === 0 ? scrollLeft : clamp(scrollLeft, name + column * width - clientWidth, (column - 1) * width),
    };
  }

  private inView(place: Place): boolean {
    const { top, left } = this.scrollFor(place);
    const { scrollTop, scrollLeft } = this.element;
    return Math.abs(top - scrollTop) < ROW_PX && Math.abs(left - scrollLeft) < this.widths.column;
  }

  private reveal(): void {
    this.element.scrollTo(this.scrollFor(this.cursor));
    this.render();
  }

  private measure(): void {
    const { element, table } = this;
    const name = Math.round(clamp(element.clientWidth * 0.4, NAME_PX.least, NAME_PX.most));
    const share = (element.clientWidth - name - TAIL_PX) / Math.max(1, table.columns.length);
    const column = Math.floor(clamp(share, COLUMN_PX.least, COLUMN_PX.most));
    this.widths = { name, column };
    element.style.setProperty('--name', `${name}px`);
    element.style.setProperty('--column', `${column}px`);
    element.style.setProperty('--width', `${name + table.columns.length * column + TAIL_PX}px`);
    this.body.style.height = `${table.rows.length * ROW_PX}px`;
    setAttributes(element, { 'aria-rowcount': `${table.rows.length + 1}`, 'aria-colcount': `${this.keys.length}` });
  }

  private render(): void {
    this.measure();
    const { table, cursor, widths, visited } = this;
    const { scrollTop, scrollLeft, clientHeight, clientWidth } = this.element;
    const rows = span(scrollTop / ROW_PX, (clientHeight - HEAD_PX) / ROW_PX, table.rows.length, [cursor.row]);
    const columnsInView = (clientWidth - widths.name) / widths.column;
    const columns = span(scrollLeft / widths.column, columnsInView, this.keys.length, [0, cursor.column]);
    this.draw(this.head, columns, (cell, at) => cell.classList.toggle('current', visited && at === cursor.column));
    this.lines.show(rows.map((at) => table.rows[at]?.name ?? ''));
    for (const index of rows) {
      const row = table.rows[index];
      const line = row && this.lines.get(row.name);
      if (!row || !line) continue;
      line.element.style.top = `${index * ROW_PX}px`;
      setAttributes(line.element, { 'aria-rowindex': `${index + 2}`, 'aria-selected': `${row.name === this.opened}` });
      this.draw(line, columns, (cell, at) => {
        setAttributes(cell, { tabindex: index === cursor.row && at === cursor.column ? '0' : '-1' });
        const column = table.columns[at - 1];
        if (column) paintCell(cell, row, column);
        else paintName(cell, row);
      });
    }
  }

  private draw({ cells }: Line, columns: readonly number[], paint: (cell: HTMLElement, at: number) => void): void {
    cells.show(columns.map((at) => this.keys[at] ?? NAMES));
    for (const at of columns) {
      const cell = cells.get(this.keys[at] ?? NAMES)?.element;
      if (cell === undefined) continue;
      setAttributes(cell, { 'aria-colindex': `${at + 1}` });
      if (at > 0) cell.style.left = `${this.widths.name + (at - 1) * this.widths.column}px`;
      paint(cell, at);
    }
  }
}

function lineOf(make: (cluster: string) => HTMLElement): Line {
  const element = h('div', { role: 'row', class: 'row' });
  return { element, cells: new Keyed(element, (cluster) => ({ element: make(cluster) })) };
}

/** The indexes from `start` for `length`, a few more on each side, and those that must `always` exist. */
function span(start: number, length: number, total: number, always: readonly number[]): number[] {
  const indexes = new Set(always);
  for (let at = Math.floor(start) - OVERSCAN; at < start + length + OVERSCAN; at += 1) indexes.add(at);
  return [...indexes].filter((at) => at >= 0 && at < total).sort((a, b) => a - b);
}

function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(value, most));
}
