import pLimit from 'p-limit';
import { typeKey, type ObjectRef } from '../../../api/identity.js';
import { CREATED_BY } from '../../../api/marks.js';
import type { KubeObject, ResourceType } from '../../../api/object.js';
import { SECRETS } from '../../../api/well-known.js';
import { isCreatedBy } from '../../../apply/stamps.js';
import type { CacheReader } from '../../../cache/caches.js';
import type { KubeClient } from '../../../kube/client.js';
import { messageOf } from '../../../kube/errors.js';
import { identityOf } from '../../../kube/identity.js';
import { credentialsOf, secretOf, showSecretOf } from '../../../kube/member-secret.js';
import { listMetadata, probeIdentity, unlessMissing, withStoredClient } from '../../../kube/requests.js';
import { Schemas } from '../../../kube/schemas.js';
import { isDirect } from '../../../model/cluster-record.js';
import type { Manifest } from '../../../model/work/manifest.js';
import { obtain } from '../../../util/collections.js';
import { someOf } from '../../../util/text.js';
import type { Observer } from '../observer.js';
import { adoptionOf } from './adoption.js';
import type { Planned } from './change.js';
import { diffManifests } from './diff.js';

const MEMBERS_AT_ONCE = 16;
const READS_AT_ONCE = 8;

type After = CacheReader<'catalog' | 'cluster'>;

/** Marks each addition that another hub's ManifestWork already takes to the cluster. Resolves to warnings. */
export async function markOtherHubs(observer: Observer, planned: readonly Planned[]): Promise<string[]> {
  const { works } = observer.caches;
  const additions = planned.filter(({ change }) => change.action === 'add');
  // This list may fail, since planning an addition needs no right to read ManifestWorks.
  if (additions.length > 0) await observer.load(works);
  const foreign = new Map<string, Manifest>();
  for (const { hub, terminating, cluster, entries } of works.items.values()) {
    // KubeStellar's works name no hub. One who cannot read this hub's identity cannot tell any others apart.
    const isOwn = hub !== undefined && works.isOfThisHub({ hub });
    for (const { ref, manifest } of isOwn || terminating ? [] : entries) foreign.set(`${cluster} ${ref.key}`, manifest);
  }
  let found = false;
  for (const each of additions) {
    const present = foreign.get(`${each.change.cluster} ${each.ref.key}`);
    if (present === undefined || each.delivery === undefined) continue;
    const { manifest, createOnly } = each.delivery;
    const diff = createOnly ? [] : diffManifests(present, manifest);
    each.change = { ...each.change, takeover: true, diff };
    found = true;
  }
  const warning = found ? works.foreignMessage() : undefined;
  return warning === undefined ? [] : [warning];
}

/**
 * Reads the direct members with the credentials that the hub stores. It marks each addition that a member has already,
 * and each removal of an object that Bindery did not create and so leaves. Resolves to warnings.
 */
export async function markFromMembers(
  observer: Observer,
  after: After,
  planned: readonly Planned[],
): Promise<string[]> {
  const byMember = new Map<string, Planned[]>();
  for (const each of planned) {
    const { cluster, action, kept } = each.change;
    const record = after.cluster(cluster);
    if (action === 'update' || kept || typeof record === 'string' || !isDirect(record)) continue;
    obtain(byMember, cluster, () => []).push(each);
  }
  const reader = new MemberReader(observer, after);
  const failures = await pLimit(MEMBERS_AT_ONCE).map(byMember, ([cluster, changes]) =>
    reader.mark(cluster, changes).then(
      () => [],
      // Without the member, a removal is shown at its worst, which needs no warning.
      (error: unknown) => (changes.some(({ delivery }) => delivery) ? [{ cluster, cause: messageOf(error) }] : []),
    ),
  );
  const [first] = failures.flat();
  if (first === undefined) return [];
  const names = someOf(failures.flat().map(({ cluster }) => cluster));
  return [`Whether an addition is a takeover is not known on ${names}; --hub-only skips this check. ${first.cause}`];
}

class MemberReader {
  private readonly schemas = new Schemas();
  private owner: Promise<string> | undefined;

  constructor(
    private readonly observer: Observer,
    private readonly after: After,
  ) {}

  async mark(cluster: string, changes: readonly Planned[]): Promise<void> {
    const { observer, after } = this;
    const record = after.cluster(cluster);
    if (typeof record !== 'string' && record.unreachable) throw new Error(`${cluster}: ${record.unreachable}`);
    observer.announce(`Reading cluster ${cluster}`);
    const secret = await observer.its.get(SECRETS, secretOf(cluster));
    if (secret === undefined) throw new Error(`${showSecretOf(cluster)} does not exist.`);
    const { kubeconfig, memberUid } = credentialsOf(secret);
    await withStoredClient(kubeconfig, cluster, async (member) => {
      const identity = await probeIdentity(member);
      if ((memberUid ?? identity) !== identity) {
        throw new Error(`From here, ${showSecretOf(cluster)} leads to another cluster than the one that joined.`);
      }
      const names = new Map<string, Promise<Set<string>>>();
      const namesIn = (type: ResourceType, { namespace }: ObjectRef): Promise<Set<string>> =>
        obtain(names, `${typeKey(type)} ${namespace}`, async () => {
          return new Set((await listMetadata(member, type, { namespace })).map(({ name }) => name));
        });
      // Most additions are new to the member, and one list of names tells that for a whole namespace.
      await pLimit(READS_AT_ONCE).map(changes, async (each) => {
        const type = this.typeOf(each);
        if (type && (await namesIn(type, each.ref)).has(each.ref.name)) await this.markOne(member, type, each);
      });
    });
  }

  private typeOf({ ref, delivery }: Planned): ResourceType | undefined {
    const type = this.after.catalog.find(ref) ?? this.after.catalog.findWrapped(ref);
    const version = delivery?.manifest.apiVersion.split('/').at(-1) ?? type?.version;
    return type && version ? { ...type, version } : undefined;
  }

  private async markOne(member: KubeClient, type: ResourceType, planned: Planned): Promise<void> {
    const { ref, delivery, change } = planned;
    const live = await unlessMissing(member.get<KubeObject>(type, ref, { metadataOnly: delivery === undefined }));
    if (live === undefined || live.metadata.deletionTimestamp !== undefined) return;
    if (delivery === undefined) {
      // What another hub created does not count as kept, since a controller with --adopt deletes that too.
      const isAdopted = live.metadata.annotations?.[CREATED_BY] === undefined;
      if (isAdopted) planned.change = { ...change, kept: true, takesData: undefined };
      return;
    }
    const owner = await (this.owner ??= identityOf(this.observer.its));
    // Bindery creates a namespace that its objects need, and an object may be selected again before it has gone.
    if (isCreatedBy(owner, live)) return;
    const schema = await this.schemas.of(this.observer.wds, type);
    planned.change = { ...change, ...adoptionOf(delivery, live, owner, schema) };
  }
}
