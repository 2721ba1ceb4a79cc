import type { ObjectRef } from '../../api/identity.js';
import { INVENTORY, KEPT_IN } from '../../api/marks.js';
import { CLUSTERS } from '../../api/well-known.js';
import { writeThrough } from '../../cache/write-through.js';
import { isDirect } from '../../model/cluster-record.js';
import type { FleetFacts } from '../../model/facts.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { containersOf, holdsData, isContainerType, isKeptAsData } from '../../model/work/data.js';
import { entryIn } from '../../model/work/packing.js';
import { isApplied, type ManifestEntry, type Work } from '../../model/work/work.js';
import { Task } from '../../runtime/task.js';
import type { TransportDependencies } from './dependencies.js';

// Well inside the 256 KiB that annotations may take. Past it the oldest go.
const MOST_RECORDED = 500;

/** Which objects one member must keep when the works let go of them, and when it is sure to. */
export class Orphaning {
  private readonly task: Task;

  constructor(
    private readonly deps: TransportDependencies,
    private readonly cluster: string,
    onStored: () => void,
  ) {
    this.task = new Task(deps.io, onStored);
  }

  get direct(): boolean {
    const cluster = this.deps.caches.cluster(this.cluster);
    return typeof cluster !== 'string' && isDirect(cluster);
  }

  /** Why the Namespace or CRD of a kept object could not be recorded. */
  get error(): string | undefined {
    return this.task.error;
  }

  /**
   * Whether an object that is wanted gets an orphaning rule. On a direct member a keep mark needs none, since Bindery
   * reads it from the member's copy. Under `createOnly` a later mark never reaches that copy.
   */
  needsRule(object: ObjectInfo, keepData: boolean | undefined, createOnly: boolean): boolean {
    const { direct } = this;
    return isKeptAsData(object, keepData, direct) || (object.markedToKeep === true && (createOnly || !direct));
  }

  /** Whether an object that no policy wants on this member any more must be left there. */
  mustStay(facts: FleetFacts, entry: ManifestEntry): boolean {
    const { ref } = entry;
    if (isKept(facts, entry)) return true;
    if (!holdsData(ref)) return false;
    // Of two policies that let go together, the one that keeps data wins, whichever is the last to.
    if (this.deps.caches.carriers(ref.key, this.cluster).some((work) => entryIn(work, ref.key)?.orphan)) return true;
    return isContainerType(ref) && !this.direct && this.holdsKept(facts, ref);
  }

  /** An agent lets go of an object when it applies the rule, so the object must stay in the work until then. */
  isHeeded(work: Work, key: string): boolean {
    if (!work.pulled || isApplied(work, key) || (work.observed && this.direct)) return true;
    // Nobody applies the works of a direct member that has left, or of a cluster whose agent has let go of them.
    const { finalizers = [], annotations = {} } = work.metadata;
    return this.deps.caches.cluster(this.cluster) === 'absent' && (finalizers.length === 0 || INVENTORY in annotations);
  }

  /**
   * Once a kept object has left the works, nothing in them shows that its Namespace or CRD must stay, and an agent does
   * not look inside. So those are recorded on the ManagedCluster first. False until that is stored.
   */
  recordContainers(manifestEntry: ManifestEntry): boolean {
    const { caches, io } = this.deps;
    const record = caches.cluster(this.cluster);
    if (typeof record === 'string' || isDirect(record)) return record !== 'unknown';
    const recorded = recordedOn(record);
    const isOwned = ({ key }: ObjectRef): boolean =>
      caches.carriers(key, this.cluster).some((work) => !entryIn(work, key)?.orphan);
    const missing = containersOf(manifestEntry.ref)
      .filter((container) => isMarked(caches, manifestEntry) || isOwned(container))
      .map(entryFor)
      .filter((entry) => !recorded.includes(entry));
    if (missing.length === 0 || !this.task.free) return missing.length === 0;
    const annotations = { [KEPT_IN]: [...recorded, ...missing].slice(-MOST_RECORDED).join(',') };
    const sent = this.deps.its.mergePatch(CLUSTERS, record, {
      metadata: { resourceVersion: record.resourceVersion, annotations },
    });
    this.task.run(writeThrough(caches.clusters, record, record, sent), () =>
      io.note(`Recorded that ${this.cluster} keeps objects in ${missing.join(' and ')}`),
    );
    return false;
  }

  private holdsKept(facts: FleetFacts, container: ObjectRef): boolean {
    const { works, featureWorks } = this.deps.caches;
    const record = facts.cluster(this.cluster);
    if (typeof record !== 'string' && isRecordedAsHolding(record, container)) return true;
    return [works, ...featureWorks]
      .flatMap((cache) => cache.inCluster(this.cluster))
      .some(({ entries }) =>
        entries.some(
          (entry) => containersOf(entry.ref).some(({ key }) => key === container.key) && isKept(facts, entry),
        ),
      );
  }
}

/** Whether a pull member has been left with objects in this Namespace, or of this CRD. */
export function isRecordedAsHolding(cluster: ObjectInfo, container: ObjectRef): boolean {
  return isContainerType(container) && recordedOn(cluster).includes(entryFor(container));
}

function isKept(facts: FleetFacts, entry: ManifestEntry): boolean {
  return entry.orphan || isMarked(facts, entry);
}

/** The edit that marks an object may be the one that deselects it, so the hub's copy counts too. */
function isMarked(facts: FleetFacts, { manifest, ref }: ManifestEntry): boolean {
  if (manifest.markedToKeep) return true;
  const object = facts.object(ref);
  return typeof object !== 'string' && object.markedToKeep === true;
}

function recordedOn({ options }: ObjectInfo): string[] {
  return options[KEPT_IN]?.split(',').filter(Boolean) ?? [];
}

function entryFor(container: ObjectRef): string {
  return `${container.resource}/${container.name}`;
}
