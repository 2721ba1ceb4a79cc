import type { ApiServer } from '../../../src/tools/sandbox/api-server.js';
import { reservePort } from '../../../src/tools/sandbox/port.js';
import { Contender } from '../contender.js';
import { CLUSTER, type Hub, type Reachable } from '../hub.js';
import { define } from '../interop/objects.js';

const APPLIED_WORKS = {
  group: 'work.open-cluster-management.io',
  version: 'v1',
  resource: 'appliedmanifestworks',
  kind: 'AppliedManifestWork',
  namespaced: false,
};
// Its defaults are 50 a second and bursts of 100.
const UNLIMITED = ['kube-api', 'hub-kube-api'].flatMap((client) => [`--${client}-qps=5000`, `--${client}-burst=10000`]);

/** OCM's work agent, which pulls the works of the hub's one cluster onto `member`. */
export class WorkAgent extends Contender {
  readonly quietMs = 1000;

  private constructor(
    private readonly program: string,
    private readonly hub: Hub,
    private readonly member: ApiServer,
  ) {
    super('OCM', hub.dir);
  }

  /** Gives the member the type in which the agent keeps its inventory. */
  static async install(program: string, hub: Hub, member: Reachable) {
    await define(member.api, APPLIED_WORKS);
    return new WorkAgent(program, hub, member.server);
  }

  async start() {
    // It cannot run without a listener, and refuses port 0.
    const port = await reservePort();
    const args = [
      'agent',
      `--spoke-cluster-name=${CLUSTER}`,
      `--workload-source-config=${this.hub.server.kubeconfig}`,
      `--kubeconfig=${this.member.kubeconfig}`,
      '--namespace=default',
      `--listen=127.0.0.1:${port.number}`,
      '--disable-leader-election',
      ...UNLIMITED,
    ];
    try {
      await this.spawn(this.program, args, 'Serving securely', { TMPDIR: this.dir });
    } finally {
      port.release();
    }
  }
}
