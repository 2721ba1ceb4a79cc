import type { StoredCondition } from '../../api/conditions.js';
import { ENVELOPES, type Envelope } from '../../api/envelope.js';
import { KIND_PROFILES, type KindProfile } from '../../api/kind-profile.js';
import { DELIVERY } from '../../api/marks.js';
import type { KubeObject, ResourcePath } from '../../api/object.js';
import type { BindingPolicy } from '../../api/policy.js';
import { CLUSTERS, POLICIES } from '../../api/well-known.js';
import type { KubeClient, ListOptions } from '../../kube/client.js';
import { discover } from '../../kube/discovery.js';
import { hasStatus, ignoring } from '../../kube/errors.js';
import { identityOf } from '../../kube/identity.js';
import { Catalog } from '../../model/catalog.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { compilePolicy } from '../../model/policy/from-policy.js';
import type { Settings } from '../../model/settings.js';
import { Members } from './members.js';
import { readWorks, type Mailboxes } from './works.js';

export interface HubOptions {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  /** The controller's account on the hub, if the user has named it. */
  readonly account?: { readonly namespace: string; readonly name: string };
  /** Ways to members, to use in place of the stored ones. */
  readonly memberKubeconfigs?: readonly string[];
}

export interface Cluster extends KubeObject {
  status?: { conditions?: StoredCondition[] };
}

export function isDirectMember({ metadata }: Cluster): boolean {
  return metadata.annotations?.[DELIVERY] === 'direct';
}

export async function listAll<T = KubeObject>(
  client: KubeClient,
  type: ResourcePath,
  options?: ListOptions,
): Promise<T[]> {
  const found: T[] = [];
  for await (const item of client.listItems<T>(type, options)) found.push(item);
  return found;
}

/** A hub without the CRD has none. Undefined if the user may not list them, unless they are `needed`. */
export function listOptional<T>(client: KubeClient, type: ResourcePath, needed = false): Promise<T[] | undefined> {
  return listAll<T>(client, type).catch((error: unknown) => {
    if (hasStatus(error, 404)) return [];
    if (needed || !hasStatus(error, 403)) throw error;
    return undefined;
  });
}

/** The reads that several checks share. Each is made once, when it is first asked for, and a failure reaches them all. */
export class Hub {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  readonly account: HubOptions['account'];

  private constructor(
    options: HubOptions,
    readonly catalog: Catalog,
    readonly members: Members,
  ) {
    ({ wds: this.wds, its: this.its, settings: this.settings, account: this.account } = options);
  }

  /** Rejects if the WDS does not answer, since no check could then be made. Close `members` afterwards. */
  static async open(options: HubOptions): Promise<Hub> {
    const catalog = new Catalog(await discover(options.wds), options.settings.apiGroups);
    return new Hub(options, catalog, await Members.open(options.its, options.memberKubeconfigs ?? []));
  }

  readonly identity = once(() => identityOf(this.wds));
  readonly itsIdentity = once(() => identityOf(this.its));

  readonly policies = once(async (): Promise<BindingPolicy[]> => {
    const found = await listAll<BindingPolicy>(this.wds, POLICIES).catch(ignoring(404));
    if (found) return found;
    const fix = "Start the controller, or point --kubeconfig or --context at Bindery's hub.";
    throw new Error(`${this.wds.server} serves no BindingPolicies. ${fix}`);
  });

  /** Those that are being deleted are left out, as they select nothing. */
  readonly compiledPolicies = once(async (): Promise<CompiledPolicy[]> => {
    const live = (await this.policies()).filter(({ metadata }) => metadata.deletionTimestamp === undefined);
    return live.map((policy) => compilePolicy(policy, this.catalog));
  });

  readonly clusters = once(async (): Promise<Cluster[]> => {
    const found = await listAll<Cluster>(this.its, CLUSTERS).catch(ignoring(404));
    if (found) return found;
    const fix = 'If the ITS is another server, give --its-kubeconfig or --its-context.';
    throw new Error(`${this.its.server} serves no ManagedClusters. ${fix}`);
  });

  readonly works = once((): Promise<Mailboxes> => readWorks(this.its));

  readonly envelopes = once(() => listOptional<Envelope>(this.wds, ENVELOPES));

  readonly profiles = once(() => listOptional<KindProfile>(this.wds, KIND_PROFILES));
}

function once<T>(read: () => Promise<T>): () => Promise<T> {
  let reading: Promise<T> | undefined;
  return () => (reading ??= read());
}
