import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Io } from '../../runtime/behaviour.js';
import { Debounce } from '../../runtime/debounce.js';
import { obtain, SetMap } from '../../util/collections.js';
import { isLatest } from '../../verify/cache-freshness.js';
import { Confirmations } from '../../verify/confirmations.js';
import type { Verifier } from '../../verify/verifier.js';

/** Time for the other half of a `kubectl apply` or `delete` that names a policy and what its objects are rendered with. */
export const GRACE_MS = 1_000;

/** Something that the caches say of a render's inputs, and that live reads must confirm before the result is sent. */
export interface Check {
  /** Checks with the same topic ask the same question. */
  readonly topic: string;
  /** The `performance.now()` before which reads prove nothing. */
  readonly notBefore?: number;
  readonly read: () => Promise<boolean>;
}

/** Each topic has a queue of its own, so that one that fails delays no other. */
interface Pending {
  readonly queue: Confirmations<string, Check>;
  readonly delay: Debounce;
  /** Object keys by cluster. */
  waiting: SetMap<string, string>;
}

/** Holds deliveries back until a check has passed. One check serves every object that depends on it. */
export class RenderChecks {
  /** By topic, when the reads began that last passed. */
  private passed = new Map<string, number>();
  private pending = new Map<string, Pending>();
  private validFor = '';

  constructor(
    private readonly io: Io,
    private readonly enqueue: (key: string, cluster: string) => void,
  ) {}

  get idle(): boolean {
    return [...this.pending.values()].every(({ queue, delay }) => queue.idle && !delay.pending);
  }

  errors(): string[] {
    return [...this.pending.values()].flatMap(({ queue }) => (queue.idle ? [] : (queue.error ?? [])));
  }

  /** Voids every check that began under another value, even if it passes later. */
  setValidFor(validFor: string): void {
    if (validFor === this.validFor) return;
    this.validFor = validFor;
    for (const pending of this.pending.values()) this.wake(pending);
    this.passed = new Map();
    this.pending = new Map();
  }

  /** If false, the object is enqueued when it is time to ask again. */
  hasPassed(check: Check, key: string, cluster: string): boolean {
    const { topic, notBefore = 0 } = check;
    if ((this.passed.get(topic) ?? -Infinity) >= notBefore) return true;
    const { queue, delay, waiting } = obtain(this.pending, topic, () => this.start(topic));
    waiting.add(cluster, key);
    const early = notBefore - performance.now();
    if (early > 0) delay.schedule(Math.ceil(early));
    else queue.ask(topic, check);
    queue.reconcile();
    return false;
  }

  private start(topic: string): Pending {
    const { io, passed, pending: all } = this;
    let startedAt = -Infinity;
    const queue: Pending['queue'] = new Confirmations(io, {
      read: async (checks) => {
        startedAt = performance.now();
        return { result: await Promise.all(checks.map(({ read }) => read())), error: undefined };
      },
      onChange: () => {
        if (queue.isConfirmed(topic)) {
          passed.set(topic, startedAt);
          all.delete(topic);
        }
        if (queue.get(topic)?.state !== 'refused') this.wake(pending);
      },
    });
    const pending: Pending = { queue, delay: new Debounce(io, () => this.wake(pending)), waiting: new SetMap() };
    return pending;
  }

  private wake(pending: Pending): void {
    const { waiting } = pending;
    pending.waiting = new SetMap();
    for (const cluster of waiting.keys()) for (const key of waiting.get(cluster)) this.enqueue(key, cluster);
  }
}

/** Whether a consistent read finds the policy at this very version. */
export async function isUnchanged(verifier: Pick<Verifier, 'confirm'>, policy: CompiledPolicy): Promise<boolean> {
  const { result, error } = await verifier.confirm((facts) => isLatest(policy, facts));
  if (error !== undefined) throw new Error(error);
  return result;
}
