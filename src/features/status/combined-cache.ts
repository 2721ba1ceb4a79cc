import { refTo, type ObjectRef } from '../../api/identity.js';
import { SUBJECT, SUBJECT_LABEL_PREFIX } from '../../api/marks.js';
import type { KubeObject, Labels, Metadata } from '../../api/object.js';
import { COMBINED } from '../../api/well-known.js';
import { Cache } from '../../cache/cache.js';
import type { KubeClient } from '../../kube/client.js';
import { SetMap } from '../../util/collections.js';
import { canonicalJson } from '../../util/json.js';
import { digest } from '../../util/text.js';

/** A CombinedStatus. Every replica holds them all, so their results are kept only as a hash. */
export interface Combined {
  readonly key: string;
  readonly resourceVersion: string;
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
