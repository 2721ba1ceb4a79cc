import { BINDING_LABEL, HUB, WDS_LABEL } from '../api/marks.js';
import { WORKS } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import type { Catalog } from '../model/catalog.js';
import { isFromEnvelope } from '../model/envelope/source.js';
import type { Settings } from '../model/settings.js';
import { parseWork, type Work } from '../model/work/work.js';
import { SetMap } from '../util/collections.js';
import { count, someOf } from '../util/text.js';
import { ShardedCache } from './sharded-cache.js';

/** The works that carry this WDS's name. The indexes hold only those that are Bindery's to change. */
export class WorkCache extends ShardedCache<Work> {
  private readonly byMailbox = new SetMap<string, Work>();
  private readonly clustersByBinding = new SetMap<string, string>();
  private readonly byCluster = new SetMap<string, Work>();
  private readonly byObject = new SetMap<string, Work>();
  private readonly byWrappedObject = new SetMap<string, Work>();
  private readonly terminating = new SetMap<string, Work>();
  /** Keys of the works that another hub wrote, by Binding. */
  private readonly foreign = new SetMap<string, string>();

  constructor(
    client: KubeClient,
    private readonly settings: Settings,
    private readonly hub: string,
    catalog: () => Catalog,
  ) {
    super({
      client,
      type: WORKS,
      slim: (object) => parseWork(object, catalog()),
      labelSelector: `${WDS_LABEL}=${settings.wdsName},${BINDING_LABEL}`,
    });
  }

  /** A work that is being deleted no longer delivers anything. */
  isOurs(work: Pick<Work, 'terminating' | 'hub'>): boolean {
    return !work.terminating && this.isOfThisHub(work);
  }

  isOfThisHub(work: Pick<Work, 'hub'>): boolean {
    return this.settings.adopt || (work.hub ?? this.hub) === this.hub;
  }

  /** The Binding's works that are being deleted. Their objects may still be on the members. */
  terminatingOf(binding: string): Work[] {
    return [...this.terminating.get(binding)];
  }

  bindings(): Iterable<string> {
    return this.clustersByBinding.keys();
  }

  clustersOf(binding: string): ReadonlySet<string> {
    return this.clustersByBinding.get(binding);
  }

  inMailbox(binding: string, cluster: string): Work[] {
    return [...this.byMailbox.get(`${cluster}/${binding}`)];
  }

  /** All of this WDS's name in a mailbox, even those that are being deleted or are another hub's. */
  inCluster(cluster: string): Work[] {
    return [...this.byCluster.get(cluster)];
  }

  hasMailbox(binding: string, cluster: string): boolean {
    return this.clustersByBinding.get(binding).has(cluster);
  }

  /** The works that take the object to the cluster, as far as this cache has them. `Partition.carriers` has all. */
  carriers(objectKey: string, cluster: string): Work[] {
    return [...this.byObject.get(`${cluster}/${objectKey}`)];
  }

  /** Whether some work has an object from an Envelope. */
  get hasWrapped(): boolean {
    return this.byWrappedObject.size > 0;
  }

  /** The works that have the object from an Envelope, for any cluster. */
  wrappedCarriers(objectKey: string): ReadonlySet<Work> {
    return this.byWrappedObject.get(objectKey);
  }

  /** Those of one Binding. It may have many works, or many Bindings may share the object, so the fewer are searched. */
  holders(binding: string, objectKey: string, cluster: string): Work[] {
    const [own, all] = [this.byMailbox.get(`${cluster}/${binding}`), this.byObject.get(`${cluster}/${objectKey}`)];
    const [fewer, more] = own.size < all.size ? [own, all] : [all, own];
    return [...fewer].filter((work) => more.has(work));
  }

  /** Says which works another hub wrote, of one Binding or of all. */
  foreignMessage(binding?: string): string | undefined {
    const { foreign } = this;
    const keys = [...(binding === undefined ? foreign.keys() : [binding])]
      .flatMap((name) => [...foreign.get(name)])
      .sort();
    if (keys.length === 0) return undefined;
    const other = this.items.get(keys[0] ?? '')?.hub;
    return (
      `The hub's identity differs: ${count(keys.length, 'ManifestWork')} (${someOf(keys)}) came from hub ${other} ` +
      `(annotation ${HUB}) and this WDS is ${this.hub}, so they are left alone. ` +
      'Check the WDS kubeconfig and --wds-name, or start with --adopt to take them over.'
    );
  }

  /** After discovery has changed: works with objects whose resource could not be told are read again. */
  reparseOpaque(): void {
    const unclear = [...this.items.values()].filter((work) => work.entries.some((entry) => entry.opaque));
    for (const work of unclear) this.stale.add(work.key);
    if (unclear.length > 0) this.refresher?.relist();
  }

  protected override reindex(before: Work | undefined, after: Work | undefined): void {
    if (before) this.index(before, 'delete');
    if (after) this.index(after, 'add');
  }

  private index(work: Work, change: 'add' | 'delete'): void {
    const { cluster, binding } = work;
    this.byCluster[change](cluster, work);
    if (this.isOurs(work)) {
      const mailbox = `${cluster}/${binding}`;
      this.byMailbox[change](mailbox, work);
      if (this.byMailbox.get(mailbox).size > 0) this.clustersByBinding.add(binding, cluster);
      else this.clustersByBinding.delete(binding, cluster);
      for (const { ref, uid } of work.entries) {
        this.byObject[change](`${cluster}/${ref.key}`, work);
        if (isFromEnvelope(uid)) this.byWrappedObject[change](ref.key, work);
      }
    } else if (!work.terminating) {
      this.foreign[change](binding, work.key);
    } else if (this.isOfThisHub(work)) {
      this.terminating[change](binding, work);
    }
  }
}
