import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from '../../src/tools/sandbox/child.js';

const MAIN = fileURLToPath(new URL(`../main${extname(import.meta.url)}`, import.meta.url));
/** What makes Node run this same `bindery`. */
export const NODE_ARGS: readonly string[] = [...process.execArgv, MAIN];
const LISTENERS = ['--health-probe-bind-address=0', '--metrics-bind-address=0', '--inspect-bind-address=127.0.0.1:0'];
const LOG_TAIL_LINES = 10;

/** A real `bindery run` process. */
export class Replica {
  readonly logPath: string;
  /** Rejects if the process ends by itself. */
  readonly failed: Promise<never>;
  private readonly child: Child;
  private killed = false;

  constructor(
    dir: string,
    readonly id: string,
    flags: readonly string[],
  ) {
    // The user's own settings could point it at a real cluster.
    const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !key.startsWith('BINDERY_')));
    const args = [...NODE_ARGS, 'run', `--replica-id=${id}`, ...LISTENERS, ...flags];
    this.logPath = join(dir, `${id}.log`);
    this.child = new Child(process.execPath, args, this.logPath, env);
    this.failed = new Promise((_, reject) => {
      void this.child.ended.then(({ how }) => this.killed || reject(this.failure(`bindery run ${how}`)));
    });
    this.failed.catch(() => undefined);
  }

  ready(): Promise<void> {
    return this.child.waitUntil(() => this.child.log().includes('"msg":"Ready"'));
  }

  /** Known once it is ready. */
  get inspectUrl(): string {
    return `http://${/"address":"([^"]+)","msg":"Serving inspection"/.exec(this.child.log())?.[1]}`;
  }

  /** With SIGKILL. */
  kill(): Promise<void> {
    this.killed = true;
    return this.child.stop();
  }

  /** The log goes with the sandbox, so an error carries its end. */
  failure(what: string): Error {
    return new Error(`${what}. The controller's log ends: ${this.child.logTail(LOG_TAIL_LINES)}`);
  }
}
