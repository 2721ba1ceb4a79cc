import { styleText } from 'node:util';
import { stringify } from 'yaml';
import { stringifyJson } from '../src/util/json.js';
import { oneLine } from './one-line.js';

export type Format = 'table' | 'json' | 'yaml';
export type Colour = 'red' | 'green' | 'yellow' | 'cyan' | 'bold' | 'dim';

const ERASE_LINE = '\r\u001b[K';
const CLEAR_SCREEN = '\u001b[H\u001b[2J';
const QUIET_MS = 400;
// kubectl reads YAML 1.1, in which a bare `no` is not text.
const YAML_OPTIONS = { lineWidth: 0, aliasDuplicateObjects: false, version: '1.1' } as const;

export function isTerminal(stream: NodeJS.WriteStream): boolean {
  return Boolean(stream.isTTY) && process.env.TERM !== 'dumb';
}

/** For standard output. The text must have been through `oneLine`. */
export function paint(colour: Colour, text: string): string {
  return isTerminal(process.stdout) && !process.env.NO_COLOR
    ? styleText(colour, text, { validateStream: false })
    : text;
}

export function printLines(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${line}\n`).join(''));
}

export function say(text: string): void {
  printLines([oneLine(text)]);
}

export function printData(format: Exclude<Format, 'table'>, data: unknown): void {
  const text = format === 'json' ? `${stringifyJson(data, 2)}\n` : stringify(data, YAML_OPTIONS);
  // Both formats put these in double quotes but leave them raw, and some terminals obey them.
  process.stdout.write(text.replace(/[\u007f-\u009f]/g, oneLine));
}

/** What a watch prints before each state. */
export function separator(format: Format, first: boolean): string {
  if (format !== 'table') return format === 'yaml' ? '---\n' : '';
  return isTerminal(process.stdout) ? CLEAR_SCREEN : first ? '' : '\n';
}

export function warn(text: string): void {
  process.stderr.write(`bindery: ${oneLine(text)}\n`);
}

/** Runs `work` with a line on standard error that says what it is doing, if that is a terminal and it takes long. */
export async function withActivity<T>(work: (onActivity: (what: string) => void) => Promise<T>): Promise<T> {
  if (!isTerminal(process.stderr)) return work(() => undefined);
  let activity = '';
  let shown = false;
  const timer = setInterval(() => {
    shown = true;
    process.stderr.write(ERASE_LINE + `${oneLine(activity)}…`.slice(0, (process.stderr.columns || 80) - 1));
  }, QUIET_MS);
  try {
    return await work((what) => (activity = what));
  } finally {
    clearInterval(timer);
    if (shown) process.stderr.write(ERASE_LINE);
  }
}

/** Columns as kubectl prints them. Cells may hold users' text, so control characters are escaped. */
export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const lines = [header, ...rows].map((row) => row.map(oneLine));
  const widths = header.map((_, column) => lines.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const padded = lines.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
  return padded.map((cells) => `${cells.join('   ').trimEnd()}\n`).join('');
}

/** The lines of a `table` whose rows each have a colour. */
export function paintedTable(
  header: readonly string[],
  rows: readonly { readonly colour: Colour; readonly cells: readonly string[] }[],
): string[] {
  const [head = '', ...lines] = table(
    header,
    rows.map(({ cells }) => cells),
  ).split('\n');
  return [head, ...rows.map(({ colour }, index) => paint(colour, lines[index] ?? ''))];
}

const ERRORS_SHOWN = 50;

/** A wrong file can have thousands, and the first tell enough. */
export function warnOfErrors(errors: readonly string[]): void {
  errors.slice(0, ERRORS_SHOWN).forEach(warn);
  if (errors.length > ERRORS_SHOWN) warn(`and ${errors.length - ERRORS_SHOWN} more`);
}
