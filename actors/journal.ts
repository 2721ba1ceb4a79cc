import type { Logger } from 'pino';

const KEPT = 10;

export interface JournalEntry {
  readonly time: string;
  readonly text: string;
}

/** The last few things that an actor did, and its last error. Each also goes to the log. */
export class Journal {
  readonly recent: JournalEntry[] = [];
  lastError: JournalEntry | undefined;
  private readonly about: { actor: string };

  constructor(
    private readonly log: Logger,
    { kind, name }: { kind: string; name: string },
  ) {
    this.about = { actor: `${kind}/${name}` };
  }

  note(text: string): void {
    this.keep(text);
    this.log.debug(this.about, text);
  }

  fail(text: string): void {
    this.lastError = this.keep(text);
    this.log.warn(this.about, text);
  }

  crash(text: string, error: unknown): void {
    this.lastError = this.keep(`Crashed, and will restart: ${text}`);
    this.log.error({ ...this.about, stack: error instanceof Error ? error.stack : undefined }, this.lastError.text);
  }

  private keep(text: string): JournalEntry {
    const entry = { time: new Date().toISOString(), text };
    if (this.recent.push(entry) > KEPT) this.recent.shift();
    return entry;
  }
}
