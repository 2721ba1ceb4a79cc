// Seeded random objects, clusters and policies, written alike to every hub.
import { Random } from '../../chaos/random.js';
import type { Api, Json } from '../../support/api.js';
import { CLUSTERS, POLICIES, times, type Hub } from '../hub.js';
import { collectionOf, create, define, itemOf, pathOf, TYPES, type Item, type Type } from './objects.js';

const OBJECTS = 120;
const RANDOM_POLICIES = 40;
// As "namespace/name" in byte order, these sort otherwise than they do by namespace first, or in a locale.
const NAMESPACES = ['a', 'a-b', 'a0', 'b'];
const NAMES = ['n', 'n-1', 'n1', 'n10', 'n2', 'o', 'p', 'q'];
const RBAC_NAMES = [...NAMES, 'N', 'n:1', 'n.1', 'é', '\uffee', '😀'];
const CLUSTER_NAMES = ['c-1', 'c1', 'c10', 'c2', 'd', 'e'];
const LABELS = { tier: ['web', 'db', ''], 'example.com/zone': ['east', 'west'], team: ['red', 'blue', 'green'] };
const KEYS = Object.keys(LABELS) as (keyof typeof LABELS)[];
const { configMap, secret, account, service, deployment, role, clusterRole, priorityClass, widget, gadget } = TYPES;
const FIRST_TYPES = [configMap, secret, account, service, deployment, role, clusterRole, priorityClass, widget];
const FIXED = { matchLabels: { fixed: 'true' } };

/** The policies that start sound, and what their one clause becomes. KubeStellar's CRD refuses a bare `{}`. */
export const FAULTY = {
  'turns-empty': { resources: [] },
  'turns-invalid': { objectSelectors: [{ matchExpressions: [{ key: 'fixed', operator: 'In' }] }] },
  'turns-misspelt': { resources: ['configmap'], objectSelectors: [FIXED] },
};
const SOUND = { resources: ['configmaps'], objectSelectors: [FIXED] };

/** Policies that meet each deliberate difference whatever the seed. */
const FIXED_CLAUSES: Record<string, Json[]> = {
  everything: [{ resources: ['*'] }],
  'no-clause': [],
  named: [{ resources: ['serviceaccounts', 'replicasets'], objectNames: ['default', 'owned'] }, { apiGroup: 'apps' }],
  'owned-alone': [{ resources: ['replicasets'] }],
  'by-namespace': [{ resources: ['configmaps'], namespaceSelectors: [FIXED] }],
  ...Object.fromEntries(Object.keys(FAULTY).map((name) => [name, [SOUND]])),
};

/** Tasks start in order, so choices made before a task's first wait are repeatable. */
const each = <T>(items: T[], task: (item: T) => Promise<unknown>) =>
  times(items.length, (index) => task(items[index]!));

export class World {
  private readonly random: Random;
  private readonly paths = new Set<string>();
  private readonly policies = new Set<string>();
  private types = FIRST_TYPES;
  private policiesMade = 0;

  constructor(
    seed: number,
    private readonly hubs: Hub[],
  ) {
    this.random = new Random(seed, 'interop');
  }

  async fill() {
    // The server's own hundred or so would be most of what is compared, and make every round slow.
    for (const resource of ['clusterroles', 'clusterrolebindings', 'roles', 'rolebindings']) {
      const collection = collectionOf({ ...role, resource }, resource.startsWith('cluster') ? '' : 'kube-system');
      await this.everywhere((api) => api.delete(`${collection}?fieldSelector=metadata.name!=view`));
    }
    await this.everywhere((api) => define(api, widget));
    await this.everywhere((api) => define(api, TYPES.gizmo, {}, ['v1']));
    for (const name of NAMESPACES) await this.add({ type: TYPES.namespace, name }, { labels: this.labels() });
    for (const name of CLUSTER_NAMES) {
      const labels = this.labels();
      await Promise.all(this.hubs.map((hub) => hub.addCluster(name, labels)));
    }
    await this.addFixedObjects();
    await this.addObjects(OBJECTS);
    for (const [name, downsync] of Object.entries(FIXED_CLAUSES)) {
      await this.addPolicy(name, { clusterSelectors: [{}], downsync });
    }
    await this.addPolicies(RANDOM_POLICIES);
  }

  /** Edits, relabels, deletes and adds objects, and adds a type. */
  async changeObjects() {
    const chosen = this.random.shuffled([...this.paths]).slice(0, OBJECTS / 2);
    await each(chosen, (path) => {
      const change = this.random.pick(['edit', 'relabel', 'relabel', 'delete']);
      if (change === 'edit') return this.patch(path, { metadata: { annotations: { edited: 'true' } } });
      if (change === 'relabel') return this.relabel(path);
      this.paths.delete(path);
      return this.everywhere((api) => api.delete(path));
    });
    await this.everywhere((api) => api.delete(pathOf(itemOf(secret, 'fixed', 'lingers'))));
    await this.everywhere((api) => define(api, gadget));
    this.types = [...FIRST_TYPES, gadget];
    await this.addObjects(OBJECTS / 4);
  }

  async relabelNamespaces() {
    await each(NAMESPACES, (name) => this.relabel(pathOf({ type: TYPES.namespace, name })));
    await this.patch(pathOf({ type: TYPES.namespace, name: 'fixed' }), { metadata: { labels: { fixed: null } } });
  }

  /** Rewrites, deletes and adds policies, and relabels, deletes and adds clusters. */
  async changePolicies() {
    const chosen = this.random.shuffled([...this.policies]);
    await each(chosen.slice(0, 10), (name) => this.patch(`${POLICIES}/${name}`, { spec: this.policySpec() }));
    for (const name of chosen.slice(10, 13)) {
      await this.everywhere((api) => api.delete(`${POLICIES}/${name}`));
      this.policies.delete(name);
    }
    await this.addPolicies(5);
    for (const [name, clause] of Object.entries(FAULTY)) {
      await this.patch(`${POLICIES}/${name}`, { spec: { downsync: [clause] } });
    }
    const [gone, ...staying] = this.random.shuffled(CLUSTER_NAMES);
    await this.everywhere((api) => api.delete(`${CLUSTERS}/${gone}`));
    for (const name of staying.slice(0, 3)) await this.relabel(`${CLUSTERS}/${name}`);
    const labels = this.labels();
    await Promise.all(this.hubs.map((hub) => hub.addCluster('late', labels)));
  }

  /** Last, because KubeStellar can no longer write a Binding that selects it. */
  addObjectOfTwoVersions() {
    return this.add(itemOf(TYPES.gizmo, 'a', 'n'), { labels: this.labels() });
  }

  private async addFixedObjects() {
    const labels = FIXED.matchLabels;
    await this.add({ type: TYPES.namespace, name: 'fixed' }, { labels });
    await this.add({ type: TYPES.namespace, name: 'bindery-system' });
    await this.add(itemOf(configMap, 'bindery-system', 'settings'));
    await this.add(itemOf(configMap, 'fixed', 'kept'), { labels });
    await this.add(itemOf(configMap, 'fixed', 'kube-root-ca.crt'));
    await this.add(itemOf(account, 'fixed', 'default'));
    await this.add(itemOf(secret, 'fixed', 'lingers'), { finalizers: ['example.com/hold'] });
    await this.everywhere(async (api) => {
      const { apiVersion, kind, metadata } = await create(api, itemOf(deployment, 'fixed', 'owner'));
      const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }];
      for (const name of ['owned', 'owned-too']) {
        await create(api, itemOf(TYPES.replicaSet, 'fixed', name), { ownerReferences });
      }
    });
  }

  private async addObjects(count: number) {
    const fresh: [Item, Json][] = [];
    while (fresh.length < count) {
      const type = this.random.pick(this.types);
      const name = this.random.pick(type.group === role.group ? RBAC_NAMES : NAMES);
      const item = itemOf(type, this.random.pick(NAMESPACES), name);
      if (this.paths.has(pathOf(item))) continue;
      this.paths.add(pathOf(item));
      fresh.push([item, { labels: this.labels() }]);
    }
    await each(fresh, ([item, metadata]) => this.add(item, metadata));
  }

  private async addPolicies(count: number) {
    for (let made = 0; made < count; made++) {
      const name = `random-${this.policiesMade++}`;
      this.policies.add(name);
      await this.addPolicy(name, this.policySpec());
    }
  }

  private addPolicy(name: string, spec: Json) {
    const policy = { apiVersion: 'control.kubestellar.io/v1alpha1', kind: 'BindingPolicy', metadata: { name }, spec };
    return this.everywhere((api) => api.create(POLICIES, policy));
  }

  private policySpec() {
    return {
      clusterSelectors: this.oneIn(10) ? [] : this.several(2, () => this.selector()),
      downsync: this.several(3, () => ({ ...this.tests(), ...this.modulation() })),
    };
  }

  /** Never faulty: the fixed policies cover that. */
  private tests(): Json {
    const apiGroup = this.oneIn(3) ? this.random.pick(this.types).group : undefined;
    const ofGroup = [...this.types, TYPES.namespace].filter(({ group }: Type) => group === (apiGroup ?? group));
    const listOf = (choices: string[], most: number) =>
      this.several(most, () => (this.oneIn(12) ? '*' : this.random.pick(choices)));
    const resources = ofGroup.map(({ resource }) => resource);
    const tests = {
      apiGroup,
      resources: this.oneIn(2) ? listOf(resources, 3) : undefined,
      namespaces: this.oneIn(3) ? listOf([...NAMESPACES, 'absent', ''], 2) : undefined,
      namespaceSelectors: this.oneIn(4) ? this.several(2, () => this.selector()) : undefined,
      objectSelectors: this.oneIn(3) ? undefined : this.several(2, () => this.selector()),
      objectNames: this.oneIn(4) ? listOf(NAMES, 4) : undefined,
    };
    return Object.values(tests).some((test) => test !== undefined) ? tests : this.tests();
  }

  private modulation() {
    const flag = () => this.random.pick([true, false, undefined, undefined]);
    return {
      createOnly: flag(),
      wantSingletonReportedState: flag(),
      wantMultiWECReportedState: flag(),
      statusCollectors: this.oneIn(3) ? this.several(3, () => this.random.pick(['z', 'y-1', 'y1'])) : undefined,
    };
  }

  private selector() {
    if (this.oneIn(10)) return {};
    const key = this.random.pick(KEYS);
    const byLabel = { matchLabels: { [key]: this.random.pick(LABELS[key]) } };
    const byExpression = { matchExpressions: this.several(2, () => this.expression()) };
    return this.random.pick([byLabel, byLabel, byExpression, byExpression, { ...byLabel, ...byExpression }]);
  }

  private expression() {
    const key = this.random.pick(KEYS);
    const operator = this.random.pick(['In', 'NotIn', 'Exists', 'DoesNotExist']);
    const values = operator.endsWith('In') ? this.several(2, () => this.random.pick(LABELS[key])) : undefined;
    return { key, operator, values };
  }

  private labels(absent?: null) {
    return Object.fromEntries(KEYS.map((key) => [key, this.oneIn(3) ? absent : this.random.pick(LABELS[key])]));
  }

  private relabel(path: string) {
    return this.patch(path, { metadata: { labels: this.labels(null) } });
  }

  private add(item: Item, metadata?: Json) {
    return this.everywhere((api) => create(api, item, metadata));
  }

  private patch(path: string, patch: Json) {
    return this.everywhere((api) => api.patch(path, patch));
  }

  private async everywhere(write: (api: Api) => Promise<unknown>) {
    await Promise.all(this.hubs.map(({ api }) => write(api)));
  }

  private oneIn(count: number) {
    return this.random.below(count) === 0;
  }

  private several<T>(most: number, make: () => T): T[] {
    return Array.from({ length: 1 + this.random.below(most) }, make);
  }
}
