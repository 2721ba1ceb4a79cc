import { RESTORED } from '../../api/marks.js';
import { CLUSTERS } from '../../api/well-known.js';
import { writeThrough } from '../../cache/write-through.js';
import { pairKey } from '../../features/addons/api.js';
import { addonWaits, isKeptForAddon } from '../../features/addons/ordering.js';
import { openedOn, restoreGate } from '../../features/restore/restore.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { SelectedObject } from '../../model/resolution.js';
import type { Wait } from '../../model/wait.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { Task } from '../../runtime/task.js';
import type { Office } from './work-planner.js';

// Some 50 KiB of annotation. Past it the oldest go, and what they let through has long been delivered.
const MOST_OPENINGS = 4_000;
const MOST_SHOWN = 3;

/** The objects that wait for an add-on or a restore before they first go to one cluster. Nothing delivered is held. */
export class Holds {
  /** With no wait, an object is held only until something is read or stored. */
  private readonly held = new Map<string, Wait | undefined>();
  private readonly task: Task;
  private ofAddons: ReturnType<typeof addonWaits> | undefined;

  constructor(
    private readonly office: Office,
    private readonly cluster: string,
    onStored: () => void,
  ) {
    this.task = new Task(office.io, onStored);
  }

  get keys(): Iterable<string> {
    return this.held.keys();
  }

  get size(): number {
    return this.held.size;
  }

  /** False while it holds something and cannot yet say why. */
  get explained(): boolean {
    return this.task.error !== undefined || ![...this.held.values()].includes(undefined);
  }

  /** Failures first, and in an order that a restart repeats. */
  waits(): Wait[] {
    const { cluster, task } = this;
    const waits = new Map([...this.held.values()].flatMap((wait) => (wait ? [[wait.message, wait] as const] : [])));
    const unstored = task.error === undefined || this.held.size === 0 ? [] : [task.error];
    return [
      ...waits.values(),
      ...unstored.map((why) => ({ cluster, message: `A restore cannot be recorded. ${why}`, failed: true })),
    ]
      .sort((a, b) => Number(b.failed) - Number(a.failed) || (a.message < b.message ? -1 : 1))
      .slice(0, MOST_SHOWN);
  }

  /** Call at the start of each turn: add-ons are judged once for all its objects. */
  refresh(): void {
    this.ofAddons = undefined;
  }

  forget(key: string): void {
    this.held.delete(key);
  }

  admits({ object }: SelectedObject): boolean {
    const { hub } = this.office;
    this.held.delete(object.key);
    // It is on the member already, through another work.
    if (hub.carriers(object.key, this.cluster).length > 0) return true;
    const { wait, holds } = this.judgeAddons(object);
    const gate = holds ? undefined : restoreGate(hub, object, this.cluster);
    if (typeof gate === 'object' && 'marks' in gate && !this.store(gate.marks)) return true;
    if (holds || gate) this.held.set(object.key, typeof gate === 'object' && 'message' in gate ? gate : wait);
    return !this.held.has(object.key);
  }

  /** Whether an unwanted object must stay until an add-on has gone. */
  keeps(entry: ManifestEntry): boolean {
    return isKeptForAddon(this.office.hub, this.office.wanted().policy, this.cluster, entry);
  }

  private judgeAddons(object: ObjectInfo): { wait: Wait | undefined; holds: boolean } {
    const { hub, name } = this.office;
    const waits = (this.ofAddons ??= addonWaits(hub, this.office.wanted().policy, this.cluster));
    // A workload that runs must stay whole: its edits and removals go on, and may refer to its new objects.
    const running = hub.works.hasMailbox(name, this.cluster) && hub.addons?.synced;
    const kind = hub.catalog.find(object)?.kind ?? '';
    if (waits === 'unknown') return { wait: undefined, holds: !running || (hub.addons?.serves(kind) ?? false) };
    const pair = pairKey({ kind, type: object.specType ?? object.group });
    const holding = waits.filter(({ holds, pairs }) => holds && (!running || pairs.includes(pair)));
    const wait = holding.find(({ failed }) => failed) ?? holding[0];
    return {
      wait: wait && { cluster: wait.cluster, message: wait.message, failed: wait.failed },
      holds: wait !== undefined,
    };
  }

  /** False if there is no ManagedCluster to store it on. */
  private store(marks: readonly string[]): boolean {
    const { hub } = this.office;
    const record = hub.cluster(this.cluster);
    if (typeof record === 'string') return record === 'unknown';
    if (!this.task.free) return true;
    const annotations = { [RESTORED]: [...openedOn(record), ...marks].slice(-MOST_OPENINGS).join(',') };
    const sent = hub.its.mergePatch(CLUSTERS, record, {
      metadata: { resourceVersion: record.resourceVersion, annotations },
    });
    this.task.run(writeThrough(hub.clusters, record, record, sent), () =>
      this.office.io.note(`Recorded that a restore has succeeded on ${this.cluster}`),
    );
    return true;
  }
}
