import http from 'node:http';
import https from 'node:https';
import { basename, join } from 'node:path';
import { Child } from './child.js';

const PROBE_TIMEOUT_MS = 5_000;

/** A program that can be stopped and started again with the same address and data. */
export abstract class Server {
  readonly logPath: string;
  protected child: Child | undefined;

  protected constructor(
    private readonly program: string,
    protected readonly dir: string,
  ) {
    this.logPath = join(dir, `${basename(program)}.log`);
  }

  protected abstract args(): string[];
  protected abstract isReady(): boolean | Promise<boolean>;

  /** Undefined while the server is stopped. */
  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Resolves once the server is ready for use. */
  async start(): Promise<void> {
    if (!this.child?.isRunning) this.child = new Child(this.program, this.args(), this.logPath);
    await this.child.waitUntil(() => this.isReady());
  }

  async stop(): Promise<void> {
    await this.child?.stop();
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }
}

/** Whether a GET is answered with 200. A server that is not listening yet is simply not ready. */
export function answersOk(url: string, options: https.RequestOptions = {}): Promise<boolean> {
  const client = url.startsWith('https:') ? https : http;
  return new Promise((resolve) => {
    client
      .get(url, { ...options, agent: false, signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) }, (response) => {
        response.resume();
        resolve(response.statusCode === 200);
      })
      .on('error', () => resolve(false));
  });
}
