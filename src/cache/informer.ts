import { isNotFound, messageOf } from '../kube/errors.js';
import { isSameOutage } from '../kube/outage.js';
import type { Reflector } from '../kube/reflector.js';
import type { Behaviour, Io, Post } from '../runtime/behaviour.js';
import type { Cache, Cached } from './cache.js';
import { follow } from './follow.js';

interface Job {
  readonly steps: Iterator<void>;
  readonly done?: () => void;
}

/** The reflector waits for each job, so there is at most one batch in here. */
export interface InformerNews {
  jobs: Job[];
}

/** Feeds one type's lists and events into its cache, from where they are routed. */
export class Informer<T extends Cached> implements Behaviour<InformerNews> {
  private readonly reflector: Reflector<T>;
  private readonly jobs: Job[] = [];
  private announced = false;

  constructor(
    private readonly cache: Cache<T>,
    private readonly io: Io,
    post: Post<InformerNews>,
    /** Runs whenever a list or a watch finds that the type is not served. */
    private readonly onMissing: () => void,
  ) {
    this.reflector = follow(
      cache,
      (steps) => new Promise((done) => post((news) => news.jobs.push({ steps, done }))),
      (error) => post((news) => news.jobs.push({ steps: this.noteHealth(error) })),
    );
  }

  receive({ jobs }: InformerNews): void {
    this.jobs.push(...jobs);
  }

  reconcile(): void {
    for (let job = this.jobs[0]; job !== undefined; job = this.jobs[0]) {
      while (!job.steps.next().done) if (this.io.yields()) return;
      this.jobs.shift();
      job.done?.();
    }
  }

  inspect(): ReturnType<Behaviour<InformerNews>['inspect']> {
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
