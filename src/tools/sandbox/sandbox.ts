import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { ApiServer, ControllerManager } from './api-server.js';
import { ensureBinaries, type BinaryOptions } from './binaries.js';
import { Etcd, type Snapshot } from './etcd.js';
import { reservePort, type Port } from './port.js';
import { RedisServer, type RedisSettings } from './redis.js';
import type { Server } from './server.js';
import { TempDir } from './temp-dir.js';

/** One etcd and the Kubernetes servers on it, on loopback and in a temporary folder. None outlives this process. */
export class Sandbox {
  readonly etcd: Etcd;
  private readonly servers: Server[] = [];
  private readonly ports: Port[];
  private readonly temp = new TempDir('bindery-');
  private isClosed = false;

  private constructor(
    private readonly programs: Record<'etcd' | 'kube-apiserver', string>,
    [client, peer]: [Port, Port],
    private readonly options: BinaryOptions,
  ) {
    this.ports = [client, peer];
    this.etcd = new Etcd(programs.etcd, this.makeDir('etcd'), { client: client.number, peer: peer.number });
  }

  /** Installs what is missing and starts etcd. */
  static async start(options: BinaryOptions = {}): Promise<Sandbox> {
    const programs = await ensureBinaries(['etcd', 'kube-apiserver'], options);
    const sandbox = new Sandbox(programs, [await reservePort(), await reservePort()], options);
    await sandbox.etcd.start().catch(async (error: unknown) => {
      await sandbox.close();
      throw error;
    });
    return sandbox;
  }

  /** A folder that goes with the sandbox. */
  get dir(): string {
    return this.temp.path;
  }

  /** Starts a cluster of its own, stored under `name` in the shared etcd. `flags` override the defaults. */
  async startApiServer(name: string, flags: readonly string[] = []): Promise<ApiServer> {
    const port = await reservePort();
    this.ports.push(port);
    const settings = { flags, port: port.number, etcdUrl: this.etcd.url };
    return this.add(new ApiServer(this.programs['kube-apiserver'], this.makeDir(`${name}-apiserver`), name, settings));
  }

  /** `controllers` are kube-controller-manager's names, such as `garbagecollector`, `namespace` or `deployment`. */
  async startControllerManager(apiServer: ApiServer, controllers: readonly string[]): Promise<ControllerManager> {
    const programs = await ensureBinaries(['kube-controller-manager'], this.options);
    const dir = this.makeDir(`${apiServer.name}-controller-manager`);
    return this.add(new ControllerManager(programs['kube-controller-manager'], dir, apiServer, controllers));
  }

  async startRedis(name = 'redis', settings: RedisSettings = {}): Promise<RedisServer> {
    const programs = await ensureBinaries(['redis-server'], this.options);
    const port = await reservePort();
    this.ports.push(port);
    return this.add(new RedisServer(programs['redis-server'], this.makeDir(name), port.number, settings));
  }

  /** Restores a backup as an operator would: the running servers are stopped first and started again after. */
  async restore(snapshot: Snapshot): Promise<void> {
    const running = this.servers.filter((server) => server.pid !== undefined);
    await Promise.all(running.map((server) => server.stop()));
    await this.etcd.restore(snapshot);
    for (const server of running) await server.start();
  }

  /** Stops every server, also one that is still starting, and removes the folder. Safe to call twice. */
  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([...this.servers, this.etcd].map((server) => server.stop()));
    for (const port of this.ports.splice(0)) port.release();
    await this.temp.remove();
  }

  private async add<S extends Server>(server: S): Promise<S> {
    this.servers.push(server);
    await server.start();
    return server;
  }

  private makeDir(name: string): string {
    if (this.isClosed) throw new Error(`Cannot start ${name}: the sandbox is closed.`);
    const path = join(this.dir, name);
    mkdirSync(path);
    return path;
  }
}
