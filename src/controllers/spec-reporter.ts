import { isDeepStrictEqual } from 'node:util';
import type { Cached, Lister } from '../cache/cache.js';
import { runWrite, writeThrough } from '../cache/write-through.js';
import type { ActorContext, Behaviour, Inspection } from '../runtime/behaviour.js';
import { Task } from '../runtime/task.js';

/** A cluster-scoped object whose status says only what is wrong with its spec. */
interface Reviewed extends Cached {
  readonly generation: number | undefined;
  readonly status: object | undefined;
}

/** By field of the status. */
export interface Remarks {
  readonly errors: readonly string[];
  readonly warnings?: readonly string[];
  /** The other fields, each whole. */
  readonly fields?: object;
}

/** Keeps one such object's status true. Any message makes it compare the status afresh. */
export abstract class SpecReporter<T extends Reviewed> implements Behaviour {
  private readonly task: Task;

  protected constructor(
    private readonly context: ActorContext,
    private readonly cache: Lister<T>,
  ) {
    this.task = new Task(context.io);
  }

  reconcile(): void {
    const { cache, task } = this;
    const { name, io } = this.context;
    const stored = cache.items.get(name);
    if (stored === undefined || !cache.synced || !task.free) return;
    const remarks = this.remarksOn(stored);
    const { errors, warnings, fields } = remarks;
    const status = {
      observedGeneration: stored.generation,
      errors: listOrNull(errors),
      ...(warnings && { warnings: listOrNull(warnings) }),
      ...fields,
    };
    if (isDeepStrictEqual(status, { errors: null, ...(warnings && { warnings: null }), ...stored.status })) return;
    const patch = { metadata: { resourceVersion: stored.resourceVersion }, status };
    const write = cache.source.client.mergePatch(cache.source.type, { name }, patch, 'status');
    const written = writeThrough(cache, { name }, stored, write);
    runWrite(task, written, stored.resourceVersion, () => {
      io.note('Wrote its status');
      this.onWritten?.(stored, remarks);
    });
  }

  inspect(): Inspection {
    const { error, running } = this.task;
    const stored = this.cache.items.get(this.context.name);
    const problems = [...(stored ? this.remarksOn(stored).errors : []), ...(error === undefined ? [] : [error])];
    return { phase: problems.length > 0 ? 'failing' : running ? 'writing' : 'idle', state: { problems } };
  }

  protected abstract remarksOn(stored: T): Remarks;

  protected onWritten?(before: T, remarks: Remarks): void;
}

function listOrNull(texts: readonly string[]): string[] | null {
  // Half a surrogate pair would come back as another character, and be written again for ever.
  return texts.length === 0 ? null : texts.map((text) => Buffer.from(text).toString());
}
