import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { refTo } from '../api/identity.js';
import { RELEASE_REMOVALS } from '../api/marks.js';
import { IDENTITY_NAMESPACE, NAMESPACES } from '../api/well-known.js';
import { wantedBy } from '../delivery/release.js';
import type { Hub } from '../hub/hub.js';
import { backoffMs } from '../kube/backoff.js';
import { identityOf } from '../kube/identity.js';
import { digest } from '../runtime/text.js';
import { deliveriesOf, type Recorded } from './deliveries.js';

const MOST_OBJECTS = 50;
// A type whose list hangs must not hold every removal for ever. It is counted again when it does arrive.
const SETTLE_MS = 5_000;
const SLICE_MS = 5;
const REVIEW_MS = 100;

interface Hold {
  readonly unwanted: readonly Recorded[];
  readonly token: string;
  readonly message: string;
}

/** Holds every removal when a start or a relist finds most of what was delivered unwanted, as after a bad restore. */
export class RemovalGuard {
  private hold: Hold | undefined;
  private counting: 'no' | 'yes' | 'again' = 'no';
  private started = false;
  private review: NodeJS.Timeout | undefined;

  constructor(
    private readonly hub: Hub,
    private readonly onChange: () => void,
  ) {}

  /** Why removals are held, and how to release them. */
  get reason(): string | undefined {
    if (this.hub.settings.holdRemovals)
      return 'Removals are held by --hold-removals. Restart without it to release them.';
    return this.hold?.message;
  }

  /** True while it is held by a count, and not only by the flag. */
  get tripped(): boolean {
    return this.hold !== undefined;
  }

  get permits(): boolean {
    return this.started && this.counting === 'no' && this.reason === undefined;
  }

  /** Closes the guard at once, and opens it again if the count allows. */
  recount(): void {
    this.started = true;
    if (this.counting !== 'no') {
      this.counting = 'again';
      return;
    }
    void this.countUntilStill();
  }

  reviewSoon(): void {
    if (this.hold === undefined || this.review !== undefined) return;
    this.review = setTimeout(() => {
      this.review = undefined;
      this.liftIfDue();
    }, REVIEW_MS).unref();
  }

  /** Lifts a hold that was released, or whose every object is wanted again. Half a repair lifts nothing. */
  private liftIfDue(): void {
    const { hold } = this;
    if (hold === undefined) return;
    const stillUnwanted = (delivery: Recorded): boolean => this.isStored(delivery) && !this.isWanted(delivery, false);
    if (!this.isReleased(hold.token) && hold.unwanted.some(stillUnwanted)) return;
    this.hold = undefined;
    this.hub.log.info('Removals are no longer held');
    this.onChange();
  }

  private async countUntilStill(): Promise<void> {
    do {
      this.counting = 'yes';
      await nextTurn();
      await Promise.race([this.hub.settle(), sleep(SETTLE_MS, undefined, { ref: false })]);
      // Another cluster at the same address would make everything look unwanted. The guard then stays closed.
      if (!(await this.isSameHub())) return;
      const hold = this.hold ?? (await this.count());
      if (hold !== this.hold && this.counting === 'yes') {
        this.hold = hold;
        this.hub.log.warn(hold?.message);
      }
    } while ((this.counting as string) === 'again');
    this.counting = 'no';
    this.onChange();
  }

  private async isSameHub(): Promise<boolean> {
    const { wds, identity } = this.hub;
    for (let failures = 1; !wds.closed.aborted; failures += 1) {
      try {
        return (await identityOf(wds)) === identity;
      } catch {
        await sleep(backoffMs(failures, { maxMs: 1_000 }), undefined, { ref: false });
      }
    }
    return false;
  }

  private async count(): Promise<Hold | undefined> {
    const unwanted: Recorded[] = [];
    let total = 0;
    let sliceEnd = performance.now() + SLICE_MS;
    for (const delivery of this.deliveries()) {
      const wanted = this.isWanted(delivery, true);
      if (!wanted) unwanted.push(delivery);
      // What is out of sight always seems wanted, and would hide the loss of everything that is in sight.
      if (!wanted || this.hub.sees(delivery.ref)) total += 1;
      if (performance.now() > sliceEnd) {
        await nextTurn();
        sliceEnd = performance.now() + SLICE_MS;
      }
    }
    const objects = new Set(unwanted.map(({ ref }) => ref.key)).size;
    if (objects <= MOST_OBJECTS || unwanted.length * 2 <= total) return undefined;
    // The same on every replica, and of no use for another incident.
    const token = digest(
      unwanted
        .map(({ holder, ref }) => `${holder} ${ref.key}`)
        .sort()
        .join(),
      10,
    );
    if (this.isReleased(token)) return undefined;
    const message =
      `Removals are held: after a start or a relist, ${objects} objects are no longer selected, which is ` +
      `${unwanted.length} of ${total} deliveries. Restore them, or release the removals on the WDS with: ` +
      `kubectl annotate namespace ${IDENTITY_NAMESPACE} --overwrite ${RELEASE_REMOVALS}=${token}`;
    return { unwanted, token, message };
  }

  private isWanted({ binding, ref, cluster }: Recorded, whenUndecided: boolean): boolean {
    const names = wantedBy(this.hub, binding, ref, cluster);
    return names === 'undecided' ? whenUndecided : names.length > 0;
  }

  private isStored({ binding, ref, cluster }: Recorded): boolean {
    if (!this.hub.transports) return this.hub.bindings.items.has(binding);
    return this.hub.carriers(ref.key, cluster).some((work) => work.binding === binding);
  }

  private isReleased(token: string): boolean {
    const namespace = this.hub.namespaces.items.get(refTo(NAMESPACES, '', IDENTITY_NAMESPACE).key);
    return namespace?.options[RELEASE_REMOVALS]?.split(',').includes(token) ?? false;
  }

  private *deliveries(): Generator<Recorded> {
    const { works, bindings, transports } = this.hub;
    for (const name of [...(transports ? works.bindings() : bindings.items.keys())])
      yield* deliveriesOf(this.hub, name);
  }
}
