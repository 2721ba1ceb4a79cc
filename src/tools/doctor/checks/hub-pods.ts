import type { Labels } from '../../../api/object.js';
import type { LabelSelector } from '../../../api/policy.js';
import { NAMESPACES, PODS } from '../../../api/well-known.js';
import type { KubeClient } from '../../../kube/client.js';
import { listMetadata } from '../../../kube/requests.js';
import { hubNamespacesOf } from '../../../model/hosting.js';
import { clusterInfoOf, infoOf } from '../../../model/object-info.js';
import { matchDelivery, type Facts } from '../../../model/policy/compiled-policy.js';
import { compileSelectors, matchLabels } from '../../../model/policy/selector.js';
import { someOf } from '../../../util/text.js';
import type { Check, Finding, Results } from '../check.js';
import { isDirectMember, type Cluster, type Hub } from '../hub.js';
import {
  failsClosed,
  isWebhookConfiguration,
  readWebhookConfigurations,
  WEBHOOK_TYPES,
  type Webhook,
  type WebhookConfiguration,
} from '../webhooks.js';

const NAME_LABEL = 'kubernetes.io/metadata.name';
const CHART_PODS: readonly Labels[] = ['hub', 'hub-manager', 'controller', 'redis'].map((component) => ({
  'app.kubernetes.io/name': 'bindery',
  'app.kubernetes.io/component': component,
}));
/** What must be created before a Pod of the hub's runs again: group, resource and subresource. */
const STEPS = [
  ['apps', 'replicasets', ''],
  ['', 'pods', ''],
  ['', 'pods', 'binding'],
] as const;

/** A namespace in which the hub runs, with its labels and those of its Pods. */
export interface Home {
  readonly name: string;
  readonly labels: Labels;
  readonly pods: readonly Labels[];
}

/** `source` says where it was found. */
export interface Sourced {
  readonly configuration: WebhookConfiguration;
  readonly source: string;
}

/** Its match conditions are not evaluated, so one that has some may turn out to be harmless. */
export function couldStop(webhook: Webhook, home: Home): boolean {
  const isCalled = STEPS.some(([group, resource, subresource]) =>
    webhook.rules?.some(({ operations, apiGroups, resources, scope }) => {
      const coversResource = resources?.some((pattern) => {
        const [first, second = ''] = pattern.split('/');
        return [resource, '*'].includes(first ?? '') && [subresource, '*'].includes(second);
      });
      return coversResource && scope !== 'Cluster' && covers(operations, 'CREATE') && covers(apiGroups, group);
    }),
  );
  return (
    isCalled &&
    failsClosed(webhook) &&
    selects(webhook.namespaceSelector, home.labels) &&
    home.pods.some((labels) => selects(webhook.objectSelector, labels))
  );
}

const covers = (list: readonly string[] | undefined, wanted: string): boolean =>
  list?.some((each) => each === wanted || each === '*') ?? false;

const selects = (selector: LabelSelector | undefined, labels: Labels): boolean =>
  matchLabels(compileSelectors([selector ?? {}], 'selector'), labels) !== 'no';

/** One finding for each webhook, however many places it was found in. */
export function judgeWebhooks(cluster: string, homes: readonly Home[], found: readonly Sourced[]): Finding[] {
  const findings = new Map<string, Finding>();
  for (const { configuration, source } of found) {
    for (const webhook of configuration.webhooks ?? []) {
      const object = `${configuration.kind} ${configuration.metadata.name}, webhook ${webhook.name}, on ${cluster}`;
      const names = homes.filter((home) => couldStop(webhook, home)).map(({ name }) => name);
      if (names.length === 0 || findings.has(object)) continue;
      const unless = webhook.matchConditions?.length ? ', unless its matchConditions leave them out' : '';
      findings.set(object, {
        object,
        cause:
          `It must approve the hub's own Pods in namespace ${someOf(names)}${unless}. While its backend is down they ` +
          'cannot start, and the hub cannot deliver a repair.',
        fix:
          `In ${source}, set failurePolicy: Ignore, or add to its namespaceSelector ` +
          `matchExpressions: [{key: ${NAME_LABEL}, operator: NotIn, values: [${names.join(', ')}]}]`,
      });
    }
  }
  return [...findings.values()];
}

export const hubPods: Check = async (hub, results) => {
  const hosts = (await hub.clusters()).filter(({ metadata }) => hubNamespacesOf(metadata.annotations).length > 0);
  const names = hosts.map(({ metadata }) => metadata.name);
  await Promise.all(
    hosts.map((host) => results.attempt(`The webhooks of ${host.metadata.name}`, () => checkHost(hub, host, results))),
  );
  return names.length > 0 ? `the webhooks of ${someOf(names)}` : 'no member is marked as hosting a hub';
};

async function checkHost(hub: Hub, host: Cluster, results: Results): Promise<void> {
  const { name, annotations } = host.metadata;
  const namespaces = hubNamespacesOf(annotations);
  const readMember = (): Promise<{ homes: Home[]; configurations: WebhookConfiguration[] }> =>
    hub.members.visit(name, async ({ client }) => ({
      homes: await Promise.all(namespaces.map((namespace) => readHome(client, namespace))),
      configurations: await readWebhookConfigurations(client),
    }));
  if (!isDirectMember(host))
    results.notes.push(`${name} is a pull member, so webhooks that Bindery does not deliver are not seen.`);
  const [enveloped = [], works, member] = await Promise.all([
    results.attempt(`Envelopes for ${name}`, () => selectedEnvelopes(hub, host)),
    results.attempt(`The works of ${name}`, () => hub.works()),
    isDirectMember(host) ? results.attempt(`The webhooks on ${name}`, readMember) : undefined,
  ]);
  const carried = (works?.get(name) ?? []).flatMap((work) =>
    work.deletedAt === undefined ? work.webhookConfigurations : [],
  );
  const homes =
    member?.homes ?? namespaces.map((each) => ({ name: each, labels: { [NAME_LABEL]: each }, pods: CHART_PODS }));
  // The place to mend it comes first: an edit on the member would be undone.
  const found = [
    ...enveloped,
    ...carried.map((configuration) => ({ configuration, source: 'its manifest on the hub' })),
    ...(member?.configurations ?? []).map((configuration) => ({ configuration, source: `the object on ${name}` })),
  ];
  results.add(judgeWebhooks(name, homes, found));
}

async function readHome(client: KubeClient, name: string): Promise<Home> {
  const namespace = await client.get(NAMESPACES, { name }, { metadataOnly: true });
  const pods = await listMetadata(client, PODS, { namespace: name, labelSelector: 'app.kubernetes.io/name=bindery' });
  const labels = namespace?.metadata.labels ?? { [NAME_LABEL]: name };
  return { name, labels, pods: pods.length > 0 ? pods.map((pod) => pod.labels ?? {}) : CHART_PODS };
}

/** Those that a policy sends to the cluster. They may not be in a work yet, as when that policy is suspended. */
async function selectedEnvelopes(hub: Hub, host: Cluster): Promise<Sourced[]> {
  const policies = await hub.compiledPolicies();
  const cluster = clusterInfoOf(host);
  // The check of Envelopes says so if they may not be listed.
  return ((await hub.envelopes()) ?? []).flatMap(({ metadata, spec: { manifest = {} } = {} }) => {
    const type = WEBHOOK_TYPES.find(({ kind }) => kind === manifest.kind);
    if (type === undefined || !isWebhookConfiguration(manifest)) return [];
    const object = infoOf(type, { ...manifest.metadata, namespace: undefined });
    const facts: Facts = {
      catalog: hub.catalog,
      object: ({ key }) => (key === object.key ? object : 'unknown'),
      cluster: () => cluster,
    };
    const isSent = policies.some((policy) => matchDelivery(policy, object, cluster.name, facts) === 'yes');
    return isSent ? [{ configuration: manifest, source: `Envelope ${metadata.name}` }] : [];
  });
}
