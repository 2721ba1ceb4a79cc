import { APPLIED } from '../../api/marks.js';
import { groupKind } from '../../model/object-id.js';
import type { Entry } from './api.js';
import type { PlannedObject } from './plan.js';

/** Which version of each Job's manifest the cluster has run. The inventory keeps that across restarts. */
export class JobRuns {
  /** Hashes by id, which the stored inventory may not have yet. */
  private readonly recent = new Map<string, string>();
  private inventory: ReadonlyMap<string, Entry> = new Map();

  setInventory(inventory: ReadonlyMap<string, Entry>): void {
    this.inventory = inventory;
    for (const id of this.recent.keys()) if (!inventory.has(id)) this.recent.delete(id);
  }

  noteApplied(id: string, { object, hash }: PlannedObject): void {
    if (groupKind(object) === 'batch/Job') this.recent.set(id, hash);
  }

  hasRun(id: string, wanted: PlannedObject): boolean {
    return this.lastRun(id, wanted) === wanted.hash;
  }

  entryFor(id: string, wanted: PlannedObject): Entry {
    const [hash, { entry }] = [this.lastRun(id, wanted), wanted];
    return hash === undefined ? entry : { ...entry, annotations: { ...entry.annotations, [APPLIED]: hash } };
  }

  private lastRun(id: string, { object }: PlannedObject): string | undefined {
    if (groupKind(object) !== 'batch/Job') return undefined;
    return this.recent.get(id) ?? this.inventory.get(id)?.annotations?.[APPLIED];
  }
}
