import { paint, printLines } from '../output.js';
import { table } from '../table.js';

function print(line: string): void {
  printLines([line]);
}

export function heading(text: string): void {
  print(`\n${paint('bold', text)}`);
}

export function note(text: string): void {
  print(`   ${paint('dim', text)}`);
}

export function outcome(text: string, elapsedMs: number): void {
  print(`   ${paint('green', '✓')} ${text} ${paint('green', `(${Math.round(elapsedMs)} ms)`)}`);
}

export function printTable([first = [], ...rest]: readonly (readonly string[])[]): void {
  for (const line of table(first, rest).trimEnd().split('\n')) print(`     ${line}`);
}

export function commands(lines: readonly string[]): void {
  for (const line of lines) print(`   ${paint('cyan', line)}`);
}

export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
