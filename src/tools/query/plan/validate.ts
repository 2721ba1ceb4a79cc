import { closest, distance } from 'fastest-levenshtein';
import { groupOf } from '../../../api/identity.js';
import { fieldSchema, type Schema } from '../../../kube/schemas.js';
import type { DecodedManifest } from '../../../kube/yaml/decode.js';
import { compileSelectors } from '../../../model/policy/selector.js';
import { isRecord } from '../../../util/json.js';
import { quote } from '../../../util/text.js';
import type { FieldPath } from './sources.js';

export interface FieldError {
  readonly path: FieldPath;
  readonly message: string;
}

export const SERVER_METADATA = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
];
const USER_METADATA = ['name', 'generateName', 'namespace', 'labels', 'annotations', 'finalizers', 'ownerReferences'];
const METADATA: Schema = {
  properties: Object.fromEntries([...USER_METADATA, ...SERVER_METADATA].map((field) => [field, {}])),
};
const IDENTITY = ['apiVersion', 'kind', 'metadata'];

const SHAPES: Readonly<Record<string, { holds: (value: unknown) => boolean; fix: string }>> = {
  object: { holds: isRecord, fix: 'a map' },
  array: { holds: Array.isArray, fix: 'a list; start each item with "- "' },
  string: { holds: (value) => typeof value === 'string', fix: 'text; quote it' },
  boolean: { holds: (value) => typeof value === 'boolean', fix: 'true or false, without quotes' },
};

/** What the server would drop or refuse. No message quotes a field's value. */
export function fieldErrors(manifest: DecodedManifest, schema: Schema | undefined): FieldError[] {
  const body = Object.fromEntries(Object.entries(manifest).filter(([key]) => ![...IDENTITY, 'status'].includes(key)));
  const { problems } = compileSelectors([{ matchLabels: manifest.metadata.labels ?? {} }], 'labels');
  return [
    ...nameErrors(manifest),
    ...check(manifest.metadata, METADATA, ['metadata']),
    ...problems.map((problem) => ({ path: ['metadata', 'labels'], message: problem.replace('labels[0]', 'a label') })),
    ...check(body, schema, []),
  ];
}

/** The path of the field that a message such as `spec.downsync[0]: …` is about. */
export function pathIn(message: string): FieldPath {
  const steps = /^[\w.[\]]+/.exec(message)?.[0].match(/\w+/g) ?? [];
  return steps.map((step) => (/^\d+$/.test(step) ? Number(step) : step));
}

function nameErrors({ apiVersion, metadata }: DecodedManifest): FieldError[] {
  // Some of Kubernetes' own groups, such as RBAC's, allow more.
  if (groupOf(apiVersion).endsWith('.k8s.io') || /^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/.test(metadata.name)) return [];
  return [{ path: ['metadata', 'name'], message: 'its name may hold only lower-case letters, digits, "-" and ".".' }];
}

function* check(value: unknown, schema: Schema | undefined, path: FieldPath): Generator<FieldError> {
  if (value === null || !schema) return;
  const shape = SHAPES[schema.type ?? ''];
  if (shape && !shape.holds(value)) {
    yield { path, message: `${textOf(path)} must be ${shape.fix}.` };
  } else if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) {
      const at = [...path, index];
      if (item === null && schema.items?.type) yield { path: at, message: `${textOf(at)} is empty; remove it.` };
      yield* check(item, schema.items, at);
    }
  } else if (isRecord(value)) {
    const open = !schema.properties || schema.additionalProperties || schema['x-kubernetes-preserve-unknown-fields'];
    for (const [field, child] of Object.entries(value)) {
      if (schema['x-kubernetes-embedded-resource'] && IDENTITY.includes(field)) continue;
      const known = fieldSchema(schema, field);
      if (known || open) yield* check(child, known, [...path, field]);
      else yield { path: [...path, field], message: unknownField(field, path, schema) };
    }
  }
}

function unknownField(field: string, parent: FieldPath, { properties = {} }: Schema): string {
  const problem = `unknown field ${quote(field)}${parent.length > 0 ? ` in ${textOf(parent)}` : ''}.`;
  if (parent.length === 0 && USER_METADATA.includes(field))
    return `${problem} Did you mean to indent it under metadata?`;
  const known = Object.keys(properties);
  const word = field.slice(0, 100).toLowerCase();
  const lower = known.map((name) => name.toLowerCase());
  const nearest = closest(word, ['', ...lower]);
  const meant = distance(word, nearest) <= Math.max(2, word.length / 4) ? known[lower.indexOf(nearest)] : undefined;
  if (meant !== undefined) return `${problem} Did you mean ${quote(meant)}?`;
  return `${problem} Check its indentation, or use one of ${known.join(', ')}.`;
}

function textOf(path: FieldPath): string {
  return path.map((step, at) => (typeof step === 'number' ? `[${step}]` : at === 0 ? step : `.${step}`)).join('');
}
