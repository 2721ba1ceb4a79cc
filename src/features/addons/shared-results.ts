interface Entry<T> {
  readonly result: Promise<T>;
  readonly controller: AbortController;
  waiting: number;
  done: boolean;
}

/** Does a piece of work once for all who ask. Keeps the results that were asked for last, and no failure. */
export class SharedResults<T> {
  private readonly entries = new Map<string, Entry<T>>();

  constructor(private readonly most: number) {}

  /** The work is aborted only when everybody who waits for it has given up. */
  async get(key: string, work: (signal: AbortSignal) => Promise<T>, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    const controller = new AbortController();
    const entry = this.entries.get(key) ?? { result: work(controller.signal), controller, waiting: 0, done: false };
    this.entries.delete(key);
    this.entries.set(key, entry);
    const [oldest] = this.entries.keys();
    if (oldest !== undefined && this.entries.size > this.most) this.entries.delete(oldest);
    entry.waiting += 1;
    try {
      const result = await unlessAborted(entry.result, signal);
      entry.done = true;
      return result;
    } finally {
      if ((entry.waiting -= 1) === 0 && !entry.done) {
        entry.controller.abort();
        if (this.entries.get(key) === entry) this.entries.delete(key);
      }
    }
  }
}

/** Rejects as soon as `signal` aborts, even if the work is still in a queue. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason as Error);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal?.removeEventListener('abort', abort));
  });
}
