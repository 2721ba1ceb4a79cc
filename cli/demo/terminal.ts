import { styleText } from 'node:util';
import { table } from '../table.js';

function paint(style: Parameters<typeof styleText>[0], text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

function print(line: string): void {
  process.stdout.write(`${line}\n`);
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
