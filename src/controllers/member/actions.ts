import { groupOf, refTo } from '../../api/identity.js';
import { ADDON, BINDING_NAME, HUB } from '../../api/marks.js';
import { failed, type Action, type Result } from '../../apply/action.js';
import type { Applier } from '../../apply/applier.js';
import { holds } from '../../apply/contents.js';
import { runsOnce } from '../../apply/runs-once.js';
import { appliedOf } from '../../apply/stamps.js';
import type { Catalog } from '../../model/catalog.js';
import { isContainer } from '../../model/object-id.js';
import { deliveryKeys, wakeKey, type WakeKey } from '../../model/wake-keys.js';
import type { InventoryEntry } from '../../model/work/inventory.js';
import { wantedBy } from '../../stages/pack/release.js';
import type { MemberDependencies } from './dependencies.js';
import type { MemberWork, Request } from './member-work.js';
import type { Teardown } from './teardown.js';
import { WorkIndex } from './work-index.js';

/** Decides, from a mailbox's works, what becomes of each object and what each work's inventory should hold. */
export class MemberActions {
  readonly index: WorkIndex;
  /** Everything is to go, whatever the works say. */
  clearing = false;
  /** Objects that no work wants and that may not go yet, with the keys that may release them. */
  readonly held = new Map<string, readonly WakeKey[]>();
  /** Namespaces and CRDs that no work wants but that hold wanted objects, with a work that wants one. */
  readonly hosts = new Map<string, string>();
  private readonly discards = new Set<string>();

  constructor(
    private readonly deps: MemberDependencies,
    private readonly catalog: () => Catalog | undefined,
    private readonly teardown: Pick<Teardown, 'causeFor'>,
  ) {
    this.index = new WorkIndex(deps.settings.adopt);
  }

  /** `hold` is neither applied nor removed; `none` is in no work and no inventory. */
  decide(id: string): Action | 'hold' | 'none' {
    const { index } = this;
    this.held.delete(id);
    this.hosts.delete(id);
    this.discards.delete(id);
    if (!this.clearing && index.demandsFor(id).length > 0) {
      const merged = index.merge(id);
      return merged?.recorded ? merged.wish : 'hold';
    }
    const records = index.recordsOf(id);
    const [object] = records.values();
    if (object === undefined) return 'none';
    const works = [...records.keys()].flatMap((name) => index.works.get(name) ?? []);
    if (works.some((work) => (this.teardown.causeFor(work) ?? 'itself') !== 'itself')) return 'hold';
    const orphan = [...records.values()].some((entry) => entry.orphan) || works.some((work) => work.orphansAll);
    const host =
      this.clearing || orphan || !isContainer(object)
        ? undefined
        : index.findHost((inner) => holds(object, inner, this.catalog()), records.keys());
    if (host) {
      this.hosts.set(id, host.key);
      return 'hold';
    }
    const wakeOn = orphan ? undefined : this.holdOf(id, object, works);
    if (wakeOn) {
      this.held.set(id, wakeOn);
      return 'hold';
    }
    this.discards.add(id);
    return { type: 'discard', object, orphan };
  }

  inventoryFor(work: MemberWork, applier: Applier | undefined): Map<string, InventoryEntry> {
    const inventory = new Map<string, InventoryEntry>();
    // No work can take the objects over until this one has gone, so it lets go of them where they are.
    if (this.teardown.causeFor(work) === 'withMailbox') return inventory;
    if (!work.terminating && !this.clearing) {
      for (const { id, wish, orphan } of work.requests) {
        if (work.refused && !work.inventory.has(id)) continue;
        inventory.set(id, { ...wish.object, orphan, ranForUid: undefined, ...this.index.runOf(id, wish) });
      }
      for (const [id, host] of this.hosts) {
        const [entry] = this.index.recordsOf(id).values();
        if (host === work.key && entry) inventory.set(id, entry);
      }
    }
    for (const [id, entry] of work.inventory) {
      if (!inventory.has(id) && !this.isOffItsHands(id, entry, work, applier?.result(id))) inventory.set(id, entry);
    }
    return inventory;
  }

  /** Whether the applier has been asked to remove the object, and has not tried yet. */
  isRemovalUntried(id: string, applier: Applier | undefined): boolean {
    return this.discards.has(id) && applier?.result(id) === undefined;
  }

  noteResult(id: string, result: Result): void {
    const wish = this.index.merge(id)?.wish;
    if (wish === undefined || !runsOnce(wish)) return;
    // An object that was created runs, even if the cluster dropped one of its fields.
    const refused = result.state === 'failed' && result.reason === 'Refused' ? result.live : undefined;
    const isCreated = refused && wish.source && appliedOf(refused)?.uid === wish.source.uid;
    if (result.state === 'applied' || isCreated) this.index.noteRun(id, wish);
  }

  /**
   * A work whose version lost to a newer one of its own hub counts as applied; one that lost to another hub's does
   * not.
   */
  resultFor(work: MemberWork, { id, wish }: Request, applier: Applier | undefined): Result | undefined {
    const merged = this.index.merge(id);
    if (
      merged &&
      merged.winner.author !== work.author &&
      wish.strategy === 'update' &&
      merged.wish.hash !== wish.hash
    ) {
      return failed(
        'Conflict',
        `ManifestWork ${merged.winner.key}, of another hub or author, was first and wants it differently`,
      );
    }
    return applier?.result(id);
  }

  private isOffItsHands(id: string, entry: InventoryEntry, work: MemberWork, result: Result | undefined): boolean {
    const demands = this.clearing ? [] : this.index.demandsFor(id);
    if (demands.length > 0) {
      return demands.some(({ work: newOwner, request }) => {
        const copy = newOwner.key === work.key ? undefined : newOwner.inventory.get(id);
        return (
          copy !== undefined &&
          (copy.ranForUid === entry.ranForUid || copy.ranForUid === this.index.runOf(id, request.wish)?.ranForUid)
        );
      });
    }
    const host = this.hosts.get(id);
    if (host !== undefined) return this.index.recordsOf(id).has(host);
    if (result?.state === 'deleting')
      return !this.deps.memberGates.some((gate) => gate.awaitsFinalizers(entry, work, this.deps.name));
    return result?.state === 'gone' || result?.state === 'left';
  }

  /** The keys that wake the object, if it may not be deleted yet. */
  private holdOf(id: string, object: InventoryEntry, works: readonly MemberWork[]): readonly WakeKey[] | undefined {
    const { caches, gates, memberGates, name: cluster } = this.deps;
    const { apiVersion, kind } = object;
    const type = caches.catalog.findKind(apiVersion, kind) ?? this.catalog()?.findKind(apiVersion, kind);
    const ref = type && refTo(type, object.namespace, object.name);
    const mailbox = { cluster, works: this.index.works, clearing: this.clearing };
    const ofAll = gates.holdDeletion({});
    const hold =
      (ofAll?.hasExceptions ? undefined : ofAll) ??
      works.flatMap((work) => memberGates.flatMap((gate) => gate.holdDelete(id, work, mailbox) ?? []))[0];
    if (hold) return hold.wakeOn;
    if (!works.some((work) => !isOfAddon(work) && this.isStillSelected(object, work))) return undefined;
    return ref ? deliveryKeys(ref, cluster) : [wakeKey.lists];
  }

  /** A work that was deleted or emptied by hand is about to be written again, and must not cost an object its UID. */
  private isStillSelected(object: InventoryEntry, { metadata: { annotations } }: MemberWork): boolean {
    const { caches, identity, name } = this.deps;
    if (this.clearing || !caches.delivers || annotations?.[HUB] !== identity) return false;
    const { apiVersion, kind } = object;
    // A type that the hub does not list may still exist there, as when its group does not answer. The member knows
    // its resource, by which the hub can tell the two apart.
    const type = caches.catalog.findKind(apiVersion, kind) ?? this.catalog()?.findKind(apiVersion, kind);
    if (type === undefined) return caches.catalog.failedGroups.has(groupOf(apiVersion));
    if (caches.catalog.find(type) === undefined && !caches.crds.synced) return true;
    const names = wantedBy(caches, annotations[BINDING_NAME] ?? '', refTo(type, object.namespace, object.name), name);
    return names === 'undecided' || names.length > 0;
  }
}

function isOfAddon({ metadata }: MemberWork): boolean {
  return metadata.labels?.[ADDON] !== undefined;
}
