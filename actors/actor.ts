import { dispatch, spawn, stop, type Ref } from 'nact';
import { messageOf } from '../src/kube/errors.js';
import type { Behaviour, Io, Outcome, Post } from '../src/runtime/behaviour.js';
import { RetryLimit } from '../src/runtime/retry-limit.js';
import { backoffMs } from '../src/util/backoff.js';
import { Journal } from './journal.js';
import type { ActorSystem } from './system.js';
import { joinQueue, leaveQueue, loopIsOverdue } from './turns.js';

const TURN_MS = 4;
// A crash after this long counts as a first one again.
const STABLE_MS = 30_000;

export interface ActorSpec<News> {
  readonly kind: string;
  readonly name: string;
  readonly noNews: () => News;
  /** Called at the start and after each crash. It rebuilds its state from the caches. */
  readonly create: (io: Io, post: Post<News>) => Behaviour<News>;
  /** For an actor whose lanes may stall: whether this news is a reason to try again, and not an echo of its status. */
  readonly isChange?: (news: News) => boolean;
}

/** What can be asked of an actor of any kind. */
export type AnyActor = Pick<Actor<unknown>, 'journal' | 'restarts' | 'inboxDepth' | 'inspect' | 'stop'> & {
  readonly spec: { readonly kind: string; readonly name: string };
};

type Message = { type: 'start' | 'news' | 'turn' } | { type: 'heard'; life: object; heard: () => void };

let spawned = 0;

/** A nact actor around a behaviour: it turns the behaviour's I/O and timers into messages, and restarts it alone. */
export class Actor<News> {
  readonly journal: Journal;
  restarts = 0;
  /** Messages that wait in the inbox. */
  inboxDepth = 0;
  private readonly ref: Ref<Message>;
  private behaviour: Behaviour<News> | undefined;
  /** Replaced at each crash, so that what an earlier life started is not heard. */
  private life: object = {};
  private requeues: RetryLimit | undefined;
  private news: News | undefined;
  private readonly timers = new Set<NodeJS.Timeout>();
  private readonly inFlight = new Set<Promise<unknown>>();
  private turn = { endsAt: 0, wanted: false, queued: false };
  private crashes = { count: 0, lastAt: 0 };
  private stopped = false;

  constructor(
    private readonly system: ActorSystem,
    readonly spec: ActorSpec<News>,
  ) {
    this.journal = new Journal(system.log, spec);
    const handle = (_state: undefined, message: Message): undefined => void this.handle(message);
    // nact rejects "/" and ":" in names, and a stopped actor's name would catch messages that were meant for it.
    this.ref = spawn(system.system, handle, `${spec.kind}-${(spawned += 1)}`, {
      onCrash: (_message, error, context) => {
        this.crashed(error);
        system.onCrash(spec.kind);
        return context.resume;
      },
    });
    this.send({ type: 'start' });
    system.resyncs.add(this.resync);
  }

  private readonly resync = (): void => {
    if (this.requeues === undefined && this.behaviour?.resync === undefined) return;
    const heard = (): void => {
      this.requeues?.renew();
      this.behaviour?.resync?.();
    };
    this.send({ type: 'heard', life: this.life, heard });
  };

  readonly post: Post<News> = (write) => {
    if (this.stopped) return;
    if (this.news === undefined) {
      this.news = this.spec.noNews();
      this.send({ type: 'news' });
    }
    write(this.news);
  };

  inspect(): ReturnType<Behaviour<News>['inspect']> {
    return this.behaviour?.inspect() ?? { phase: this.restarts > 0 ? 'restarting' : 'starting', state: {} };
  }

  /** Starts nothing more. Resolves when the I/O that it had started has ended. */
  async stop(): Promise<void> {
    this.stopped = true;
    this.system.resyncs.delete(this.resync);
    this.endLife();
    stop(this.ref);
    await Promise.allSettled(this.inFlight);
  }

  private send(message: Message): void {
    if (this.stopped) return;
    this.inboxDepth += 1;
    dispatch(this.ref, message);
  }

  private handle(message: Message): void {
    this.inboxDepth -= 1;
    const overdue = loopIsOverdue();
    this.turn.endsAt = performance.now() + TURN_MS;
    if (message.type === 'start') {
      const { maxRequeues } = this.system;
      if (this.spec.isChange && maxRequeues !== undefined) this.requeues = new RetryLimit(maxRequeues);
      this.behaviour = this.spec.create(this.ioFor(this.life), this.post);
    } else if (message.type === 'turn') {
      this.turn.queued = false;
    } else if (message.type === 'heard') {
      if (message.life !== this.life) return;
      message.heard();
    }
    // Whatever the message: with news unread, a behaviour would take a filled cache for one that it has been through.
    const { news } = this;
    this.news = undefined;
    if (news !== undefined) this.behaviour?.receive(news);
    if (news !== undefined && this.requeues && this.spec.isChange?.(news)) this.requeues.renew();
    this.turn.wanted = overdue;
    if (!overdue) {
      leaveQueue(this.wake);
      this.behaviour?.reconcile();
    }
    // It can be stopped by what it does in its own turn, such as meeting a higher epoch.
    if (this.turn.wanted && !this.stopped) joinQueue(this.wake);
  }

  private readonly wake = (): void => {
    if (this.turn.queued) return;
    this.turn.queued = true;
    this.send({ type: 'turn' });
  };

  private ioFor(life: object): Io {
    return {
      run: <T>(work: Promise<T>, heard: (outcome: Outcome<T>) => void): void => {
        const tell = (outcome: Outcome<T>): void => {
          this.inFlight.delete(work);
          this.send({ type: 'heard', life, heard: () => heard(outcome) });
        };
        this.inFlight.add(work);
        work.then(
          (value) => tell({ ok: true, value }),
          (error: unknown) => tell({ ok: false, error }),
        );
      },
      after: (delayMs, heard): void => {
        if (life === this.life) this.later(delayMs, { type: 'heard', life, heard });
      },
      soon: (heard): void => this.send({ type: 'heard', life, heard }),
      yields: (): boolean => (this.turn.wanted ||= performance.now() > this.turn.endsAt),
      note: (text): void => this.journal.note(text),
      fail: (text): void => this.journal.fail(text),
      requeues: this.requeues,
    };
  }

  private later(delayMs: number, message: Message): void {
    const timer = setTimeout(() => {
      this.timers.delete(timer);
      this.send(message);
    }, delayMs);
    this.timers.add(timer);
  }

  private crashed(error: unknown): void {
    const now = performance.now();
    this.crashes = { count: now - this.crashes.lastAt < STABLE_MS ? this.crashes.count + 1 : 1, lastAt: now };
    this.restarts += 1;
    this.journal.crash(messageOf(error), error);
    this.endLife();
    this.later(backoffMs(this.crashes.count, { baseMs: 25, maxMs: STABLE_MS / 2 }), { type: 'start' });
  }

  private endLife(): void {
    this.behaviour?.stop?.();
    this.behaviour = this.requeues = undefined;
    this.life = {};
    leaveQueue(this.wake);
    for (const timer of this.timers) clearTimeout(timer);
    this.timers.clear();
  }
}
