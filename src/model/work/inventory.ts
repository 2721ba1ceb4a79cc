import { parseOrUndefined } from '../../util/json.js';
import { idOf, type Named } from '../object-id.js';

/** An object that a work may have put on its member. It is recorded before it is applied. */
export interface InventoryEntry extends Named {
  /** It stays on the member when it leaves the work. This is recorded since its orphaning rule leaves with it. */
  readonly orphan: boolean;
  /** For an object that runs once, such as a Job: the UID of the hub object that the member has run. */
  readonly ranForUid: string | undefined;
  /** The identity of the hub that `ranForUid` is a UID of, if it was recorded. */
  readonly hub?: string | undefined;
}

/** Entries by the id of their object. */
export type Inventory = ReadonlyMap<string, InventoryEntry>;

/** An entry as it is stored: `[apiVersion, kind, namespace, name, orphan?, ranForUid?, hub?]`. */
type Row = [string, string, string, string, ...unknown[]];

/** A damaged entry is skipped, which removes nothing. */
export function parseInventory(text: string | undefined): Map<string, InventoryEntry> {
  const inventory = new Map<string, InventoryEntry>();
  const rows = parseOrUndefined(text);
  for (const row of Array.isArray(rows) ? (rows as unknown[]) : []) {
    if (!Array.isArray(row) || ![0, 1, 2, 3].every((index) => typeof row[index] === 'string')) continue;
    const [apiVersion, kind, namespace, name, orphan, ...run] = row as Row;
    const [ranForUid, hub] = run.map((value) => (typeof value === 'string' ? value : undefined));
    const entry = { apiVersion, kind, namespace, name, orphan: Boolean(orphan), ranForUid, hub };
    inventory.set(idOf(entry), entry);
  }
  return inventory;
}

export function inventoryText(inventory: Inventory): string {
  const rows = [...inventory]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { apiVersion, kind, namespace, name, orphan, ranForUid, hub }]) => {
      const extras = ranForUid === undefined ? (orphan ? [1] : []) : [Number(orphan), ranForUid, ...(hub ? [hub] : [])];
      return [apiVersion, kind, namespace, name, ...extras];
    });
  return JSON.stringify(rows);
}
