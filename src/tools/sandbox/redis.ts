import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { LOOPBACK } from './port.js';
import { Server } from './server.js';

export interface RedisSettings {
  /** Lines for its configuration file, such as `requirepass secret`. */
  readonly config?: readonly string[];
  /** Runs it as a Sentinel. */
  readonly sentinel?: boolean;
}

/** A Redis that stores nothing, so that a restart empties it. */
export class RedisServer extends Server {
  readonly url: string;
  private readonly configPath = join(this.dir, 'redis.conf');

  constructor(
    program: string,
    dir: string,
    readonly port: number,
    private readonly settings: RedisSettings,
  ) {
    super(program, dir);
    this.url = `redis://${LOOPBACK}:${port}`;
    const storage = settings.sentinel ? [] : ['save ""', 'repl-diskless-sync-delay 0', 'repl-diskless-load swapdb'];
    const lines = [`bind ${LOOPBACK}`, `port ${port}`, `dir ${JSON.stringify(dir)}`, ...storage];
    writeFileSync(this.configPath, [...lines, ...(settings.config ?? []), ''].join('\n'));
  }

  protected args(): string[] {
    return [this.configPath, ...(this.settings.sentinel ? ['--sentinel'] : [])];
  }

  // It listens only once it is ready, and a bare connection needs neither a password nor TLS.
  protected async isReady(): Promise<boolean> {
    const socket = connect(this.port, LOOPBACK);
    const connected = await once(socket, 'connect').catch(() => undefined);
    socket.destroy();
    return connected !== undefined;
  }
}
