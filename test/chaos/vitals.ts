import type { Child } from '../../src/tools/sandbox/child.js';
import { until } from '../support/eventually.js';

export interface Vitals {
  rss: number;
  heapUsed: number;
  entries: number;
  timers: number;
  /** By the serial number of a soak's name: some key of a Map or a Set that holds that name. */
  keys: Record<string, string>;
}

/** Of a process that has preloaded vitals-on-signal.js. */
export async function vitalsOf(child: Child): Promise<Vitals> {
  const reports = () => child.log().match(/(?<=^VITALS ).*\n/gm) ?? [];
  const before = reports().length;
  child.signal('SIGHUP');
  return JSON.parse(await until(() => reports()[before]));
}

/** The keys that hold a soak's name which none of `ids` has any more. */
export function staleKeys({ keys }: Vitals, ids: readonly string[]): string[] {
  const live = new Set(ids.map((id) => /-n(\d+)\b/.exec(id)?.[1]));
  return Object.entries(keys).flatMap(([serial, key]) => (live.has(serial) ? [] : [key]));
}
