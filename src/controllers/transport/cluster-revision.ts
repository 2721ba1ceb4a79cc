import { followsType } from '../../model/dependencies.js';
import { isSecret, type ObjectInfo } from '../../model/object-info.js';
import { PLAIN } from '../../model/policy/modulation.js';
import { isHubsOwn } from '../../model/policy/own-objects.js';
import { goesTo, type Decision, type SelectedObject, type Staged } from '../../model/resolution.js';
import {
  deliveredTo,
  digestOfUid,
  replicasOf,
  type RevisionObject,
  type StoredRevision,
} from '../../model/revision/content.js';
import { selectionKeys, wakeKey, type WakeKey } from '../../model/wake-keys.js';
import type { Manifest } from '../../model/work/manifest.js';
import { entryIn } from '../../model/work/packing.js';
import { runsWhenDelivered } from '../../model/work/rollout-mark.js';
import { mayRefer, referencesOf } from '../../stages/dependencies/references.js';
import { isServiceAccount, refusesToFollow } from '../../stages/dependencies/resolve.js';
import { renderingOf } from '../../stages/render/rendering.js';
import { obtain } from '../../util/collections.js';
import type { TransportDependencies } from './dependencies.js';

type Deps = Pick<TransportDependencies, 'caches' | 'name' | 'identity'>;
type Target = Pick<Staged, 'revision' | 'decision' | 'isRollback'> & { readonly cluster: string };

/** For each revision, the objects that do not simply go to every cluster. */
const conditional = new WeakMap<StoredRevision, RevisionObject[]>();

/** Which objects of a revision one cluster is to hold, as the caches have it now. It lasts for one pass over a mailbox. */
export class ClusterRevision {
  /** The keys of the revision's objects that are not for this cluster. */
  readonly omitted = new Set<string>();
  /** What may change `omitted`, beyond what a transport actor is told of anyway. */
  readonly wakeOn: WakeKey[] = [];
  /** The dependencies that something refers to here, and whether one of their users is marked to stay. */
  private readonly used = new Map<string, boolean>();
  /** There may be more dependencies than were found. */
  hasGap = false;

  constructor(
    private readonly deps: Deps,
    private readonly wanted: Decision,
    private readonly target: Target,
  ) {
    const { revision } = target;
    const items = obtain(conditional, revision, () => [...revision.objects.values()].filter(isConditional));
    if (items.some(({ followed }) => followed)) this.follow();
    for (const item of items) if (!this.includes(item)) this.omitted.add(item.object.key);
  }

  get size(): number {
    return this.target.revision.objects.size - this.omitted.size;
  }

  selected(key: string): SelectedObject | undefined {
    const { revision, decision, isRollback, cluster } = this.target;
    const item = this.omitted.has(key) ? undefined : revision.objects.get(key);
    if (item === undefined) return undefined;
    const present = this.wanted.entries.get(key);
    const isCounted = item.manifest !== undefined && replicasOf(item.manifest) !== undefined;
    const secret = isSecret(item.object) ? this.secretFor(item) : undefined;
    const live = typeof secret === 'object' ? secret : isCounted ? present : undefined;
    const object = typeof secret === 'object' ? secret.object : this.onThisHub(item.object);
    return {
      object,
      // What is asked of status changes nothing on a member, so it does not wait for a stage.
      modulation: { ...present?.modulation, createOnly: item.createOnly },
      asOf: Infinity,
      body: undefined,
      contentVersion: object.resourceVersion,
      followed: item.followed ? { clusters: new Set([cluster]), kept: this.used.get(key) ?? false } : undefined,
      staged: {
        revision,
        decision,
        isRollback,
        item,
        live,
        isRetained: live !== present,
        isRevoked: secret === 'revoked',
      },
    };
  }

  private includes(item: RevisionObject): boolean {
    const { caches, name } = this.deps;
    const { cluster, isRollback } = this.target;
    const { object, followed } = item;
    const isStored = (): boolean => caches.works.holders(name, object.key, cluster).length > 0;
    if (followed && !this.used.has(object.key) && !(this.hasGap && isStored())) return false;
    if (isSecret(object)) return this.secretFor(item) !== 'revoked' || isStored();
    if (isRollback && runsWhenDelivered(object)) return isStored();
    return item.manifest !== undefined || deliveredTo(item, cluster) !== undefined;
  }

  /**
   * The hub's Secret, if its present values may go to the cluster. One that was deleted or taken out of the policy is
   * `revoked`: a cluster keeps what it has until the removal, and none is sent anything.
   */
  private secretFor({ object: ref, followed }: RevisionObject): SelectedObject | 'revoked' | 'unknown' {
    const { caches } = this.deps;
    const { policy, entries } = this.wanted;
    const present = entries.get(ref.key);
    if (goesTo(present, this.target.cluster)) return present;
    this.wakeOn.push(...selectionKeys(ref));
    const { verdict } = policy.matchObject(ref, caches);
    if (verdict !== 'no') return 'unknown';
    if (!followed || !followsType(policy, ref)) return 'revoked';
    const object = caches.object(ref);
    if (object === 'unknown') return object;
    if (object === 'absent' || object.terminating || refusesToFollow(object) || isHubsOwn(object)) return 'revoked';
    // The hub's workloads no longer refer to it here, but those of this revision do, and need its present values.
    if (digestOfUid(object.uid) !== ref.uid) return 'revoked';
    return { object, modulation: PLAIN, asOf: -Infinity, body: undefined, contentVersion: object.resourceVersion };
  }

  /**
   * On a rebuilt hub every UID is new, and a Job runs again if its UID changes after this hub has delivered it. So it is
   * given the new one at first, and keeps that even if a later release creates the Job anew.
   */
  private onThisHub(object: ObjectInfo): ObjectInfo {
    const { caches, name, identity } = this.deps;
    if (this.target.revision.hub === identity) return object;
    const works = runsWhenDelivered(object) ? caches.works.holders(name, object.key, this.target.cluster) : [];
    const [delivered] = works.flatMap((work) => (work.hub === identity && entryIn(work, object.key)) || []);
    const present = delivered ?? caches.object(object);
    return typeof present === 'string' ? object : { ...object, uid: present.uid, resourceVersion: '' };
  }

  /** As on the hub, it goes one step, and from a ServiceAccount one more. */
  private follow(): void {
    const { profiles } = this.deps.caches;
    const users = [...this.target.revision.objects.values()].filter(({ object }) => mayRefer(object, profiles));
    for (const user of users) if (!user.followed) this.noteReferences(user, false);
    for (const user of users) {
      const isKept = this.used.get(user.object.key);
      if (isServiceAccount(user.object) && isKept !== undefined) this.noteReferences(user, isKept);
    }
    this.wakeOn.push(wakeKey.profiles);
  }

  private noteReferences(user: RevisionObject, isKept: boolean): void {
    const { caches } = this.deps;
    const manifest = this.rendered(user);
    const found = manifest && referencesOf(user.object, manifest, caches.profiles);
    if (found ? found.gap !== undefined : user.manifest !== undefined) this.hasGap = true;
    for (const { ref } of found?.references ?? [])
      this.used.set(ref.key, isKept || manifest?.markedToKeep === true || this.used.get(ref.key) === true);
  }

  private rendered(item: RevisionObject): Manifest | undefined {
    const { cluster, revision } = this.target;
    const delivered = deliveredTo(item, cluster);
    if (delivered || item.manifest === undefined) return delivered?.manifest;
    const target = { policy: this.wanted.policy, object: item.object, cluster, settings: revision.settings };
    const result = renderingOf(this.deps.caches, target, item.manifest);
    return 'manifest' in result ? result.manifest : undefined;
  }
}

function isConditional({ object, manifest, followed }: RevisionObject): boolean {
  return followed || manifest === undefined || runsWhenDelivered(object);
}
