import { readdirSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { sum } from '../../src/util/collections.js';
import { someOf } from '../../src/util/text.js';
import { eventually, type Json } from '../support/api.js';
import { command } from '../support/redis.js';
import type { Costs } from './costs.js';
import type { Fault } from './faults.js';
import { whyNotFlat } from './flatness.js';
import { COPY, RESOURCES } from './model.js';
import type { Replica } from './replicas.js';
import type { Rig } from './rig.js';
import { staleKeys, vitalsOf } from './vitals.js';

const MOST_CORES = 1;
// Lower, since the work of a change comes after it is made.
const BUSY_CORES = 0.7;
const MOST_HOLD_MS = 4_000;
const SAMPLE_EVERY_MS = 10_000;
const REST_MS = { least: 8_000, most: 20_000 };
const STEP_MS = 1_000;
const ROWS = 15;

/** How much each may grow. */
const ALLOWANCES = {
  'RSS KiB': 10_240,
  'heap KiB': 1_024,
  entries: 100,
  timers: 15,
  descriptors: 20,
  'Redis keys': 0,
  'Redis bytes': 256,
};
type Measure = keyof typeof ALLOWANCES;
const MEASURES = Object.keys(ALLOWANCES) as Measure[];

/** Paces a long run, and watches the one replica that lives through it, and Redis, for growth. */
export class Soak {
  private readonly samples: { progress: number; members: number; readings: Record<Measure, number> }[] = [];
  private readonly startedAt = performance.now();
  private readonly survivor: Replica;
  private readonly pid: number | undefined;
  private sampledAt = -Infinity;

  constructor(
    private readonly rig: Rig,
    private readonly costs: Costs,
    private readonly minutes: number,
  ) {
    this.survivor = rig.replicas.find(({ mustLive }) => mustLive)!;
    this.pid = this.survivor.process.pid;
  }

  /** A wipe would hide leaked keys, so none comes after the warm-up. */
  allows({ name }: Fault): boolean {
    return name !== 'Redis wipe' || this.progress < 1 / 3;
  }

  /** Resolves when there is room for another change. */
  calm(): Promise<void> {
    return this.costs.calm(BUSY_CORES, MOST_HOLD_MS);
  }

  /** Call it between faults. The changes go on meanwhile. */
  async rest() {
    await this.rig.shared(this.rig.replicas);
    const startedAt = performance.now();
    const restedMs = () => performance.now() - startedAt;
    do {
      await delay(STEP_MS);
      await this.calm();
      if (performance.now() - this.sampledAt >= SAMPLE_EVERY_MS) await this.sample();
    } while (this.progress < 1 && restedMs() < (this.costs.cores > MOST_CORES ? REST_MS.most : REST_MS.least));
  }

  /** What has not stayed flat. */
  growth(): string[] {
    return MEASURES.flatMap((measure) => {
      const series = this.samples.map(({ progress, members, readings }) => ({
        progress,
        load: members,
        value: readings[measure],
      }));
      const why = whyNotFlat(series, ALLOWANCES[measure]);
      return why === undefined ? [] : `not flat: ${measure} ${why}`;
    });
  }

  /** Call it at rest. Rejects if the replica goes on holding the name of something that has gone. */
  forgotten(): Promise<void> {
    const { state } = this.rig.recorder;
    return eventually(async () => {
      const ids = [...Object.keys(RESOURCES), 'BindingPolicy', COPY].flatMap((kind) => state.ids(kind));
      const stale = staleKeys(await vitalsOf(this.survivor.process), ids);
      if (stale.length === 0) return;
      await delay(SAMPLE_EVERY_MS);
      throw new Error(`${this.survivor.id} holds ${stale.length} names that have gone, in keys ${someOf(stale, 10)}`);
    });
  }

  /** Each row of its table has the medians of one stretch of the run. */
  summary(): string[] {
    const stretchOf = (progress: number) => Math.min(ROWS, Math.floor(progress * ROWS) + 1);
    const rows = [...new Set(this.samples.map(({ progress }) => stretchOf(progress)))].map((stretch) => {
      const within = this.samples.filter(({ progress }) => stretchOf(progress) === stretch);
      const median = (values: number[]) => values.sort((a, b) => a - b)[values.length >> 1];
      const medians = MEASURES.map((measure) => median(within.map(({ readings }) => readings[measure])));
      const members = median(within.map((sample) => sample.members));
      return [Number(((stretch / ROWS) * this.minutes).toFixed(1)), within.length, members, ...medians];
    });
    const head = ['To minute', 'Samples', 'Members', ...MEASURES];
    const table = [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
    return [
      `${this.rig.world.renamed} objects and policies had new names. Redis, and ${this.survivor.id}:`,
      '',
      ...table,
    ];
  }

  private get progress(): number {
    return (performance.now() - this.startedAt) / (this.minutes * 60_000);
  }

  private async sample() {
    const { process, id } = this.survivor;
    if (process.pid !== this.pid) throw new Error(`${id} did not live through the soak`);
    this.sampledAt = performance.now();
    const { progress } = this;
    // A direct member's actor has caches and connections of its own, and may stay for minutes.
    const { items } = await eventually(() => this.survivor.inspect('actors?kind=member'));
    const members = items.filter(({ replica }: Json) => replica === id).length;
    const { rss, heapUsed, entries, timers } = await vitalsOf(process);
    const sizes = await eventually(() => this.redisSizes());
    const readings = {
      'RSS KiB': Math.round(rss / 1024),
      'heap KiB': Math.round(heapUsed / 1024),
      entries,
      timers,
      descriptors: readdirSync(`/proc/${this.pid}/fd`).length,
      'Redis keys': sizes.length,
      'Redis bytes': sum(sizes, Number),
    };
    this.samples.push({ progress, members, readings });
  }

  /** Each key's serialised length. What Redis allocates for it also depends on when it last rehashed. */
  private async redisSizes(): Promise<number[]> {
    const master = await this.rig.redis.master();
    const script =
      "local s = {} for i, k in ipairs(redis.call('KEYS', '*')) do s[i] = #redis.call('DUMP', k) end return s";
    return command(master, 'EVAL', script, 0);
  }
}
