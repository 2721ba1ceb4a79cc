// A namespace of objects on the hub, and the policies that select them.
import assert from 'node:assert/strict';
import { eventually, until, type Api, type Json } from '../../support/api.js';
import { BINDINGS, POLICIES, WORKS } from '../hub.js';
import { create, itemOf, pathOf, TYPES, type Item } from './objects.js';

const BINDING_LABEL = 'transport.kubestellar.io/originOwnerReferenceBindingKey';
const COMMON = [TYPES.secret, TYPES.account, TYPES.service, TYPES.deployment, TYPES.clusterRole];
const FILLER = 'x'.repeat(2000);

export class Application {
  readonly namespace: Item;
  readonly claim: Item;
  /** Selected as `createOnly`. */
  readonly once: Item;
  /** Too large for one of Bindery's works together. */
  readonly configMaps: Item[];
  readonly items: Item[];

  private constructor(
    private readonly api: Api,
    readonly name: string,
  ) {
    this.namespace = { type: TYPES.namespace, name };
    this.claim = itemOf(TYPES.claim, name, 'data');
    this.once = itemOf(TYPES.configMap, name, 'once');
    this.configMaps = Array.from({ length: 20 }, (_, index) => itemOf(TYPES.configMap, name, `settings-${index}`));
    const common = [...COMMON, TYPES.job].map((type) => itemOf(type, name, name));
    this.items = [this.namespace, this.claim, this.once, ...common, ...this.configMaps];
  }

  /** Makes the objects, and a policy of the same name. */
  static async create(api: Api, name: string) {
    const application = new Application(api, name);
    for (const item of application.items) {
      const body = item.type === TYPES.configMap ? { data: { value: 'first', filler: FILLER } } : undefined;
      await create(api, item, { labels: { policy: name } }, body);
    }
    await application.addPolicy(name);
    return application;
  }

  /** It selects what has the label `policy: <name>`. The agent cannot update a Job, so that is `createOnly` too. */
  addPolicy(name: string) {
    const objectSelectors = [{ matchLabels: { policy: name } }];
    const downsync = [
      { objectSelectors },
      { objectSelectors, objectNames: [this.once.name], createOnly: true },
      { objectSelectors, resources: [TYPES.job.resource], createOnly: true },
    ];
    return this.api.create(POLICIES, {
      apiVersion: 'control.kubestellar.io/v1alpha1',
      kind: 'BindingPolicy',
      metadata: { name },
      spec: { clusterSelectors: [{}], downsync },
    });
  }

  /** Waits until the policy, its Binding and its works are gone. */
  async deletePolicy(name = this.name) {
    await this.api.delete(`${POLICIES}/${name}`);
    await until(async () => !(await this.api.find(`${POLICIES}/${name}`)));
    assert.equal(await this.api.find(`${BINDINGS}/${name}`), undefined);
    await until(async () => (await this.works(name)).length === 0);
  }

  edit(item: Item, value: string) {
    return this.api.patch(pathOf(item), { data: { value } });
  }

  /** Null deselects it. */
  giveTo(policy: string | null, item: Item) {
    return this.api.patch(pathOf(item), { metadata: { labels: { policy } } });
  }

  works(policy = this.name) {
    return this.api.list(`${WORKS}?labelSelector=${BINDING_LABEL}=${policy}`);
  }

  /** Each copy of the object in the policy's works. */
  async copiesOf({ type, name }: Item, policy = this.name): Promise<{ work: Json; manifest: Json }[]> {
    return (await this.works(policy)).flatMap((work) =>
      work.spec.workload.manifests
        .filter(({ kind, metadata }: Json) => kind === type.kind && metadata.name === name)
        .map((manifest: Json) => ({ work, manifest })),
    );
  }

  /** Waits until a condition of the policy has this reason. */
  shows(type: string, reason: string, policy = this.name) {
    return eventually(async () => {
      const { metadata, status } = await this.api.get(`${POLICIES}/${policy}`);
      const condition = status?.conditions?.find((each: Json) => each.type === type);
      assert.equal(condition?.reason, reason, `${type} of ${policy} is not ${reason}: ${JSON.stringify(status)}`);
      assert.equal(status.observedGeneration, metadata.generation);
    });
  }
}
