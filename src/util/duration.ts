import { sum } from './collections.js';

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000 };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h)/g;

/** A duration as Kubernetes writes it, such as `500ms` or `1h30m`. Undefined if it is not one. */
export function parseDurationMs(text: string): number | undefined {
  if (text === '' || text.length > 64 || text.replace(PART, '') !== '') return undefined;
  return sum(text.matchAll(PART), ([, amount, unit = '']) => Number(amount) * (UNIT_MS[unit] ?? 0));
}

/** To the second, in a form that `parseDurationMs` reads, such as `1h30m`. */
export function formatDuration(ms: number): string {
  const seconds = Math.round(ms / 1000);
  const parts = [`${Math.floor(seconds / 3600)}h`, `${Math.floor(seconds / 60) % 60}m`, `${seconds % 60}s`];
  return parts.filter((part) => !part.startsWith('0')).join('') || '0s';
}
