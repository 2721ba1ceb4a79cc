import { paint, printLines, table } from '../output.js';

export function heading(text: string): void {
  printLines([`\n${paint('bold', text)}`]);
}

export function note(text: string): void {
  printLines([`   ${paint('dim', text)}`]);
}

export function outcome(text: string, elapsedMs: number): void {
  printLines([`   ${paint('green', '✓')} ${text} ${paint('green', `(${Math.round(elapsedMs)} ms)`)}`]);
}

export function printTable([first = [], ...rest]: readonly (readonly string[])[]): void {
  const lines = table(first, rest).trimEnd().split('\n');
  printLines(lines.map((line) => `     ${line}`));
}

export function commands(lines: readonly string[]): void {
  printLines(lines.map((line) => `   ${paint('cyan', line)}`));
}

export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
