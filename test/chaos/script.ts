import type { Json } from '../support/api.js';
import { COPY, type Change } from './model.js';

export interface Copy {
  revision: number;
  object: Json;
}

interface Holding {
  marked?: boolean;
  generation?: number;
  /** The work's inventory lists `x`. */
  listed?: boolean;
}

/** A history written by hand. It starts at rest: policy `a` delivers the object `x` to `tokyo`, and `b` nothing. */
export class Script {
  readonly history: Change[] = [];
  readonly first: Copy;

  constructor() {
    this.namespace('yes');
    this.put('ManagedCluster', { metadata: { name: 'tokyo' } });
    for (const name of ['a', 'b']) this.policy(name, 1);
    this.first = this.object('a');
    this.both('a', [this.first]);
    this.binding('b', []);
  }

  namespace(open: string) {
    this.put('Namespace', { metadata: { name: 'web', labels: { open } } });
  }

  policy(name: string, generation: number) {
    const clause = {
      resources: ['configmaps'],
      objectSelectors: [{ matchLabels: { app: name } }],
      namespaceSelectors: [{ matchLabels: { open: 'yes' } }],
    };
    const spec = { clusterSelectors: [{ matchLabels: {} }], downsync: [clause] };
    this.put('BindingPolicy', { metadata: { name, uid: name, generation }, spec });
  }

  object(app: string): Copy {
    const metadata = { namespace: 'web', name: 'x', labels: { app } };
    return this.put('ConfigMap', { metadata, data: { value: String(this.history.length) } });
  }

  binding(name: string, copies: Copy[], holding: Holding = {}, clusters = ['tokyo']) {
    const entry = { resource: 'configmaps', namespace: 'web', name: 'x' };
    const namespaceScope = copies.map(({ revision }) => ({ ...entry, resourceVersion: String(revision) }));
    this.put('Binding', {
      metadata: { name, uid: `binding-${name}`, annotations: annotations(name, holding) },
      spec: { workload: { namespaceScope }, destinations: clusters.map((clusterId) => ({ clusterId })) },
    });
  }

  work(policy: string, copies: Copy[], holding: Holding = {}, name = policy) {
    const labels = { 'transport.kubestellar.io/originOwnerReferenceBindingKey': policy };
    this.put('ManifestWork', {
      metadata: { namespace: 'tokyo', name, uid: `work-${name}`, labels, annotations: annotations(policy, holding) },
      spec: { workload: { manifests: copies.map(({ object }) => object) } },
    });
  }

  both(policy: string, copies: Copy[], holding: Holding = {}) {
    this.binding(policy, copies, holding);
    if (copies.length > 0) this.work(policy, copies, holding);
    else this.deleteWork(policy);
  }

  deleteWork(name: string) {
    this.history.push({ revision: this.history.length + 1, kind: 'ManifestWork', id: `tokyo/${name}` });
  }

  /** Makes `tokyo` a direct member that has `x`. */
  join() {
    this.put('ManagedCluster', { metadata: { name: 'tokyo', annotations: { 'bindery.dev/delivery': 'direct' } } });
    this.onMember(this.first);
  }

  /** Writes `x` on the member, or deletes it. */
  onMember(copy: Copy | undefined, { uid = 'one', marked = false, data = copy?.object.data } = {}) {
    const labels = { ...copy?.object.metadata.labels, 'bindery.dev/managed': 'true' };
    const metadata = { ...copy?.object.metadata, uid, labels, annotations: annotations('', { marked }) };
    const object = copy && { ...copy.object, metadata, data };
    this.history.push({ revision: this.history.length + 1, kind: COPY, id: 'tokyo/configmaps/web/x', object });
  }

  private put(kind: string, content: Json): Copy {
    const revision = this.history.length + 1;
    const object = { kind, ...content, metadata: { ...content.metadata, resourceVersion: String(revision) } };
    const { namespace, name } = object.metadata;
    this.history.push({ revision, kind, id: namespace ? `${namespace}/${name}` : name, object });
    return { revision, object };
  }
}

function annotations(policy: string, { marked, listed, generation = 1 }: Holding) {
  return {
    'bindery.dev/source': `${policy}/${generation}`,
    'bindery.dev/removing': marked ? 'mark' : undefined,
    'bindery.dev/inventory': listed ? '[["v1","ConfigMap","web","x"]]' : undefined,
  };
}
