import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { sum } from '../../src/util/collections.js';
import type { FaultProxy, ProxiedRequest } from '../support/proxy.js';

const POLL_MS = 250;
const RECENT_POLLS = 3;
// All the proxies share this process's event loop. It is the first thing to fill up when other programs take the CPU.
const BUSY_LOOP = 0.5;
const MS_PER_TICK = 10;

/** Each name's present process, if it has one. */
type Pids = () => Record<string, number | undefined>;

/** Where a run's CPU goes, and what the replicas ask of the API servers. */
export class Costs {
  private readonly startedAt = performance.now();
  /** By process id. One that has ended keeps its last reading. */
  private readonly readings = new Map<number, { name: string; ms: number; before: number }>();
  private readonly requests = new Map<string, number>();
  private readonly recent: { at: number; cpuMs: number; loopMs: number }[] = [];
  private readonly timer = setInterval(() => this.poll(), POLL_MS).unref();

  constructor(
    private readonly pids: Pids,
    private readonly proxies: Record<string, FaultProxy[]>,
  ) {
    this.poll();
    this.requests.clear();
    this.recent.length = 0;
    for (const reading of this.readings.values()) reading.before = reading.ms;
  }

  /** How many cores the whole run has kept busy, on average. */
  get cores(): number {
    return this.cpuMs / (performance.now() - this.startedAt);
  }

  /** Waits until the run has lately kept no more than so many cores busy and its proxies keep up, or for `mostMs`. */
  async calm(cores: number, mostMs: number) {
    const deadline = performance.now() + mostMs;
    while (performance.now() < deadline) {
      const [first, last] = [this.recent[0], this.recent.at(-1)];
      if (!first || !last) return;
      const ms = last.at - first.at;
      if (last.cpuMs - first.cpuMs <= cores * ms && last.loopMs - first.loopMs <= BUSY_LOOP * ms) return;
      await delay(POLL_MS / 5);
    }
  }

  /** Gives a line for CPU and a line for requests. */
  stop(): string[] {
    clearInterval(this.timer);
    this.poll();
    const seconds = new Map<string, number>();
    for (const { name, ms, before } of this.readings.values()) add(seconds, name, (ms - before) / 1000);
    return [
      `CPU seconds, ${this.cores.toFixed(2)} cores on average: ${largestFirst(seconds).join(', ')}`,
      `${sum(this.requests.values(), Number)} requests, mostly: ${largestFirst(this.requests).slice(0, 12).join(', ')}`,
    ];
  }

  private get cpuMs(): number {
    return sum(this.readings.values(), ({ ms, before }) => ms - before);
  }

  private poll() {
    for (const [name, pid] of Object.entries(this.pids())) {
      const ms = pid && cpuMsOf(pid);
      if (pid && ms) this.readings.set(pid, { before: 0, ...this.readings.get(pid), name, ms });
    }
    const loopMs = performance.eventLoopUtilization().active;
    if (this.recent.push({ at: performance.now(), cpuMs: this.cpuMs, loopMs }) > RECENT_POLLS) this.recent.shift();
    for (const [server, proxies] of Object.entries(this.proxies)) {
      // Emptied, or the proxies' records would grow for as long as the run lasts.
      const requests = proxies.flatMap((proxy) => proxy.requests.splice(0));
      for (const request of requests) add(this.requests, `${server} ${kindOf(request)}`, 1);
    }
  }
}

/** Undefined if the process has just ended, or the system has no /proc. */
function cpuMsOf(pid: number): number | undefined {
  try {
    const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ').slice(11);
    return (Number(user) + Number(system)) * MS_PER_TICK;
  } catch {
    return undefined;
  }
}

function kindOf({ method, path, isWatch }: ProxiedRequest): string {
  const [, resource = 'discovery', name, subresource = ''] =
    /^\/(?:api|apis\/[^/]+)\/[^/]+\/(?:namespaces\/[^/]+\/)?([^/]+)(\/[^/]+)?(\/[^/]+)?/.exec(path) ?? [];
  return `${isWatch ? 'WATCH' : method === 'GET' && !name ? 'LIST' : method} ${resource}${subresource}`;
}

function add(totals: Map<string, number>, name: string, amount: number) {
  totals.set(name, (totals.get(name) ?? 0) + amount);
}

function largestFirst(totals: Map<string, number>): string[] {
  return [...totals].sort(([, a], [, b]) => b - a).map(([name, amount]) => `${name} ${Math.round(amount)}`);
}
