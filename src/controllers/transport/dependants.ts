import { describe, type ObjectRef } from '../../api/identity.js';
import type { Hold } from '../../model/gates.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Verdict } from '../../model/policy/verdict.js';
import { selectionKeys, wakeKey } from '../../model/wake-keys.js';
import { sameDependencyMarks } from '../../model/work/dependency-marks.js';
import { entryIn } from '../../model/work/packing.js';
import { restartsOnChange, stampedLike, withRestartStamp } from '../../model/work/restart-stamp.js';
import { decisionOf } from '../../model/work/rollout-mark.js';
import { isApplied, type ManifestEntry, type Work } from '../../model/work/work.js';
import { Requeue } from '../../runtime/requeue.js';
import { awaitedBy } from '../../stages/dependencies/order.js';
import { restartStampFor } from '../../stages/dependencies/restart.js';
import { formerReferencesOf, isProfiled } from '../../stages/dependencies/still-used.js';
import type { EntryRequest } from '../../stages/pack/plan.js';
import { isWanted } from '../../stages/pack/release.js';
import { someOf } from '../../util/text.js';
import { usageFacts } from '../usage-facts.js';
import type { TransportDependencies } from './dependencies.js';

const GATE = 'dependencies';

/** Whether the revision that the cluster is to hold has the object for it. */
type IsInRevision = (key: string) => boolean;

/** What one mailbox does for objects that refer to others: it has them wait their turn, marks them and stamps them. */
export class Dependants {
  /** The keys of the workloads whose stamp changes when the data of a dependency does. */
  private readonly stamped = new Set<string>();
  private requeue: Requeue | undefined;

  constructor(
    private readonly deps: TransportDependencies,
    private readonly cluster: string,
    private readonly enqueue: (key: string) => void,
  ) {}

  /** The entry as its work is to hold it, or why the work must keep what it has for now. */
  complete(
    request: EntryRequest,
    loaded: ManifestEntry,
    policy: CompiledPolicy,
    isInRevision: IsInRevision,
  ): ManifestEntry | Hold {
    const { stored } = request;
    if (policy.dependencies === undefined && !restartsOnChange(loaded.manifest)) {
      return stored?.followed || stored?.formerReferences || stored?.profiled
        ? this.marked(request, loaded, policy)
        : loaded;
    }
    const entry =
      this.holdForOrder(request, loaded, policy, isInRevision) ?? this.withStamp(request, loaded, isInRevision);
    return 'gate' in entry ? entry : this.marked(request, entry, policy);
  }

  private holdForOrder(
    request: EntryRequest,
    entry: ManifestEntry,
    policy: CompiledPolicy,
    isInRevision: IsInRevision,
  ): Hold | undefined {
    const { caches } = this.deps;
    const { stored, pulled, handingOver } = request;
    // An agent may be away for days, so a pull member's works wait for it only where Pods would otherwise start twice.
    if (handingOver || (pulled && !restartsOnChange(entry.manifest))) return undefined;
    const wants = (ref: ObjectRef): Verdict => {
      if (request.selected.staged) return isInRevision(ref.key) ? 'yes' : 'no';
      return caches.object(ref) === 'absent' ? 'no' : isWanted(policy, ref, this.cluster, caches);
    };
    const awaited = awaitedBy(entry, stored, policy, {
      profiles: caches.profiles,
      wants,
      isThere: ({ key }) => caches.knownCarriers(key, this.cluster).some((work) => pulled || isApplied(work, key)),
    });
    if (Array.isArray(awaited)) return this.waiting(entry, awaited);
    if (awaited.verdict === 'unknown') return this.checking();
    const message = `${describe(entry.ref)} waits until what it refers to is known: ${awaited.message}.`;
    return { ...this.checking(), state: 'waiting', message };
  }

  private withStamp(request: EntryRequest, entry: ManifestEntry, isInRevision: IsInRevision): ManifestEntry | Hold {
    const {
      stored,
      handingOver,
      selected: { staged },
    } = request;
    const { caches, settings, name } = this.deps;
    if (!restartsOnChange(entry.manifest)) return entry;
    const carriers = (key: string): readonly Work[] | 'unknown' => caches.partition.carriers(key, this.cluster);
    const stamp = restartStampFor(entry.ref, entry.manifest, stored?.manifest, { profiles: caches.profiles, carriers });
    // If it went out with its old stamp, the cluster would seem to hold the revision before its Pods had restarted.
    const isBehind = ({ key }: ObjectRef): boolean =>
      staged !== undefined &&
      isInRevision(key) &&
      !caches.works.holders(name, key, this.cluster).some((work) => decisionOf(entryIn(work, key)) === staged.decision);
    const hold =
      stamp === 'unknown'
        ? this.checking()
        : this.waiting(
            entry,
            stamp.refs.filter((ref) => stamp.unapplied.includes(ref) || isBehind(ref)),
          );
    if (hold && !handingOver) return hold;
    if (stamp === 'unknown' || hold)
      return stored ? { ...entry, manifest: stampedLike(entry.manifest, stored.manifest) } : entry;
    this.watch(entry.ref.key, stamp.refs);
    const manifest = withRestartStamp(entry.manifest, stamp.text);
    return manifest === entry.manifest || manifest.bytes > settings.maxSizeWrapped ? entry : { ...entry, manifest };
  }

  private marked(request: EntryRequest, entry: ManifestEntry, policy: CompiledPolicy): ManifestEntry | Hold {
    const { caches } = this.deps;
    const { selected, stored, handingOver } = request;
    const { key } = entry.ref;
    // An object that comes from another policy, perhaps of another replica, brings along what that work knows of its past.
    const known = policy.dependencies ? caches.knownCarriers(key, this.cluster) : [];
    const carriers = policy.dependencies && !stored ? caches.partition.carriers(key, this.cluster) : known;
    if (carriers === 'unknown') return this.checking();
    const copies = stored ? [stored] : carriers.flatMap((work) => entryIn(work, key) ?? []);
    const earlier = copies.find(({ formerReferences }) => formerReferences) ?? copies[0];
    // A deleted policy lists no types, but the one that takes over has yet to read these marks.
    const passedOn = handingOver ? stored : undefined;
    const marks = {
      profiled: policy.dependencies ? isProfiled(entry.ref, copies, caches.profiles) : passedOn?.profiled,
      followed: handingOver ? stored?.followed : selected.followed !== undefined,
      formerReferences:
        earlier && policy.dependencies
          ? formerReferencesOf(entry, earlier, policy, usageFacts(caches, carriers))
          : passedOn?.formerReferences,
    };
    const inheritsRule = !stored && marks.followed && copies.some(({ followed, orphan }) => followed && orphan);
    if (inheritsRule) return { ...entry, ...marks, orphan: true };
    return sameDependencyMarks(marks, entry) ? entry : { ...entry, ...marks };
  }

  private watch(key: string, refs: readonly ObjectRef[]): void {
    const { io, caches } = this.deps;
    this.requeue ??= new Requeue(io, () => {
      for (const each of this.stamped) this.enqueue(each);
      this.stamped.clear();
    });
    this.stamped.add(key);
    // Other policies' works are seen only for as long as somebody waits on the mailbox.
    const mailbox = caches.works.whole ? [] : [wakeKey.mailbox(this.cluster)];
    this.requeue.on([...refs.map(wakeKey.object), ...mailbox, wakeKey.profiles], this.stamped.size);
  }

  private waiting({ ref }: ManifestEntry, awaited: readonly ObjectRef[]): Hold | undefined {
    if (awaited.length === 0) return undefined;
    const message = `${describe(ref)} waits for what it refers to: ${someOf(awaited.map(describe).sort())}.`;
    const wakeOn = [...awaited.flatMap(selectionKeys), wakeKey.mailbox(this.cluster)];
    return { gate: GATE, state: 'waiting', message, wakeOn };
  }

  private checking(): Hold {
    return { gate: GATE, state: 'checking', wakeOn: [wakeKey.lists, wakeKey.profiles, wakeKey.mailbox(this.cluster)] };
  }
}
