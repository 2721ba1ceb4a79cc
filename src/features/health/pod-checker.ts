import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { KubeObject } from '../../api/object.js';
import type { MemberHandle } from '../../controllers/member/member-reporter.js';
import { hasStatus, messageOf } from '../../kube/errors.js';
import { groupKind, show } from '../../model/object-id.js';
import { Debounce } from '../../runtime/debounce.js';
import { valueAt } from '../../util/field-path.js';
import { readCurrentPods } from './current-pods.js';
import { troubleOf, type PodTrouble } from './pod-trouble.js';

const READS_AT_ONCE = 2;
const PAUSE_MS = { least: 3_000, most: 60_000 };

/** A workload that is not healthy, for as long as its Pod template stays the same. */
interface Suspect {
  live: KubeObject;
  trouble: PodTrouble | undefined;
  isReading: boolean;
  lastError?: string;
  readonly since: number;
  readonly timer: Debounce;
}

/** Reads the Pods of one member's workloads for as long as those are not healthy, ever more rarely. */
export class PodChecker {
  private readonly suspects = new Map<string, Suspect>();
  private readonly inTurn = pLimit(READS_AT_ONCE);

  constructor(
    private readonly member: Pick<MemberHandle, 'io' | 'target' | 'applier'>,
    private readonly onChange: (id: string) => void,
  ) {}

  /** What was last found about the Pods of the workload's present template. */
  troubleOf(id: string, live: KubeObject): PodTrouble | undefined {
    return this.suspectFor(id, live)?.trouble;
  }

  /** `recorded` is what was found before a restart or a takeover. It stands until a read says otherwise. */
  follow(id: string, live: KubeObject, recorded: PodTrouble | undefined): void {
    const known = this.suspectFor(id, live);
    if (known) {
      // A change of its status may be its recovery, which should not wait for the longest pause.
      const isNews =
        known.trouble !== undefined && known.live.metadata.resourceVersion !== live.metadata.resourceVersion;
      known.live = live;
      if (isNews) known.timer.schedule(PAUSE_MS.least);
      return;
    }
    this.forget(id);
    const timer = new Debounce(this.member.io, () => this.read(id, suspect));
    const suspect: Suspect = { live, trouble: recorded, isReading: false, since: performance.now(), timer };
    this.suspects.set(id, suspect);
    timer.schedule(recorded || live.kind === 'Pod' ? 0 : PAUSE_MS.least);
  }

  /** Has the next read come soon, and the one after it too if this is called again. */
  hurry(id: string): void {
    this.suspects.get(id)?.timer.schedule(PAUSE_MS.least);
  }

  forget(id: string): void {
    this.suspects.get(id)?.timer.cancel();
    this.suspects.delete(id);
  }

  stop(): void {
    for (const id of [...this.suspects.keys()]) this.forget(id);
  }

  /** Scaling a workload raises its generation, and leaves its Pods as they are. */
  private suspectFor(id: string, live: KubeObject): Suspect | undefined {
    const suspect = this.suspects.get(id);
    const templateOf = (of: KubeObject): unknown =>
      valueAt(of, ['spec', of.kind === 'Pod' ? 'containers' : 'template']);
    if (suspect?.live.metadata.uid !== live.metadata.uid) return undefined;
    return isDeepStrictEqual(templateOf(suspect.live), templateOf(live)) ? suspect : undefined;
  }

  private read(id: string, suspect: Suspect): void {
    const { io, target, applier } = this.member;
    const isFollowed = (): boolean => this.suspects.get(id) === suspect;
    const pause = (): void => {
      const lastedMs = performance.now() - suspect.since;
      suspect.timer.schedule(Math.min(Math.max(lastedMs / 4, PAUSE_MS.least), PAUSE_MS.most));
    };
    if (suspect.isReading) return;
    if (applier.paused) return pause();
    suspect.isReading = true;
    const reading = this.inTurn(() => (isFollowed() ? readCurrentPods(target.client, suspect.live) : []));
    io.run(reading, (outcome) => {
      if (!isFollowed()) return;
      suspect.isReading = false;
      const { live, trouble: earlier } = suspect;
      if (outcome.ok) {
        suspect.trouble = troubleOf(outcome.value, {
          now: Date.now(),
          earlier,
          mayCrash: groupKind(live) === 'batch/Job',
        });
      } else {
        const error = messageOf(outcome.error);
        if (error !== suspect.lastError)
          io.note(`Cannot tell why ${show({ ...live.metadata, kind: live.kind })} is not healthy: ${error}`);
        suspect.lastError = error;
        // The right to list Pods is optional, and without it the workload's own status is all that there is.
        if (hasStatus(outcome.error, 403)) suspect.trouble = undefined;
      }
      if (!outcome.ok && hasStatus(outcome.error, 403)) suspect.timer.schedule(PAUSE_MS.most);
      else pause();
      this.onChange(id);
    });
  }
}
