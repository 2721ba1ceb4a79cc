import type { KubeObject } from '../../api/object.js';
import { COLLECTORS } from '../../api/well-known.js';
import { Cache } from '../../cache/cache.js';
import type { KubeClient } from '../../kube/client.js';
import { Collector } from './collect/collector.js';

export interface StoredCollector {
  readonly key: string;
  readonly resourceVersion: string;
  readonly uid: string;
  readonly generation: number;
  readonly spec: unknown;
  readonly status: { observedGeneration?: number; errors?: string[] } | undefined;
}

export class CollectorCache extends Cache<StoredCollector> {
  private readonly compiled = new Map<string, Collector>();

  constructor(client: KubeClient) {
    super({ client, type: COLLECTORS, slim: parseCollector });
  }

  /** The same instance for as long as its spec stands. */
  collector(name: string): Collector | undefined {
    return this.compiled.get(name);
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
