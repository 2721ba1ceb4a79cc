import { readFileSync } from 'node:fs';
import { pino } from 'pino';
import { Controller } from '../../cluster/controller.js';
import { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { Api, until } from '../support/api.js';
import { CRDS } from '../support/crds.js';
import { collectionOf, GROWABLE_CLASS, KINDS } from './kinds.js';
import { Mirror } from './mirror.js';
import { WIDGET_CRD } from './widget.js';

export const POLICIES = '/apis/control.kubestellar.io/v1alpha1/bindingpolicies';
export const POLICY_LABEL = 'example.com/policy';
const NAMESPACES = '/api/v1/namespaces';

// With no controller to take it off again, this plugin's finalizer would keep every claim.
const FLAGS = ['--disable-admission-plugins=StorageObjectInUseProtection'];
// The member would refuse an address that the hub allocated, and nine in ten of its ports.
const HUB_FLAGS = ['--service-cluster-ip-range=10.97.0.0/16', '--service-node-port-range=30000-60000'];

/** Histories that are played at the same time each have a lane: a namespace, and policies that select nothing else. */
export interface Lane {
  namespace: string;
  nodePort: number;
}

/** A server allocates its first 86 node ports last, so they are free for the lanes. */
export const MOST_LANES = 64;
export const policyOf = ({ namespace }: Lane, isStrict: boolean) => (isStrict ? `${namespace}-strict` : namespace);

/** A hub, a direct member, a server that stays empty, and Bindery. */
export class Rig {
  readonly lanes: Lane[] = [];
  /** What Bindery has logged as an error. */
  readonly errors: string[] = [];
  readonly policies: Mirror;
  readonly copies: Mirror;
  private controller: Controller | undefined;

  private constructor(
    private readonly sandbox: Sandbox,
    readonly hub: Api,
    readonly member: Api,
    readonly empty: Api,
  ) {
    this.policies = new Mirror(hub);
    this.copies = new Mirror(member);
  }

  static async start(lanes: number): Promise<Rig> {
    const sandbox = await Sandbox.start();
    try {
      const [hub, member, empty] = await Promise.all([
        sandbox.startApiServer('hub', [...FLAGS, ...HUB_FLAGS]),
        sandbox.startApiServer('member', FLAGS),
        sandbox.startApiServer('empty', FLAGS),
      ]);
      const rig = new Rig(sandbox, new Api(hub), new Api(member), new Api(empty));
      await Promise.all([rig.hub, rig.member, rig.empty].map(installTypes));
      await rig.startBindery(hub.kubeconfig, member.kubeconfig);
      for (let lane = 0; lane < lanes; lane += 1)
        await rig.addLane({ namespace: `lane-${lane}`, nodePort: 30000 + lane });
      await rig.policies.follow(POLICIES);
      await Promise.all(KINDS.map((kind) => rig.copies.follow(collectionOf(kind))));
      return rig;
    } catch (error) {
      await sandbox.close();
      throw error;
    }
  }

  async close() {
    this.policies.stop();
    this.copies.stop();
    await this.controller?.stop();
    for (const api of [this.hub, this.member, this.empty]) api.close();
    await this.sandbox.close();
  }

  private async startBindery(wds: string, memberKubeconfig: string) {
    const logger = pino({ level: 'error' }, { write: (line) => void this.errors.push(line.trim()) });
    this.controller = await Controller.create({ wds, logger });
    await this.controller.ensureCrds();
    await this.hub.raw('POST', NAMESPACES, JSON.stringify({ metadata: { name: 'bindery-system' } }));
    await this.hub.create(`${NAMESPACES}/bindery-system/secrets`, {
      metadata: { name: 'member-kubeconfig' },
      stringData: { kubeconfig: readFileSync(memberKubeconfig, 'utf8') },
    });
    await this.hub.create('/apis/cluster.open-cluster-management.io/v1/managedclusters', {
      apiVersion: 'cluster.open-cluster-management.io/v1',
      kind: 'ManagedCluster',
      metadata: { name: 'member', annotations: { 'bindery.dev/delivery': 'direct' } },
      spec: { hubAcceptsClient: true },
    });
    await this.controller.start();
  }

  private async addLane(lane: Lane) {
    const namespace = { metadata: { name: lane.namespace } };
    await Promise.all([this.hub, this.member, this.empty].map((api) => api.create(NAMESPACES, namespace)));
    for (const isStrict of [false, true]) {
      const name = policyOf(lane, isStrict);
      const resources = KINDS.map(({ resource }) => resource);
      await this.hub.create(POLICIES, {
        apiVersion: 'control.kubestellar.io/v1alpha1',
        kind: 'BindingPolicy',
        metadata: { name, annotations: isStrict ? { 'bindery.dev/drift': 'strict' } : {} },
        spec: {
          clusterSelectors: [{}],
          downsync: [{ resources, objectSelectors: [{ matchLabels: { [POLICY_LABEL]: name } }] }],
        },
      });
    }
    this.lanes.push(lane);
  }
}

async function installTypes(api: Api) {
  await api.create(CRDS, WIDGET_CRD);
  await api.create('/apis/storage.k8s.io/v1/storageclasses', {
    metadata: { name: GROWABLE_CLASS },
    provisioner: 'example.com/none',
    allowVolumeExpansion: true,
  });
  await until(() => api.find('/apis/example.com/v1/widgets'));
}
