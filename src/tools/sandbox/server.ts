import { Child } from './child.js';

/** A program that can be stopped and started again with the same address and data. */
export abstract class Server {
  protected child: Child | undefined;

  protected constructor(
    private readonly program: string,
    readonly logPath: string,
  ) {}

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
