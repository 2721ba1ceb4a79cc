import { APPLIED, CREATED_BY, REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { isRecord } from '../kube/json.js';
import type { Attempt } from './attempt.js';
import type { Wish } from './goal.js';

/** Who applied an object last, and from what. */
export interface Applied {
  readonly owner: string;
  readonly hash: string;
  readonly uid: string;
  readonly resourceVersion: string;
}

export function appliedOf(live: KubeObject): Applied | undefined {
  const [owner, hash = '', uid = '', resourceVersion = ''] = live.metadata.annotations?.[APPLIED]?.split(' ') ?? [];
  return owner === undefined ? undefined : { owner, hash, uid, resourceVersion };
}

export function isCreatedBy(owner: string, live: KubeObject): boolean {
  return live.metadata.annotations?.[CREATED_BY] === owner;
}

/** The manifest as it is sent: at its address, with Bindery's marks, and with nothing that only a server may set. */
export function stamped(
  { goal, target, rules, address, memory }: Attempt<Wish>,
  manifest: Record<string, unknown>,
  live: KubeObject | undefined,
): Record<string, unknown> & { metadata: object } {
  const given = isRecord(manifest.metadata) ? manifest.metadata : {};
  const { source, hash } = goal;
  const annotations = {
    ...(given.annotations as object | undefined),
    [APPLIED]: [rules.owner, hash, ...(source ? [source.uid, source.resourceVersion] : [])].join(' '),
    // A create sets it in the same request, so a lost reply cannot blur who made the object.
    [CREATED_BY]:
      live === undefined || live.metadata.uid === memory.createdUid
        ? rules.owner
        : live.metadata.annotations?.[CREATED_BY],
    [REMOVING]: undefined,
  };
  const labels = { ...(given.labels as object | undefined), [target.label[0]]: target.label[1] };
  const { finalizers, ownerReferences } = given;
  const metadata = {
    name: address.name,
    namespace: address.namespace,
    labels,
    annotations,
    finalizers,
    ownerReferences,
  };
  return { ...withoutStringData(manifest), status: undefined, metadata };
}

// The server moves stringData into data, where nobody would own it and no edit would be seen.
function withoutStringData(manifest: Record<string, unknown>): Record<string, unknown> {
  const { stringData, ...rest } = manifest;
  if (manifest.apiVersion !== 'v1' || manifest.kind !== 'Secret' || !isRecord(stringData)) return manifest;
  if (Object.values(stringData).some((value) => typeof value !== 'string')) return manifest;
  const encoded = Object.entries(stringData).map(
    ([key, value]) => [key, Buffer.from(value as string).toString('base64')] as const,
  );
  return { ...rest, data: { ...(manifest.data as object | undefined), ...Object.fromEntries(encoded) } };
}
