import type { Json } from '../support/api.js';

/** An object as one entry for each field, list item and leaf, by a path such as `spec.containers[app].env[A].value`. */
export interface Fields {
  /** JSON text for a leaf, and `NODE` for what holds other entries. */
  values: Map<string, string>;
  /** The keys of each keyed list's items, in order. A repeated key is numbered, as in `A#2`. */
  orders: Map<string, string[]>;
}

export const NODE = '{…}';

const byName = (item: Json) => item.name;
/** The lists to which a second writer can add an item. Any other list is one value. */
const ITEM_KEYS: Record<string, (item: Json) => string> = {
  containers: byName,
  env: byName,
  hostAliases: (item) => item.ip,
  imagePullSecrets: byName,
  initContainers: byName,
  parts: byName,
  ports: (item) => `${item.containerPort ?? item.port}/${item.protocol ?? 'TCP'}`,
  secrets: byName,
  // A Pod's tolerations can only be added to, unlike a template's.
  'spec.tolerations': (item) => item.key ?? '*',
  tags: (item) => item,
  topologySpreadConstraints: (item) => `${item.topologyKey}/${item.whenUnsatisfiable}`,
  volumeMounts: (item) => item.mountPath,
  volumes: byName,
  webhooks: byName,
};
/** One more key changes what these maps mean, so each is one value. */
const ATOMIC = ['labelSelector', 'namespaceSelector', 'nodeSelector', 'objectSelector', 'podSelector', 'selector'];

export const isMap = (value: Json) => typeof value === 'object' && value !== null && !Array.isArray(value);
export const isBelow = (path: string, parent: string) => path.startsWith(`${parent}.`) || path.startsWith(`${parent}[`);

export function fieldsOf(object: Json): Fields {
  const fields: Fields = { values: new Map(), orders: new Map() };
  const visit = (path: string, name: string, value: Json) => {
    if (value === undefined) return;
    const keyOf = Array.isArray(value) ? (ITEM_KEYS[path] ?? ITEM_KEYS[name]) : undefined;
    const isNode = keyOf !== undefined || (isMap(value) && !ATOMIC.includes(name));
    fields.values.set(path, isNode ? NODE : JSON.stringify(value, sortKeys));
    if (keyOf) {
      const keys = numbered(value.map(keyOf));
      fields.orders.set(path, keys);
      keys.forEach((key, index) => visit(`${path}[${key}]`, '', value[index]));
    } else if (isNode) {
      for (const [key, child] of Object.entries(value)) visit(`${path}.${key}`, key, child);
    }
  };
  for (const [key, value] of Object.entries(object)) visit(key, key, value);
  return fields;
}

function numbered(keys: string[]): string[] {
  return keys.map((key, index) => {
    const earlier = keys.slice(0, index).filter((other) => other === key).length;
    return earlier === 0 ? key : `${key}#${earlier + 1}`;
  });
}

function sortKeys(_key: string, value: Json): Json {
  return isMap(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}

/** What others have put on the member's copy. Each may stay, and some must. */
export type Additions = ReadonlyMap<string, { value: string; mustStay: boolean }>;

/** One line for each way in which `actual` is not `expected` with others' additions. */
export function differences(expected: Fields, actual: Fields, additions: Additions = new Map()): string[] {
  const wanted = new Map(expected.values);
  for (const [path, { value, mustStay }] of additions) if (mustStay && !wanted.has(path)) wanted.set(path, value);
  const lines: string[] = [];
  for (const [path, value] of leavesOf(wanted)) {
    const found = actual.values.get(path);
    if (found !== value) lines.push(`${path}: expected ${show(value)}, found ${show(found)}`);
  }
  for (const [path, value] of leavesOf(actual.values)) {
    if (wanted.has(path) || additions.get(path)?.value === value) continue;
    lines.push(`${path}: expected nothing, found ${show(value)}`);
  }
  for (const [path, keys] of expected.orders) {
    const found = (actual.orders.get(path) ?? []).filter((key) => keys.includes(key));
    const order = keys.filter((key) => found.includes(key));
    if (found.join() !== order.join()) lines.push(`${path}: expected the order ${order}, found ${found}`);
  }
  return lines;
}

/** One line for each change from `before` to `after`. An item that comes or goes is one line. */
export function changes(before: Json, after: Json): string[] {
  const [old, next] = [fieldsOf(before), fieldsOf(after)];
  const gone = [...old.values.keys()].filter((path) => !next.values.has(path));
  const reordered = [...next.orders].filter(([path, keys]) => {
    const kept = old.orders.get(path)?.filter((key) => keys.includes(key)) ?? [];
    return kept.join() !== keys.filter((key) => kept.includes(key)).join();
  });
  return [
    ...gone.filter((path) => !gone.some((other) => isBelow(path, other))).map((path) => `- ${path}`),
    ...leavesOf(next.values)
      .filter(([path, value]) => old.values.get(path) !== value)
      .map(([path, value]) => `${old.values.has(path) ? '~' : '+'} ${path} = ${show(value)}`),
    ...reordered.map(([path, keys]) => `~ ${path} in the order ${keys}`),
  ];
}

/** An entry comes just before those that it holds, unless it was added later; either way, an empty one is a leaf. */
function leavesOf(values: ReadonlyMap<string, string>): [string, string][] {
  return [...values].filter(([path, value], index, all) => value !== NODE || !isBelow(all[index + 1]?.[0] ?? '', path));
}

function show(value: string | undefined): string {
  return value === undefined ? 'nothing' : value === NODE ? '{}' : visible(value);
}

/** JSON text that a terminal shows faithfully, with long strings cut. */
export function visible(json: string): string {
  return json
    .replace(/("[^"]{40})[^"]{40,}"/g, '$1..."')
    .replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
