import { apiVersionOf, refTo, type ObjectRef } from '../../api/identity.js';
import { OBSERVED } from '../../api/marks.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import { isRecord } from '../../util/json.js';
import { idOf } from '../object-id.js';

export type SourceRef = Record<'group' | 'version' | 'resource' | 'kind' | 'namespace' | 'name', string>;

/** What a direct member's copy was when its status was read. */
export interface Observation {
  /** The hash of the manifest that was applied last. */
  readonly hash: string;
  /** The generation of the copy, not of the hub object. */
  readonly generation: number;
  /** The hub object's UID, if the copy cannot stand for a later object of the same name. */
  readonly uid: string | undefined;
}

/** The status of one object's copy on one member, as the cache holds it. */
export interface WorkStatus {
  readonly key: string;
  readonly resourceVersion: string;
  readonly metadata: Metadata;
  readonly cluster: string;
  readonly ref: ObjectRef;
  /** How a member's actor identifies the object; see `idOf`. */
  readonly id: string;
  readonly status: Status | undefined;
  readonly updatedAt: Date;
  /** `performance.now()` when this replica learned of it. */
  readonly receivedAt: number;
  /** Only those that Bindery wrote have one. */
  readonly observation: Observation | undefined;
}

export function observationText({ uid, hash, generation }: Observation): string {
  return [generation, hash, uid].join(' ').trimEnd();
}

export function parseWorkStatus(object: KubeObject): WorkStatus {
  const { sourceRef } = (object.spec ?? {}) as { sourceRef?: Partial<SourceRef> };
  const { group = '', version = '', resource = '', kind = '', namespace = '', name = '' } = sourceRef ?? {};
  const { managedFields = [], ...metadata } = object.metadata;
  const [generation, hash = '', uid] = metadata.annotations?.[OBSERVED]?.split(' ') ?? [];
  const times = managedFields.flatMap(({ subresource, time }) => (subresource === 'status' && time ? [time] : []));
  return {
    key: `${metadata.namespace}/${metadata.name}`,
    resourceVersion: metadata.resourceVersion,
    metadata,
    cluster: metadata.namespace ?? '',
    ref: refTo({ group, resource }, namespace, name),
    id: idOf({ apiVersion: apiVersionOf({ group, version }), kind, namespace, name }),
    status: isRecord(object.status) ? object.status : undefined,
    updatedAt: new Date(times.sort().at(-1) ?? metadata.creationTimestamp ?? 0),
    receivedAt: performance.now(),
    observation: generation === undefined ? undefined : { uid, hash, generation: Number(generation) || 0 },
  };
}

export type Status = Record<string, unknown>;
