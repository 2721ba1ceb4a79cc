import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ApiServer } from './api-server.js';
import { Server } from './server.js';

export class ControllerManager extends Server {
  constructor(
    program: string,
    private readonly dir: string,
    private readonly apiServer: ApiServer,
    private readonly controllers: readonly string[],
  ) {
    super(program, join(dir, 'kube-controller-manager.log'));
  }

  override async start(): Promise<void> {
    // Readiness is read from the log, so an earlier run's lines must go.
    if (this.pid === undefined) writeFileSync(this.logPath, '');
    await super.start();
  }

  protected args(): string[] {
    return [
      `--kubeconfig=${this.apiServer.kubeconfig}`,
      `--controllers=${this.controllers.join(',')}`,
      `--service-account-private-key-file=${this.apiServer.serviceAccountKeyPath}`,
      // The default is a system folder, which it would create.
      `--flex-volume-plugin-dir=${this.dir}`,
      '--secure-port=0',
      '--leader-elect=false',
      '--kube-api-qps=200',
      '--kube-api-burst=400',
    ];
  }

  // With no listener there is no health endpoint to ask.
  protected isReady(): boolean {
    return /Started controller|Caches are synced/.test(this.child?.log() ?? '');
  }
}
