import { readFileSync } from 'node:fs';
import { eventually } from '../../support/api.js';
import { Contender } from '../contender.js';
import type { Hub } from '../hub.js';
import type { Options } from '../scenario.js';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const KUBEFLEX = 'tenancy.kflex.kubestellar.org';
const PLANES = `/apis/${KUBEFLEX}/v1alpha1/controlplanes`;
const ANY_PORT = '127.0.0.1:0';
const LISTENERS = ['metrics', 'pprof', 'health-probe'].map((name) => `--${name}-bind-address=${ANY_PORT}`);
// Its defaults are 5 a second and bursts of 10. These never hold it back on this server.
const unlimited = (space: string) => [`--${space}-qps=5000`, `--${space}-burst=10000`];

/** KubeStellar's controller-manager, its transport controller, or both, with the hub as WDS and ITS. */
export class KubeStellar extends Contender {
  // It waits 2 s before it writes a Binding.
  readonly quietMs = 3000;

  constructor(
    private readonly hub: Hub,
    private readonly programs: { manager?: string; transport?: string },
  ) {
    super('KubeStellar', hub.dir);
    this.delivers = programs.transport !== undefined;
  }

  /** Undefined unless both executables were given. */
  static of(hub: Hub, { kubestellarManager: manager, kubestellarTransport: transport }: Options) {
    return manager && transport ? new KubeStellar(hub, { manager, transport }) : undefined;
  }

  /** The manager replaces the CRDs of its group with its own. The transport controller creates no mailbox. */
  async start() {
    const { manager, transport } = this.programs;
    const { kubeconfig } = this.hub.server;
    const common = ['--wds-name=wds1', ...LISTENERS, ...unlimited('wds')];
    if (manager) {
      await this.describeSpaces();
      const args = [...common, ...unlimited('its'), '--its-name=its1', '--controllers=binding'];
      await this.spawn(manager, args, 'Started workers', { KUBECONFIG: kubeconfig });
    }
    if (transport) {
      const spaces = [`--wds-kubeconfig=${kubeconfig}`, `--transport-kubeconfig=${kubeconfig}`];
      await this.spawn(transport, [...common, ...unlimited('transport'), ...spaces], 'started workers');
    }
  }

  /** The manager takes no kubeconfig for its spaces: it looks for KubeFlex's ControlPlanes, and their Secrets. */
  private async describeSpaces() {
    const { api, server } = this.hub;
    if (await api.find(`${PLANES}/wds1`)) return;
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await api.create(CRDS, {
      metadata: { name: `controlplanes.${KUBEFLEX}` },
      spec: {
        group: KUBEFLEX,
        scope: 'Cluster',
        names: { kind: 'ControlPlane', plural: 'controlplanes' },
        versions: [{ name: 'v1alpha1', served: true, storage: true, schema }],
      },
    });
    const secretRef = { namespace: 'kube-system', name: 'spaces', key: 'kubeconfig' };
    await api.create(`/api/v1/namespaces/${secretRef.namespace}/secrets`, {
      metadata: { name: secretRef.name },
      stringData: { [secretRef.key]: readFileSync(server.kubeconfig, 'utf8') },
    });
    for (const name of ['its1', 'wds1']) {
      const plane = { apiVersion: `${KUBEFLEX}/v1alpha1`, kind: 'ControlPlane', metadata: { name } };
      await eventually(() => api.create(PLANES, { ...plane, status: { secretRef } }));
    }
  }
}
