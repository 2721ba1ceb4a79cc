import type { StoredCondition } from '../../../api/conditions.js';
import type { Metadata } from '../../../api/object.js';
import { API_SERVICES, CRDS, regularType, SERVICES } from '../../../api/well-known.js';
import type { KubeClient } from '../../../kube/client.js';
import type { Check, Finding, Results } from '../check.js';
import { listAll } from '../hub.js';
import { failsClosed, readWebhookConfigurations, type ClientConfig, type WebhookConfiguration } from '../webhooks.js';

const ENDPOINT_SLICES = regularType('discovery.k8s.io', 'v1', 'EndpointSlice', true);
const DEFAULT_PORT = 443;

type ServiceReference = NonNullable<ClientConfig['service']>;
type Service = { spec?: { type?: string; ports?: { port: number }[] } };
type EndpointSlice = { endpoints?: { conditions?: { ready?: boolean } }[] | null };
type ApiService = { metadata: Metadata; spec?: { service?: object }; status?: { conditions?: StoredCondition[] } };
type Crd = { metadata: Metadata; spec?: { conversion?: { webhook?: { clientConfig?: ClientConfig } } } };

/** Something on the hub that makes its API server call out. */
interface Caller {
  readonly object: string;
  readonly to: ClientConfig;
  /** What happens while nothing answers. */
  readonly effect: string;
  readonly fix: string;
}

/** Why a call to the Service cannot be answered, if it cannot. */
export function whyNoBackend(
  { namespace, name, port = DEFAULT_PORT }: ServiceReference,
  service: Service | undefined,
  slices: readonly EndpointSlice[],
): string | undefined {
  const which = `its Service ${namespace}/${name}`;
  if (service === undefined) return `${which} does not exist`;
  if (!service.spec?.ports?.some((each) => each.port === port)) return `${which} has no port ${port}`;
  const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
  return endpoints.some(({ conditions }) => conditions?.ready !== false) ? undefined : `${which} has no ready endpoint`;
}

export function callersIn({ kind, metadata: { name }, webhooks = [] }: WebhookConfiguration): Caller[] {
  return webhooks.map((webhook) => ({
    object: `${kind} ${name}, webhook ${webhook.name}`,
    to: webhook.clientConfig ?? {},
    effect: failsClosed(webhook)
      ? 'The hub refuses every request that it matches'
      : 'Requests that it matches pass unchecked, perhaps after a wait',
    fix: webhook.name.endsWith('.bindery.dev')
      ? `It is Bindery's own. Start the controller with its webhooks on, or run: kubectl delete ${kind.toLowerCase()} ${name}`
      : wrapOrStart(kind, name),
  }));
}

/** The API server probes an APIService itself. */
export function judgeApiService({ metadata: { name }, spec, status }: ApiService): Finding[] {
  const available = status?.conditions?.find(({ type }) => type === 'Available');
  if (!spec?.service || available?.status === 'True') return [];
  const why = available ? `${available.reason}: ${available.message}` : 'it has never been available';
  const cause = `It has no backend (${why}). Its API group does not answer, and the hub cannot finish deleting a Namespace.`;
  return [{ object: `APIService ${name}`, cause, fix: wrapOrStart('APIService', name) }];
}

function wrapOrStart(kind: string, name: string): string {
  return (
    'If it is meant for the members, apply its manifest through "bindery wrap", and then run: ' +
    `kubectl delete ${kind.toLowerCase()} ${name}. If it is meant for the hub, start its backend.`
  );
}

export const backends: Check = async ({ wds, its }, results) => {
  await Promise.all(
    [...new Set([wds, its])].map((client) => checkServer(client, client === wds ? '' : ' on the ITS', results)),
  );
  return "the hub's webhooks and APIServices";
};

async function checkServer(client: KubeClient, where: string, results: Results): Promise<void> {
  const [webhooks = [], conversions = [], apiServices = []] = await Promise.all([
    results.attempt(`Admission webhooks${where}`, () => readWebhookConfigurations(client)),
    results.attempt(`Conversion webhooks${where}`, () => readConversions(client)),
    results.attempt(`APIServices${where}`, () => listAll<ApiService>(client, API_SERVICES)),
  ]);
  results.add(apiServices.flatMap(judgeApiService).map((finding) => ({ ...finding, object: finding.object + where })));
  for (const caller of [...webhooks.flatMap(callersIn), ...conversions]) {
    const object = caller.object + where;
    await results.attempt(object, () => checkCaller(client, { ...caller, object }, results));
  }
}

async function checkCaller(client: KubeClient, { object, to, effect, fix }: Caller, results: Results): Promise<void> {
  const service = to.service && (await client.get<Service>(SERVICES, to.service));
  // Only the API server can tell whether such an address answers, as it may be one that no other machine can reach.
  if (to.service === undefined || service?.spec?.type === 'ExternalName') {
    const address = to.service ? `the ExternalName of Service ${to.service.name}` : URL.parse(to.url ?? '')?.origin;
    results.notes.push(`${object}: it calls ${address}, which only the API server can try.`);
    return;
  }
  const { namespace, name } = to.service;
  const labelSelector = `kubernetes.io/service-name=${name}`;
  const slices = service ? await listAll<EndpointSlice>(client, ENDPOINT_SLICES, { namespace, labelSelector }) : [];
  const why = whyNoBackend(to.service, service, slices);
  if (why !== undefined) results.add([{ object, cause: `It has no backend: ${why}. ${effect}.`, fix }]);
}

async function readConversions(client: KubeClient): Promise<Caller[]> {
  const callers: Caller[] = [];
  for await (const { metadata, spec } of client.listItems<Crd>(CRDS)) {
    const to = spec?.conversion?.webhook?.clientConfig;
    if (to === undefined) continue;
    callers.push({
      object: `CustomResourceDefinition ${metadata.name}, conversion webhook`,
      to,
      effect: 'The hub cannot read or write its objects in any version but the stored one',
      fix:
        'If it is meant for the members, apply it and all its objects together through "bindery wrap". Only then ' +
        'delete it from the hub, which deletes its plain objects. If it is meant for the hub, start its backend.',
    });
  }
  return callers;
}
