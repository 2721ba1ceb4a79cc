import { isNotFound, isSameOutage, messageOf } from '../kube/errors.js';
import type { Reflector } from '../kube/reflector.js';
import type { WatchEvent } from '../kube/watch.js';
import type { Behaviour, Inspection, Io, Send } from '../runtime/behaviour.js';
import type { Cache, Cached, ListInfo } from './cache.js';
import { follow } from './follow.js';

interface Job {
  readonly steps: Iterator<void>;
  readonly done?: () => void;
}

/** Each has a key of its own, so none is merged. The reflector awaits each batch, so few are ever unread. */
export type InformerMessage<T> = { readonly key: string; readonly done?: () => void } & (
  | { readonly type: 'listed'; readonly items: readonly T[]; readonly list: ListInfo }
  | { readonly type: 'watched'; readonly events: readonly WatchEvent[]; readonly revision: string }
  | { readonly type: 'healthChanged'; readonly error: Error | undefined }
);

/** Feeds one type's lists and events into its cache, from where they are routed. */
export class Informer<T extends Cached> implements Behaviour<InformerMessage<T>> {
  private readonly reflector: Reflector<T>;
  private readonly jobs: Job[] = [];
  private announced = false;

  constructor(
    private readonly cache: Cache<T>,
    private readonly io: Io,
    send: Send<InformerMessage<T>>,
    /** Runs whenever a list or a watch finds that the type is not served. */
    private readonly onMissing: () => void,
  ) {
    let sent = 0;
    const key = (): string => String((sent += 1));
    this.reflector = follow(cache, {
      replace: (items, list) => new Promise((done) => send({ type: 'listed', key: key(), items, list, done })),
      apply: (events, revision) => new Promise((done) => send({ type: 'watched', key: key(), events, revision, done })),
      health: (error) => send({ type: 'healthChanged', key: key(), error }),
    });
  }

  receive(message: InformerMessage<T>): void {
    const { cache, jobs } = this;
    const { type, done } = message;
    if (type === 'listed') jobs.push({ steps: cache.replace(message.items, message.list), done });
    else if (type === 'watched') jobs.push({ steps: cache.apply(message.events, message.revision), done });
    else jobs.push({ steps: this.noteHealth(message.error) });
  }

  reconcile(): void {
    for (let job = this.jobs[0]; job !== undefined; job = this.jobs[0]) {
      while (!job.steps.next().done) if (this.io.yields()) return;
      this.jobs.shift();
      job.done?.();
    }
  }

  inspect(): Inspection {
    const { failure, synced, items } = this.cache;
    return { phase: failure ? 'failing' : synced ? 'watching' : 'listing', state: { objects: items.size } };
  }

  resync(): void {
    this.reflector.resync();
  }

  stop(): void {
    this.reflector.stop();
    for (const job of this.jobs) job.done?.();
  }

  private *noteHealth(error: Error | undefined): Generator<void> {
    if (error && !isSameOutage(this.cache.failure?.error.message ?? '', error.message)) this.io.fail(messageOf(error));
    if (!error && (this.cache.failure || !this.announced)) this.io.note(`Watching ${this.cache.items.size} objects`);
    this.announced ||= !error;
    if (isNotFound(error)) this.onMissing();
    this.cache.setHealth(error);
    yield;
  }
}
