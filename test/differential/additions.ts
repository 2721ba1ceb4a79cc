import type { Json } from '../support/api.js';

const podOf = ({ kind, spec }: Json) =>
  kind === 'Pod' ? undefined : (spec?.jobTemplate?.spec ?? spec)?.template?.spec;
const mainOf = (object: Json) => podOf(object)?.containers.find(({ name }: Json) => name === 'app');
const hasNamedPorts = ({ kind, spec }: Json) => kind === 'Service' && spec.ports?.every(({ name }: Json) => name);

/** What others add to an object. No object on the hub has these, and none conflicts with anything that one has. */
const ADDITIONS: { fits(object: Json): unknown; add(object: Json): unknown }[] = [
  { fits: () => true, add: ({ metadata }) => (metadata.labels = { ...metadata.labels, theirs: 'label' }) },
  { fits: () => true, add: ({ metadata }) => (metadata.annotations = { ...metadata.annotations, theirs: 'note' }) },
  {
    fits: ({ kind }) => kind === 'ConfigMap' || kind === 'Secret',
    add: (object) => (object.data = { ...object.data, theirs: 'a2V5' }),
  },
  { fits: podOf, add: (object) => prepend(podOf(object), 'containers', { name: 'theirs', image: 'proxy:1' }) },
  { fits: mainOf, add: (object) => prepend(mainOf(object), 'env', { name: 'THEIRS', value: '1' }) },
  { fits: hasNamedPorts, add: ({ spec }) => prepend(spec, 'ports', { name: 'theirs', port: 9999 }) },
  { fits: ({ kind }) => kind === 'ServiceAccount', add: (object) => prepend(object, 'secrets', { name: 'theirs' }) },
  { fits: ({ kind }) => kind === 'Widget', add: ({ spec }) => prepend(spec, 'parts', { name: 'theirs' }) },
];

function prepend(parent: Json, list: string, item: Json) {
  parent[list] = [item, ...(parent[list] ?? []).filter(({ name }: Json) => name !== item.name)];
}

/** A copy with one addition, which `choice` picks from those that fit. */
export function withAddition(object: Json, choice: number): Json {
  const copy = structuredClone(object);
  const fitting = ADDITIONS.filter(({ fits }) => fits(object));
  fitting[choice % fitting.length]!.add(copy);
  return copy;
}

/** Whether a path is one of the additions above, or one of Helm's marks. */
export const isAddition = (path: string) => /theirs|\[9999\/|meta\.helm\.sh|managed-by/i.test(path);
