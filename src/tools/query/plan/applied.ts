import { isDeepStrictEqual } from 'node:util';
import { groupOf, refTo, typeKey } from '../../../api/identity.js';
import { LAST_APPLIED } from '../../../api/marks.js';
import type { KubeObject, Labels, ManagedFieldsEntry, ResourceType } from '../../../api/object.js';
import type { Schema } from '../../../kube/schemas.js';
import type { DecodedManifest } from '../../../kube/yaml/decode.js';
import { fieldsOf, itemsOf, without } from '../../../model/strip/fields.js';
import { stringifyJson, type Fields } from '../../../util/json.js';
import { lastApplied } from './last-applied.js';
import { merge } from './merge.js';
import { SERVER_METADATA } from './validate.js';

/** Newer than any that a server has given out. */
export const PLANNED_VERSION = '9'.repeat(18);

export interface Target {
  readonly type: ResourceType;
  readonly namespace: string;
  readonly schema: Schema | undefined;
}

/** The object as the server would hold it after `kubectl apply`. It is `live` itself if nothing would change. */
export function applied(manifest: DecodedManifest, live: KubeObject | undefined, target: Target): KubeObject {
  const { type, namespace, schema } = target;
  const file = asSent(manifest, target);
  const last = live && lastApplied(live, file);
  const versions = { file, last: last && asSent(last, target), live };
  const merged = merge(versions, schema, isBuiltIn(manifest, schema)) as KubeObject;
  fillIn(merged, type);
  if (live && isDeepStrictEqual(comparable(merged), comparable(live))) return live;
  const { uid, generation = 0, managedFields = [] } = live?.metadata ?? {};
  merged.metadata = {
    ...merged.metadata,
    uid: uid ?? `planned ${refTo(type, namespace, manifest.metadata.name).key}`,
    resourceVersion: PLANNED_VERSION,
    generation: generation + 1,
    // A later file may hold the same object, and is then merged over this one.
    annotations: { ...merged.metadata.annotations, [LAST_APPLIED]: stringifyJson(manifest) },
    managedFields: [...managedFields, ...(live && managedFields.length === 0 ? [] : [authorship(merged, live)])],
  };
  return merged;
}

/** Only built-in types refer to named definitions outside their metadata. */
export function isBuiltIn({ apiVersion }: { apiVersion: string }, schema: Schema | undefined): boolean {
  if (!groupOf(apiVersion).includes('.')) return true;
  const fields = Object.entries(schema?.properties ?? {}).filter(([field]) => field !== 'metadata');
  return fields.some(([, field]) => (field.items ?? field).definition !== undefined);
}

/** Without what the server ignores in a request, which a file that was exported from one still has. */
function asSent(manifest: DecodedManifest, { type, namespace }: Target): Fields {
  const metadata = without(manifest.metadata, [...SERVER_METADATA, 'namespace', 'annotations']);
  if (namespace !== '') metadata.namespace = namespace;
  // kubectl always sends annotations, so leaving them out removes only those that it applied before.
  metadata.annotations = without(manifest.metadata.annotations, [LAST_APPLIED]);
  const sent: Fields = { ...without(manifest, ['status']), metadata };
  if (typeKey(type) !== 'secrets') return sent;
  const data = new Map(Object.entries(fieldsOf(sent.data)));
  for (const [key, text] of data) if (typeof text === 'string') data.set(key, text.replace(/[\r\n]/g, ''));
  for (const [key, text] of Object.entries(fieldsOf(sent.stringData))) {
    data.set(key, Buffer.from(typeof text === 'string' ? text : '').toString('base64'));
  }
  return { ...without(sent, ['stringData']), data: Object.fromEntries(data) };
}

/** The labels that a server adds, since policies can select by them. */
function fillIn(object: KubeObject, type: ResourceType): void {
  const { metadata } = object;
  if (typeKey(type) === 'namespaces') {
    metadata.labels = { ...metadata.labels, 'kubernetes.io/metadata.name': metadata.name };
  }
  if (['jobs.batch', 'replicationcontrollers'].includes(typeKey(type)) && !Object.keys(metadata.labels ?? {}).length) {
    metadata.labels = fieldsOf(fieldsOf(fieldsOf(object.spec).template).metadata).labels as Labels | undefined;
  }
}

function comparable({ metadata, ...rest }: KubeObject): unknown {
  return { ...rest, metadata: { ...metadata, labels: metadata.labels ?? {}, annotations: metadata.annotations ?? {} } };
}

/** Delivery keeps an address or a port only if a user chose it, which it learns from the managed fields. */
function authorship(merged: KubeObject, live: KubeObject | undefined): ManagedFieldsEntry {
  const [spec, before] = [fieldsOf(merged.spec), fieldsOf(live?.spec)];
  const changed = Object.keys(spec).filter((field) => !isDeepStrictEqual(spec[field], before[field]));
  const ports = itemsOf(spec.ports)
    .filter((port) => port?.nodePort && !itemsOf(before.ports).some(({ nodePort }) => nodePort === port.nodePort))
    .map(({ port, protocol }) => [`k:${JSON.stringify({ port, protocol })}`, { 'f:nodePort': {} }] as const);
  const owned = Object.fromEntries(changed.map((field) => [`f:${field}`, {}]));
  return { manager: 'kubectl', fieldsV1: { 'f:spec': { ...owned, 'f:ports': Object.fromEntries(ports) } } };
}
