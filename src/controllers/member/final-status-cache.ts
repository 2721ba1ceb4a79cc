import { refTo } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { Target, Tracker } from '../../apply/target.js';
import { compareRevisions } from '../../kube/revision.js';
import type { Named } from '../../model/object-id.js';

/** Keeps the last version of objects that run once: a Job can finish, and go by its TTL, between an actor's turns. */
export class FinalStatusCache {
  private readonly tracked = new Map<string, { readonly tracker: Tracker; last?: KubeObject }>();

  constructor(private readonly target: Target) {}

  /** Tracks the object through the watch that the applier already has. */
  follow(id: string, { apiVersion, kind, namespace: given, name }: Named): void {
    const type = this.target.catalog?.findKind(apiVersion, kind);
    if (type === undefined || this.tracked.has(id)) return;
    const namespace = type.namespaced ? given || 'default' : undefined;
    const tracker = this.target.track({ key: refTo(type, namespace, name).key, type, namespace, name }, () => {
      const seen = tracker.read();
      if (typeof seen === 'object') this.newest(id, seen);
    });
    this.tracked.set(id, { tracker });
  }

  /** Records `live` if it is newer than the last version seen, and returns the newer of the two. */
  newest(id: string, live: KubeObject | undefined): KubeObject | undefined {
    const tracked = this.tracked.get(id);
    if (tracked === undefined) return live;
    const held = tracked.last?.metadata.resourceVersion ?? '0';
    if (live && compareRevisions(live.metadata.resourceVersion, held) > 0) tracked.last = live;
    return tracked.last;
  }

  forget(id: string): void {
    this.tracked.get(id)?.tracker.stop();
    this.tracked.delete(id);
  }

  stop(): void {
    for (const id of [...this.tracked.keys()]) this.forget(id);
  }
}
