import assert from 'node:assert/strict';
import { join } from 'node:path';
import type { ApiServer } from '../../src/tools/sandbox/api-server.js';
import { Child } from '../../src/tools/sandbox/child.js';
import { packagePath } from '../../src/util/package-root.js';
import type { Json } from '../support/api.js';

let starts = 0;

/** A controller that is measured: Bindery, a peer or a floor. */
export abstract class Contender {
  processes: Child[] = [];
  /** Longer than it ever pauses with work in hand. */
  abstract readonly quietMs: number;
  /** Whether it writes works as well as Bindings. */
  delivers = true;

  constructor(
    readonly name: string,
    protected readonly dir: string,
  ) {}

  /** Resolves once it is running, which may be before it has caught up. */
  abstract start(): Promise<void>;

  async stop() {
    await Promise.all(this.processes.splice(0).map((child) => child.stop()));
  }

  /** Runs `use` between a start and a stop. */
  async running<T>(use: () => Promise<T>): Promise<T> {
    try {
      await this.start();
      return await use();
    } finally {
      await this.stop();
    }
  }

  /** Nothing else of the caller's environment may change what is measured, or where a peer connects. */
  protected async spawn(program: string, args: string[], readyText: string, env: NodeJS.ProcessEnv = {}) {
    const log = join(this.dir, `${this.name}-${++starts}.log`);
    const child = new Child(program, args, log, { PATH: process.env.PATH, ...env });
    this.processes.push(child);
    await child.waitUntil(() => child.log().includes(readyText));
    return child;
  }
}

/** One `bindery run` process from dist. */
export class Bindery extends Contender {
  /** A folder for CPU profiles, if they are wanted. */
  static profiles: string | undefined;
  readonly quietMs = 1000;

  constructor(
    dir: string,
    private readonly server: ApiServer,
    public flags: string[] = [],
    private readonly checkout = packagePath(),
  ) {
    super('Bindery', dir);
  }

  async start() {
    const listeners = ['health-probe', 'metrics', 'inspect'].map((name) => `--${name}-bind-address=127.0.0.1:0`);
    const args = ['run', `--wds-kubeconfig=${this.server.kubeconfig}`, ...listeners, ...this.flags];
    const profiling = Bindery.profiles
      ? ['--cpu-prof', '--cpu-prof-interval=2000', `--cpu-prof-dir=${Bindery.profiles}`]
      : [];
    await this.spawn(
      process.execPath,
      [...profiling, join(this.checkout, 'dist/cli/main.js'), ...args],
      '"msg":"Ready"',
    );
  }

  override async stop() {
    // A profile is written at a clean exit.
    for (const child of Bindery.profiles ? this.processes : []) {
      child.signal('SIGTERM');
      await child.ended;
    }
    await super.stop();
  }

  async inspect(route: string): Promise<Json> {
    return (await this.get('inspection', `/api/v1/${route}`)).json();
  }

  /** One that has no labels. */
  async metric(name: string): Promise<number> {
    const value = new RegExp(`^${name} (.+)$`, 'm').exec(await (await this.get('/metrics', '/metrics')).text())?.[1];
    assert.ok(value, `There is no metric ${name}.`);
    return Number(value);
  }

  private get(listener: string, path: string) {
    const address = new RegExp(`"address":"([^"]+)","msg":"Serving ${listener}"`).exec(this.processes[0]!.log())?.[1];
    assert.ok(address, `The log does not say where ${listener} is served.`);
    return fetch(`http://${address}${path}`);
  }
}
