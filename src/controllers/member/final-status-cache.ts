import { refTo } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { Target, Tracker } from '../../apply/target.js';
import { compareRevisions } from '../../kube/revision.js';
import type { Named } from '../../model/object-id.js';

interface Followed {
  readonly tracker: Tracker;
  last?: KubeObject;
}

/**
 * The last version of objects that never come back. A Job can finish and go by its TTL between two of an actor's
 * turns.
 */
export class FinalStatusCache {
  private readonly followed = new Map<string, Followed>();

  constructor(private readonly target: Target) {}

  /** It shares the applier's watch. */
  follow(id: string, { apiVersion, kind, namespace: given, name }: Named): void {
    const type = this.target.catalog?.findKind(apiVersion, kind);
    if (type === undefined || this.followed.has(id)) return;
    const namespace = type.namespaced ? given || 'default' : undefined;
    const tracker = this.target.track({ key: refTo(type, namespace, name).key, type, namespace, name }, () => {
      const seen = tracker.read();
      if (typeof seen === 'object') this.newest(id, seen);
    });
    this.followed.set(id, { tracker });
  }

  /** The later of `live` and the last version so far, which it then is. */
  newest(id: string, live: KubeObject | undefined): KubeObject | undefined {
    const followed = this.followed.get(id);
    if (followed === undefined) return live;
    const held = followed.last?.metadata.resourceVersion ?? '0';
    if (live && compareRevisions(live.metadata.resourceVersion, held) > 0) followed.last = live;
    return followed.last;
  }

  forget(id: string): void {
    this.followed.get(id)?.tracker.stop();
    this.followed.delete(id);
  }

  stop(): void {
    for (const id of [...this.followed.keys()]) this.forget(id);
  }
}
