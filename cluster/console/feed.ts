import type { Api, Failure } from './api.js';

/** Follows one route, with one request in flight. It pauses while the tab is hidden. */
export class Feed<T> {
  /** The last answer. It outlives a failure, unless the thing is gone. */
  data: T | undefined;
  failure: Failure | undefined;
  answeredAt: Date | undefined;
  private path: string | undefined;
  private etag: string | undefined;
  private timer: number | undefined;
  private round = 0;

  constructor(
    private readonly api: Api,
    private readonly onChange: () => void,
    private readonly pace: { everyMs: number; timeoutMs?: number },
  ) {
    document.addEventListener('visibilitychange', () => this.refresh());
  }

  /** Drops the last answer and polls another route. With no path, it stops. */
  follow(path?: string): void {
    this.data = this.failure = undefined;
    this.turnTo(path);
  }

  /** Polls another page of the same data. The last answer stays on show until the new one comes. */
  turnTo(path: string | undefined): void {
    this.path = path;
    this.etag = undefined;
    this.refresh();
  }

  refresh(): void {
    clearTimeout(this.timer);
    this.round += 1;
    if (this.path !== undefined && !document.hidden) void this.poll(this.path, this.round);
  }

  private async poll(path: string, round: number): Promise<void> {
    const answer = await this.api.get<T>(path, this.etag, this.pace.timeoutMs);
    if (round !== this.round) return;
    this.timer = setTimeout(() => this.refresh(), this.pace.everyMs);
    if (answer !== 'unchanged' && 'failure' in answer) {
      this.failure = answer.failure;
      this.etag = undefined;
      if (answer.failure.status === 404) this.data = undefined;
    } else {
      this.answeredAt = new Date();
      if (answer === 'unchanged') return;
      this.failure = undefined;
      this.data = answer.data;
      this.etag = answer.etag;
    }
    this.onChange();
  }
}
