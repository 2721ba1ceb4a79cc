import { sharedKeys, wakeKey } from '../../model/wake-keys.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { mergeDirty, type SelectionMessage } from '../../stages/select/selection.js';
import { Collector } from './collector.js';
import { Cutter } from './cutter.js';
import type { RevisionDependencies } from './dependencies.js';

export type RevisionMessage =
  | SelectionMessage
  /** An Override, a transform or a Namespace's labels. */
  | { readonly type: 'settingsChanged' }
  /** One of its revisions, chunks or works, or its PolicyState. */
  | { readonly type: 'storedChanged' };

export function mergeRevisionMessages(earlier: RevisionMessage, later: RevisionMessage): RevisionMessage {
  return earlier.type === 'objectChanged' && later.type === 'objectChanged'
    ? { ...later, ...mergeDirty(earlier, later) }
    : later;
}

/** Owns one policy's revisions: cuts them while it is staged, and collects them for as long as any is left. */
export class RevisionController implements Behaviour<RevisionMessage> {
  private cutter: Cutter | undefined;
  /** The UID of the policy that `cutter` serves. */
  private uid = '';
  private readonly collector: Collector;
  private told = '';

  constructor(private readonly deps: RevisionDependencies) {
    const { io, name } = deps;
    this.collector = new Collector(deps);
    for (const key of [...sharedKeys(name), wakeKey.lists, wakeKey.rollout(name)]) io.watch(key);
  }

  receive(message: RevisionMessage): void {
    if (message.type === 'storedChanged' || message.type === 'policyChanged') this.collector.schedule();
    if (message.type === 'settingsChanged') this.cutter?.invalidate();
    else if (message.type !== 'storedChanged') this.cutter?.objects.selection.receive(message);
  }

  reconcile(): void {
    const { caches, name, store } = this.deps;
    const { strategies, unfrozen, uid } = caches.policy(name);
    const isStaged = strategies.rollout.length > 0 && unfrozen === undefined;
    if (!isStaged || uid !== this.uid) this.cutter = undefined;
    if (isStaged) this.cutter ??= new Cutter(this.deps);
    this.uid = uid;
    const { cutter } = this;
    cutter?.reconcile();
    if (!cutter?.busy) this.collector.reconcile();
    const [head, problems] = [cutter?.head, cutter?.problem === undefined ? [] : [cutter.problem]];
    const text = JSON.stringify([head, problems]);
    if (text === this.told) return;
    this.told = text;
    if (head) store.heads.set(name, head);
    else store.heads.delete(name);
    this.deps.onChange(problems);
  }

  resync(): void {
    this.collector.schedule();
  }

  stop(): void {
    this.deps.store.release(this.deps.name);
    this.deps.onChange([]);
  }

  inspect(): Inspection {
    const { revisions, name } = this.deps;
    const head = this.cutter?.head;
    const problems = [this.cutter?.problem, this.collector.error].filter((problem) => problem !== undefined);
    const working = this.cutter === undefined ? 'collecting' : head?.isCurrent ? 'idle' : 'cutting';
    const state = {
      latest: head?.latest,
      revisions: [...revisions.under(name)].map(({ key }) => key).sort(),
      problems,
    };
    return { phase: problems.length > 0 ? 'failing' : working, state };
  }
}
