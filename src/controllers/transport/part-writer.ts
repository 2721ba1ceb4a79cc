import { apiVersionOf } from '../../api/identity.js';
import { PARTS } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import { WORKS } from '../../api/well-known.js';
import { ignoring } from '../../kube/errors.js';
import { listMetadata } from '../../kube/requests.js';
import type { Draft } from '../../model/work/draft.js';
import { shortName } from '../../model/work/names.js';
import { partManifest, partNamesOf, partsOf, partsText, type Part } from '../../model/work/packed.js';
import { isApplied, type ManifestEntry, type Work } from '../../model/work/work.js';
import { Debounce } from '../../runtime/debounce.js';
import { LostRace } from '../../runtime/task.js';
import { digest } from '../../util/text.js';
import type { TransportDependencies } from './dependencies.js';

// A part has none of a work's usual labels, so no release takes it for a work that holds something unwanted.
const BINDING_LABEL = 'bindery.dev/part-of-binding';
const WDS_LABEL = 'bindery.dev/part-of-wds';
// Parts are not watched. Until the member has applied their object, nothing else would show that one has gone.
const RECHECK_MS = 15_000;

/**
 * Keeps the parts of one Binding's packed objects in one mailbox. A part is created after the work that names it, and
 * deleted before the write that stops naming it. So a crash leaves no Secret's data behind, and at worst a part is
 * missing. That removes nothing: the member leaves the object as it is until the part is back.
 */
export class PartWriter {
  /** For each version of a work, how many of its parts have been seen to. */
  private checked = new WeakMap<Work, number>();
  private readonly unapplied = new Set<string>();
  private readonly recheck: Debounce;

  constructor(
    private readonly deps: TransportDependencies,
    private readonly cluster: string,
    enqueueWork: (name: string) => void,
  ) {
    this.recheck = new Debounce(deps.io, () => {
      this.checked = new WeakMap();
      for (const name of this.unapplied) enqueueWork(name);
      this.unapplied.clear();
    });
  }

  /** False too while the parts' data is not known. The work is planned again once its objects have been read. */
  isDue(work: Work): boolean {
    return knownPartsOf(work).length > (this.checked.get(work) ?? 0);
  }

  /** Creates the work's missing parts, and counts all. It must not run at the same time as a write of the work. */
  async create(work: Work): Promise<number> {
    const wanted = knownPartsOf(work);
    const present = await this.deleteUnwanted(work, work.entries);
    for (const part of wanted.filter(({ name }) => !present.has(workNameOf(work, name)))) {
      // One that is still being deleted conflicts, and is created at the next check.
      await this.deps.its.create(WORKS, this.cluster, this.workOf(work, part)).catch(ignoring(409));
    }
    return wanted.length;
  }

  onCreated(work: Work, parts: number): void {
    this.checked.set(work, parts);
    if (work.entries.every(({ ref, manifest }) => !manifest.packed?.parts || isApplied(work, ref.key))) return;
    this.unapplied.add(work.name);
    this.recheck.schedule(RECHECK_MS);
  }

  /** Deletes the parts that the draft no longer names. Undefined if there can be none. */
  beforeWrite({ base, entries }: Draft): Promise<unknown> | undefined {
    const recorded = base?.metadata.annotations?.[PARTS];
    if (base === undefined || recorded === undefined || recorded === partsText(entries)) return undefined;
    // The write may fail, and the work then needs its parts again.
    this.checked.delete(base);
    return this.deleteUnwanted(base, entries);
  }

  /** Deletes the parts that were edited, or that no work names once `work` has these entries. Returns the rest. */
  private async deleteUnwanted(work: Work, entries: readonly ManifestEntry[]): Promise<Set<string>> {
    const { its, caches } = this.deps;
    const labelSelector = Object.entries(this.labels)
      .map((label) => label.join('='))
      .join();
    const parts = await listMetadata(its, WORKS, { namespace: this.cluster, labelSelector });
    // Parts that only a newer version names would look unwanted. Each was created after that version, so this sees it.
    const latest = await its.get(WORKS, work.metadata, { metadataOnly: true });
    if (latest?.metadata.annotations?.[PARTS] !== work.metadata.annotations?.[PARTS]) throw new LostRace(undefined);
    const others = caches.works
      .inCluster(this.cluster)
      .filter(({ key, terminating }) => key !== work.key && !terminating);
    // The cached version of another work may be too old to name its parts, so those are left to its own check.
    const isAnothers = ({ ownerReferences }: Metadata): boolean =>
      others.some(({ metadata }) => metadata.uid === ownerReferences?.[0]?.uid);
    const wanted = new Set(workNamesOf(work, entries));
    const present = new Set<string>();
    for (const part of parts.filter((each) => each.deletionTimestamp === undefined && !isAnothers(each))) {
      if (wanted.has(part.name) && part.generation === 1) present.add(part.name);
      else await its.delete(WORKS, part, { uid: part.uid }).catch(ignoring(404, 409));
    }
    return present;
  }

  private get labels(): Record<string, string> {
    return { [BINDING_LABEL]: shortName(this.deps.name), [WDS_LABEL]: this.deps.settings.wdsName };
  }

  private workOf(owner: Work, part: Part): object {
    const type = { apiVersion: apiVersionOf(WORKS), kind: WORKS.kind };
    // If somebody else deletes the owner, the hub's garbage collector takes the parts.
    const ownerReferences = [{ ...type, name: owner.name, uid: owner.metadata.uid }];
    const metadata = { name: workNameOf(owner, part.name), labels: this.labels, ownerReferences };
    return { ...type, metadata, spec: { workload: { manifests: [partManifest(part)] } } };
  }
}

function knownPartsOf({ entries }: Work): Part[] {
  return entries.flatMap(({ manifest }) => partsOf(manifest) ?? []);
}

function workNamesOf(owner: Work, entries: readonly ManifestEntry[]): string[] {
  return entries.flatMap(({ manifest }) => partNamesOf(manifest)).map((part) => workNameOf(owner, part));
}

function workNameOf(owner: Work, part: string): string {
  return `${owner.name}-part-${digest(`${owner.metadata.uid} ${part}`, 16)}`;
}
