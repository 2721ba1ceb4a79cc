import { randomUUID } from 'node:crypto';
import { refTo } from '../../../src/api/identity.js';
import {
  bareInfo,
  revisionObjectOf,
  type RevisionContent,
  type RevisionObject,
} from '../../../src/model/revision/content.js';
import { manifestOf } from '../../../src/model/work/manifest.js';
import type { Json } from '../../support/api.js';

const uids = new Map<string, string>();

/** An object of the core group. Its UID stays the same for its name, unless one is given. */
export function item(resource: string, name: string, body: Json, info: Json = {}): RevisionObject {
  const ref = refTo({ group: '', resource }, 'ns', name);
  if (!uids.has(ref.key)) uids.set(ref.key, randomUUID());
  const object = bareInfo(ref, { version: 'v1', uid: uids.get(ref.key)!, resourceVersion: '1', ...info });
  const manifest = manifestOf({ apiVersion: 'v1', kind: resource, metadata: { name, namespace: 'ns' }, ...body });
  return revisionObjectOf({ object, modulation: {} }, manifest);
}

export const configMap = (name: string, value: string, info: Json = {}) =>
  item('configmaps', name, { data: { value } }, info);

export function content(items: RevisionObject[], settings: Json = {}): RevisionContent {
  const objects = new Map(items.map((each) => [each.object.key, each]));
  return { objects, settings: { overrides: [], transforms: {}, namespaces: {}, ...settings } };
}
