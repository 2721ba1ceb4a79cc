import type { Io } from '../../runtime/behaviour.js';
import { Debounce } from '../../runtime/debounce.js';

const BEAT_MS = 1_000;
// A longer silence means that the process was frozen, so that it neither delivered nor reported on direct members.
const LONGEST_SILENCE_MS = 5_000;

/** Tells since when this replica has followed a rollout without a break, so that its own absence fails no release. */
export class Attendance {
  private startedAt: number | undefined;
  private heardAt = -Infinity;
  private readonly beat: Debounce;

  constructor(timers: Pick<Io, 'after'>) {
    this.beat = new Debounce(timers, () => {
      this.hear(Date.now());
      this.beat.schedule(BEAT_MS);
    });
  }

  get isPresent(): boolean {
    return this.startedAt !== undefined;
  }

  since(now: number): number {
    this.hear(now);
    return (this.startedAt ??= now);
  }

  /** A break matters only while the rollout has a timer, so a policy at rest is not woken. */
  setTimed(isTimed: boolean): void {
    if (isTimed) this.beat.schedule(BEAT_MS);
    else this.beat.cancel();
  }

  interrupt(): void {
    this.startedAt = undefined;
    this.beat.cancel();
  }

  private hear(now: number): void {
    if (this.isPresent && now - this.heardAt > LONGEST_SILENCE_MS) this.startedAt = now;
    this.heardAt = now;
  }
}
