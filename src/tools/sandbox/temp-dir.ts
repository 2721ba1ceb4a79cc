import { spawn, type ChildProcessByStdio } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Writable } from 'node:stream';

// The second try covers a server that wrote one last file while it was being killed.
const REMOVE_WHEN_STDIN_CLOSES = 'read -r _ || { rm -rf -- "$1"; sleep 0.2; rm -rf -- "$1"; }';

const live = new Set<string>();
process.once('exit', () => {
  for (const path of live) rmSync(path, { recursive: true, force: true, maxRetries: 3 });
});

/** A private folder that is removed when this process ends, however it ends. */
export class TempDir {
  readonly path: string;
  private readonly watchdog: ChildProcessByStdio<Writable, null, null>;

  constructor(prefix: string, parent: string = tmpdir()) {
    this.path = mkdtempSync(join(parent, prefix));
    this.watchdog = spawn('/bin/sh', ['-c', REMOVE_WHEN_STDIN_CLOSES, 'sh', this.path], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.watchdog.unref();
    live.add(this.path);
  }

  /** Lets the folder outlive this process. */
  keep(): void {
    live.delete(this.path);
    this.watchdog.kill('SIGKILL');
  }

  async remove(): Promise<void> {
    await rm(this.path, { recursive: true, force: true, maxRetries: 3 });
    this.keep();
  }
}
