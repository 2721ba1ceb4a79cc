import type { Json } from '../support/api.js';
import { crdOf } from '../support/crds.js';
import type { Choices } from './choices.js';

const text = { type: 'string' };
const object = (properties: Json, more: Json = {}) => ({ type: 'object', properties, ...more });

const SPEC = object({
  size: { type: 'integer', default: 3 },
  note: { type: 'string', nullable: true },
  ratio: { type: 'number' },
  serial: { ...text, maxLength: 9, 'x-kubernetes-validations': [{ rule: 'self == oldSelf', message: 'is immutable' }] },
  source: object(
    { git: object({ url: text, branch: { ...text, default: 'main' } }), image: text },
    { oneOf: [{ required: ['git'] }, { required: ['image'] }] },
  ),
  sink: object(
    { file: text, queue: text },
    { 'x-kubernetes-validations': [{ rule: 'has(self.file) != has(self.queue)', message: 'needs one sink' }] },
  ),
  parts: {
    type: 'array',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['name'],
    items: object({ name: text, text, weight: { type: 'integer', default: 1 } }, { required: ['name'] }),
  },
  tags: { type: 'array', 'x-kubernetes-list-type': 'set', items: text },
  steps: { type: 'array', items: object({ name: text }) },
  free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
});

/** A custom kind with defaults, each type of list, exclusive fields, an immutable field and a part with no schema. */
export const WIDGET_CRD = crdOf('example.com', 'Widget');
WIDGET_CRD.spec.versions[0].schema.openAPIV3Schema = object({ spec: SPEC });

export function widgetSpec(c: Choices): Json {
  const part = (name: string) => () => ({
    name,
    text: c.text(`part.${name}`),
    weight: c.maybe(`weight.${name}`, [0, 2]),
  });
  return {
    size: c.maybe('size', [0, 5]),
    note: c.maybe('note', [null, '', 'note']),
    ratio: c.maybe('ratio', [0.1, 1e21, -1e-7, 2]),
    serial: c.pick('serial', ['s1', 's1', 's2']),
    source: c.pick('source', [{ git: { url: 'repo' } }, { image: 'app:1' }]),
    sink: c.maybe('sink', [{ file: 'out' }, { queue: 'jobs' }], 2),
    parts: c.some('parts', ['a', 'b', 'c'].map(part)),
    tags: c.maybe('tags', [[], ['x'], ['x', 'y'], ['y', 'x', 'z']]),
    steps: c.maybe('steps', [
      [{ name: 'a' }, { name: 'a' }],
      [{ name: 'b' }, {}],
    ]),
    free: c.maybe('free', [true], 2) && {
      ...c.texts('free', ['a.b', 'ключ', '<<', 'a/b~c', '']),
      shape: c.maybe(
        'shape',
        [{}, [], null, false, 'text', { deep: { er: 1 } }, { deep: null }, [[1], { a: null }]],
        2,
      ),
    },
  };
}
