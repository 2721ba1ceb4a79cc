import { appendFileSync } from 'node:fs';
import type { Logger } from 'pino';
import { messageOf } from '../../kube/errors.js';

export interface AuditEntry {
  /** `transfer` and `orphan` end a policy's delivery, but the object stays on the cluster. `rollout` is a step of one. */
  readonly action: 'add' | 'remove' | 'transfer' | 'orphan' | 'rollout';
  readonly cause: string;
  readonly group: string;
  readonly resource: string;
  readonly namespace: string;
  readonly name: string;
  readonly cluster?: string | undefined;
  readonly policy?: string;
  readonly generation?: number;
  /** `bindery approve` let it go. */
  readonly approved?: true;
  readonly managedResource?: string;
  readonly addon?: string;
  readonly revision?: string;
  readonly stage?: string | undefined;
  readonly message?: string;
}

const STDOUT = '-';

/** Appends one JSON line for each entry. The file is opened for each batch, so that it can be rotated by renaming. */
export class AuditLog {
  private lines: string[] = [];
  private failing = false;

  /** Throws if the file cannot be written. */
  constructor(
    private readonly path: string,
    private readonly replica: string,
    private readonly log: Logger,
  ) {
    try {
      this.append('');
    } catch (error) {
      const fix = 'Set --audit-log to a file in a folder that can be written, or to "-" for stdout.';
      throw new Error(`Cannot open the audit log: ${messageOf(error)}. ${fix}`, { cause: error });
    }
  }

  write(entry: AuditEntry): void {
    const line = JSON.stringify({ time: new Date().toISOString(), ...entry, replica: this.replica });
    if (this.lines.push(`${line}\n`) === 1) queueMicrotask(() => this.flush());
  }

  private flush(): void {
    const text = this.lines.join('');
    this.lines = [];
    try {
      this.append(text);
      this.failing = false;
    } catch (error) {
      if (!this.failing) this.log.error(`Cannot write the audit log, so its lines go here: ${messageOf(error)}`);
      this.failing = true;
      for (const line of text.trimEnd().split('\n')) this.log.warn({ audit: JSON.parse(line) as unknown }, 'Audit');
    }
  }

  private append(text: string): void {
    if (this.path === STDOUT) return void process.stdout.write(text);
    appendFileSync(this.path, Buffer.from(text), { mode: 0o600 });
  }
}
