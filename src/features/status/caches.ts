import { refTo, type ObjectRef } from '../../api/identity.js';
import { SUBJECT, SUBJECT_LABEL_PREFIX } from '../../api/marks.js';
import type { KubeObject, Labels, Metadata } from '../../api/object.js';
import { COLLECTORS, COMBINED } from '../../api/well-known.js';
import { Cache, type Cached } from '../../cache/cache.js';
import type { KubeClient } from '../../kube/client.js';
import { SetMap } from '../../util/collections.js';
import { canonicalJson } from '../../util/json.js';
import { digest } from '../../util/text.js';
import { Collector } from './collect/collector.js';

export interface StoredCollector extends Cached {
  readonly uid: string;
  readonly generation: number;
  readonly spec: unknown;
  readonly status: { observedGeneration?: number; errors?: string[] } | undefined;
}

export class CollectorCache extends Cache<StoredCollector> {
  /** By name. Each stays the same instance for as long as its spec stands. */
  readonly compiled = new Map<string, Collector>();

  constructor(client: KubeClient) {
    super({ client, type: COLLECTORS, slim: parseCollector });
  }

  /** Every replica compiles each one as it arrives, so that a takeover need not wait for the CEL library to load. */
  protected override reindex(before: StoredCollector | undefined, after: StoredCollector | undefined): void {
    if (hasSameSpec(before, after)) return;
    if (after) this.compiled.set(after.key, new Collector(after.key, after.spec));
    else if (before) this.compiled.delete(before.key);
  }
}

export function hasSameSpec(a: StoredCollector | undefined, b: StoredCollector | undefined): boolean {
  return a?.uid === b?.uid && a?.generation === b?.generation;
}

function parseCollector({ metadata, spec, status }: KubeObject): StoredCollector {
  const { name: key, resourceVersion, uid, generation = 0 } = metadata;
  return { key, resourceVersion, uid, generation, spec, status: status as StoredCollector['status'] };
}

/** A CombinedStatus. Every replica holds them all, so their results are kept only as a hash. */
export interface Combined extends Cached {
  readonly metadata: Metadata;
  /** The key of the object that it is about, if it says. */
  readonly objectKey: string | undefined;
  readonly resultsHash: string;
}

export class CombinedCache extends Cache<Combined> {
  readonly byObject = new SetMap<string, Combined>();

  constructor(client: KubeClient) {
    super({ client, type: COMBINED, slim: parseCombined });
  }

  protected override reindex(before: Combined | undefined, after: Combined | undefined): void {
    if (before?.objectKey !== undefined) this.byObject.delete(before.objectKey, before);
    if (after?.objectKey !== undefined) this.byObject.add(after.objectKey, after);
  }
}

export function hashOfResults(results: unknown): string {
  return digest(canonicalJson(results ?? []), 24);
}

export function labelsFor({ group, resource, namespace, name }: ObjectRef, policy: string): Labels {
  const values = { 'api-group': group, resource, namespace, name, 'binding-policy': policy };
  return Object.fromEntries(
    Object.entries(values).map(([key, value]) => [SUBJECT_LABEL_PREFIX + key, asLabelValue(value)]),
  );
}

/** A name that no label can hold keeps what it can of its start, and gains a hash. */
function asLabelValue(name: string): string {
  if (/^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/.test(name)) return name;
  const start = name.replace(/[^-\w.]/g, '-').slice(0, 46);
  return `${start.replace(/[-.]+$/, '')}-${digest(name, 16)}`.replace(/^[-_.]+/, '');
}

function parseCombined(object: KubeObject): Combined {
  const metadata = { ...object.metadata, managedFields: undefined };
  const [group = '', resource, namespace, name] = ['api-group', 'resource', 'namespace', 'name'].map(
    (key) => metadata.labels?.[SUBJECT_LABEL_PREFIX + key],
  );
  const labelled = resource && name ? refTo({ group, resource }, namespace, name).key : undefined;
  return {
    key: `${metadata.namespace}/${metadata.name}`,
    resourceVersion: metadata.resourceVersion,
    metadata,
    objectKey: metadata.annotations?.[SUBJECT] ?? labelled,
    resultsHash: hashOfResults(object.results),
  };
}
