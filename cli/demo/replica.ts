import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from '../../src/sandbox/child.js';

const MAIN = fileURLToPath(new URL(`../main${extname(import.meta.url)}`, import.meta.url));
const LOG_TAIL_LINES = 10;

/** A real `bindery run` process. */
export class Replica {
  readonly logPath: string;
  /** Rejects when the process ends. */
  readonly failed: Promise<never>;
  private readonly child: Child;

  constructor(dir: string, name: string, flags: readonly string[]) {
    // The user's own settings could point it at a real cluster.
    const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !key.startsWith('BINDERY_')));
    const args = [MAIN, 'run', '--health-probe-bind-address=0', '--metrics-bind-address=0', ...flags];
    this.logPath = join(dir, `${name}.log`);
    this.child = new Child(process.execPath, [...process.execArgv, ...args], this.logPath, env);
    this.failed = this.child.ended.then(({ how }) => Promise.reject(this.failure(`bindery run ${how}`)));
    this.failed.catch(() => undefined);
  }

  ready(): Promise<void> {
    return this.child.waitUntil(() => this.child.log().includes('"msg":"Ready"'));
  }

  stop(): Promise<void> {
    return this.child.stop();
  }

  /** The log goes with the sandbox, so an error carries its end. */
  failure(what: string): Error {
    const tail = this.child.log().trimEnd().split('\n').slice(-LOG_TAIL_LINES).join('\n');
    return new Error(`${what}. The controller's log ends: ${tail}`);
  }
}
