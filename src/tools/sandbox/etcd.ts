import { cp, mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { LOOPBACK } from './port.js';
import { answersOk, Server } from './server.js';

export interface Snapshot {
  readonly path: string;
}

export class Etcd extends Server {
  readonly url: string;
  private readonly peerUrl: string;
  private readonly dataDir = join(this.dir, 'data');

  constructor(program: string, dir: string, ports: { client: number; peer: number }) {
    super(program, dir);
    this.url = `http://${LOOPBACK}:${ports.client}`;
    this.peerUrl = `http://${LOOPBACK}:${ports.peer}`;
  }

  /** Copies the data while etcd is frozen. That needs no etcdctl, and clients keep their connections. */
  async snapshot(): Promise<Snapshot> {
    const path = await mkdtemp(join(this.dir, 'snapshot-'));
    this.child?.signal('SIGSTOP');
    try {
      await cp(join(this.dataDir, 'member'), join(path, 'member'), { recursive: true });
    } finally {
      this.child?.signal('SIGCONT');
    }
    return { path };
  }

  /** Takes data and revisions back. Running API servers keep their newer caches; `Sandbox.restore` restarts them. */
  async restore(snapshot: Snapshot): Promise<void> {
    await this.stop();
    await rm(this.dataDir, { recursive: true });
    await cp(snapshot.path, this.dataDir, { recursive: true });
    await this.start();
  }

  protected args(): string[] {
    return [
      '--name=sandbox',
      `--data-dir=${this.dataDir}`,
      `--listen-client-urls=${this.url}`,
      `--advertise-client-urls=${this.url}`,
      `--listen-peer-urls=${this.peerUrl}`,
      `--initial-advertise-peer-urls=${this.peerUrl}`,
      `--initial-cluster=sandbox=${this.peerUrl}`,
      // The data dies with the sandbox, so it need not survive a power cut.
      '--unsafe-no-fsync',
    ];
  }

  protected isReady(): Promise<boolean> {
    return answersOk(`${this.url}/health`);
  }
}
