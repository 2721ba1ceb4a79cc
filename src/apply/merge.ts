import type { KubeObject } from '../api/object.js';
import { isRecord, type Fields } from '../util/json.js';
import { childOf, fieldSetOf, hasItems, isLeaf, itemKeys, SELF, type FieldSet } from './field-set.js';
import { allFields, contentOf, isBlank, isOwnEntry, ownFields } from './ownership.js';
import { ownEntry } from './takeover.js';

/** A field or list item that the member's object has, and that is not Bindery's. */
export interface Addition {
  /** The same in every merge of one object. */
  readonly id: string;
  /** Where it is in this merge, with list items by index, as the server's refusals name them. */
  readonly location: readonly string[];
}

interface Node {
  readonly wanted: unknown;
  readonly live: unknown;
  readonly own: FieldSet | undefined;
  readonly all: FieldSet | undefined;
  readonly id: string;
}

/**
 * What server-side apply would make of the manifest, for a plain update: the manifest, and what others have added to
 * the live object, less the additions in `omitted`. The live object's managedFields tell how each list is keyed.
 */
export function mergeForUpdate(
  manifest: Fields,
  live: KubeObject,
  omitted: ReadonlySet<string> = new Set(),
): { object: Fields; additions: Addition[] } {
  const additions: Addition[] = [];
  const isOmitted = (node: Node): boolean => node.wanted === undefined && omitted.has(node.id);

  const merge = (node: Node, location: readonly string[]): unknown => {
    const { wanted, live: present, own, all, id } = node;
    const isKeyed = Array.isArray(present) && hasItems(all);
    if (wanted === undefined && own === undefined && !isKeyed && !(location.length === 1 && isRecord(present))) {
      if (location[0] !== 'metadata') additions.push({ id, location });
      return present;
    }
    if (isKeyed && (wanted === undefined || Array.isArray(wanted))) {
      const items = itemsOf(node, wanted ?? [], present).filter((item) => !isOmitted(item));
      const merged = items.map((item, index) => merge(item, [...location, String(index)]));
      return unlessEmptied(node, merged);
    }
    if (!isRecord(present) || isLeaf(all) || !(wanted === undefined || isRecord(wanted))) return wanted;
    const fields = Object.keys({ ...present, ...wanted }).map((name) => {
      const field = childNode(node, `f:${name}`, childOf(wanted, name), childOf(present, name));
      return [name, isOmitted(field) ? undefined : merge(field, [...location, name])] as const;
    });
    return unlessEmptied(node, Object.fromEntries(fields.filter(([, value]) => value !== undefined)));
  };

  const all = allFields(live);
  const { status, metadata, ...content } = live;
  const root = { wanted: manifest, live: { ...content, metadata }, own: ownFields(live), all, id: '' };
  const merged = merge(root, []) as Fields;
  // An update owns only what it changes, so Bindery's entry is written out to cover the whole manifest.
  const own = ownEntry(live, fieldSetOf(contentOf(manifest), all));
  const others = (metadata.managedFields ?? []).filter((entry) => !isOwnEntry(entry));
  const managedFields = [{ ...own, apiVersion: manifest.apiVersion }, ...others];
  return { object: { ...merged, status, metadata: { ...(merged.metadata as object), managedFields } }, additions };
}

function childNode({ own, all, id }: Node, key: string, wanted: unknown, live: unknown): Node {
  return { wanted, live, own: own?.[key], all: all?.[key], id: `${id}/${key}` };
}

/** The manifest's items in its order. An item of another's stays in front of the one that it preceded. */
function itemsOf(list: Node, wanted: readonly unknown[], live: readonly unknown[]): Node[] {
  const [wantedKeys, liveKeys] = [itemKeys(list.all, wanted), itemKeys(list.all, live)];
  const isWanted = new Set(wantedKeys);
  const counterparts = new Map<string, { item: unknown; preceding: Node[] }[]>();
  let others: Node[] = [];
  for (const [index, key] of liveKeys.entries()) {
    const own = list.own?.[key];
    if (isWanted.has(key)) {
      counterparts.set(key, [...(counterparts.get(key) ?? []), { item: live[index], preceding: others }]);
      others = [];
    } else if (own === undefined || !(SELF in own || isLeaf(own))) {
      others.push({ ...childNode(list, key, undefined, live[index]), own: undefined });
    }
  }
  const items = wantedKeys.flatMap((key, index) => {
    const found = counterparts.get(key) ?? [];
    counterparts.delete(key);
    // Items that repeat a key cannot be told apart, so the manifest's replace them whole.
    const counterpart = found.length === 1 ? found[0]?.item : undefined;
    return [...found.flatMap(({ preceding }) => preceding), childNode(list, key, wanted[index], counterpart)];
  });
  return [...items, ...others];
}

/** A map or list that the manifest lacks goes with the last thing in it. */
function unlessEmptied({ wanted, live, own }: Node, merged: object): unknown {
  const wasEmpty = own === undefined && isBlank(live);
  return wanted === undefined && Object.keys(merged).length === 0 && !wasEmpty ? undefined : merged;
}
