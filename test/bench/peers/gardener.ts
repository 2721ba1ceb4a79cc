import { copyFileSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ApiServer } from '../../../src/tools/sandbox/api-server.js';
import { LOOPBACK, reservePort } from '../../../src/tools/sandbox/port.js';
import { answersOk } from '../../../src/tools/sandbox/server.js';
import { Contender } from '../contender.js';

/** Gardener's resource manager, with one server as source and target. Its optional parts are off, as by default. */
export class Gardener extends Contender {
  readonly quietMs = 1000;

  constructor(
    dir: string,
    private readonly server: ApiServer,
    private readonly program: string,
  ) {
    super('Gardener', dir);
  }

  async start() {
    const { kubeconfig, certPath, keyPath } = this.server;
    const dir = mkdtempSync(join(this.dir, 'gardener-'));
    // Its webhook server starts even with no webhook, and any certificate will do.
    copyFileSync(certPath, join(dir, 'tls.crt'));
    copyFileSync(keyPath, join(dir, 'tls.key'));
    // It takes port 0 to mean its default.
    const ports = await Promise.all([reservePort(), reservePort(), reservePort()]);
    const [webhooks, healthProbes, metrics] = ports.map(({ number }) => ({ bindAddress: LOOPBACK, port: number }));
    // Its defaults are 100 a second and bursts of 130. These never hold it back on this server.
    const connection = { kubeconfig, qps: 5000, burst: 10_000 };
    const config = {
      apiVersion: 'resourcemanager.config.gardener.cloud/v1alpha1',
      kind: 'ResourceManagerConfiguration',
      sourceClientConnection: connection,
      targetClientConnection: connection,
      leaderElection: { leaderElect: false },
      // By default it logs a line for each object, which Bindery does not.
      logLevel: 'error',
      server: { webhooks: { ...webhooks, tls: { serverCertDir: dir } }, healthProbes, metrics },
      controllers: { managedResources: { syncPeriod: '1h' }, health: { syncPeriod: '1h' } },
    };
    const path = join(dir, 'config.json');
    writeFileSync(path, JSON.stringify(config));
    // Its field manager is named after its executable.
    const program = join(dir, 'gardener-resource-manager');
    symlinkSync(this.program, program);
    try {
      const child = await this.spawn(program, [`--config=${path}`], '');
      await child.waitUntil(() => answersOk(`http://${LOOPBACK}:${healthProbes!.port}/readyz`));
    } finally {
      for (const port of ports) port.release();
    }
  }
}
