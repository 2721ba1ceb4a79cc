import type { Metadata } from '../../api/object.js';
import type { Binding, BindingPolicy } from '../../api/policy.js';
import type { Cached, Lister } from '../../cache/cache.js';
import type { CacheReader } from '../../cache/caches.js';
import { runWrite, writeThrough } from '../../cache/write-through.js';
import { isLive } from '../../model/policy/compile.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import { Task } from '../../runtime/task.js';

export type Stored = Cached & { readonly metadata: Metadata };

/** Patches one name's object in a cache. Each patch is conditional on the version that it was computed from. */
export class Patcher<T extends Stored> {
  readonly task: Task;

  constructor(
    private readonly context: ActorContext,
    readonly cache: Lister<T>,
  ) {
    this.task = new Task(context.io);
  }

  get stored(): T | undefined {
    return this.cache.items.get(this.context.name);
  }

  patch(stored: T, patch: { metadata?: object; status?: object }, onWritten?: () => void): void {
    const { client, type } = this.cache.source;
    const { name, uid, resourceVersion } = stored.metadata;
    const body = { ...patch, metadata: { ...patch.metadata, uid, resourceVersion } };
    const sent = client.mergePatch(type, { name }, body, patch.status && 'status');
    // The reply to the write that takes off the last finalizer has the old version, although nothing was undone.
    const before = isLive(stored) ? resourceVersion : undefined;
    runWrite(this.task, writeThrough(this.cache, { name }, stored, sent), before, onWritten);
  }
}

export interface Patchers {
  readonly policy: Patcher<BindingPolicy & Cached>;
  readonly binding: Patcher<Binding & Cached>;
}

export function patchersFor(deps: ActorContext & { caches: CacheReader<'policies' | 'bindings'> }): Patchers {
  return { policy: new Patcher(deps, deps.caches.policies), binding: new Patcher(deps, deps.caches.bindings) };
}
