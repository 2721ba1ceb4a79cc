import { POLICY_STATES, type PolicyState, type PolicyStateSpec } from '../../api/policy-state.js';
import { REVISION_CHUNKS, REVISIONS } from '../../api/revision.js';
import { unlessMissing, wins } from '../../kube/requests.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { Debounce } from '../../runtime/debounce.js';
import { Task } from '../../runtime/task.js';
import { count } from '../../util/text.js';
import type { RevisionDependencies } from './dependencies.js';
import { findGarbage, type Garbage, type GarbageFacts } from './garbage.js';
import { listChunks, listMarks, listRevisions } from './lists.js';

// A rollout changes its state and its works many times, and nothing waits for a collection.
const PAUSE_MS = 1_000;
// A restore creates the revisions before their policy.
const UNCLAIMED_MS = 10 * 60_000;

/** Deletes the revisions and chunks of one policy that nothing needs. The caches find them, and live reads decide. */
export class Collector {
  private readonly task: Task;
  private readonly pause: Debounce;
  private isDue = false;
  private hasSeenPolicy = false;

  constructor(private readonly deps: RevisionDependencies) {
    this.task = new Task(deps.io);
    this.pause = new Debounce(deps.io, () => (this.isDue = true));
    this.schedule();
  }

  get error(): string | undefined {
    return this.task.error;
  }

  schedule(): void {
    this.pause.schedule(PAUSE_MS);
  }

  reconcile(): void {
    const { caches, name, revisions, chunks, io } = this.deps;
    const { works, rollouts, policies } = caches;
    this.hasSeenPolicy ||= policies.items.has(name);
    if (!this.isDue || !this.task.free || !works.knows(name) || !revisions.synced || !chunks.synced) return;
    this.isDue = false;
    if (!this.hasSeenPolicy) this.pause.schedule(UNCLAIMED_MS / 10);
    const cached = findGarbage({
      ...this.factsOf(caches.policy(name), rollouts.states.items.get(name)?.spec),
      marks: [...works.clustersOf(name)].flatMap((each) =>
        works.inMailbox(name, each).flatMap(({ rollout }) => rollout ?? []),
      ),
      revisions: [...revisions.under(name)],
      chunks: [...chunks.under(name)],
    });
    if (cached.revisions.length + cached.chunks.length === 0) return this.task.reset();
    const onCollected = (gone: Garbage): void => {
      if (gone.revisions.length + gone.chunks.length === 0) return;
      io.note(
        `Deleted ${count(gone.revisions.length, 'revision')} and ${count(gone.chunks.length, 'chunk')} that nothing needs`,
      );
    };
    this.task.run(this.collect(cached), onCollected, () => this.schedule());
  }

  private factsOf(
    policy: CompiledPolicy,
    stored: PolicyStateSpec | undefined,
  ): Pick<GarbageFacts, 'history' | 'state' | 'notSince'> {
    const state = stored?.policyUid === policy.uid ? stored : undefined;
    const notSince = this.hasSeenPolicy ? Infinity : Date.now() - UNCLAIMED_MS;
    if (policy.unfrozen !== undefined || policy.source === 'frozen') return { history: 'all', state, notSince };
    const strategy = this.deps.caches.rollouts.strategyOf(policy);
    if (strategy === undefined) return { history: 0, state, notSince };
    const isKnown = state?.rollout !== undefined && strategy !== 'unknown' && !('problem' in strategy);
    // The newest always stays, since it may be one that is being written.
    return { history: isKnown ? Math.max(1, strategy.history) : 'all', state, notSince };
  }

  /**
   * The order of the reads matters. A revision is cut, then named in the PolicyState, and then in works, and it leaves
   * them in the same order, so one that is in use is met in some read. `writeRevision` tells why the chunks come first.
   */
  private async collect(cached: Garbage): Promise<Garbage> {
    const { deps } = this;
    const { wds, verifier, name } = deps;
    const chunks = cached.chunks.length > 0 ? await listChunks(deps) : [];
    const revisions = await listRevisions(deps);
    const stored = await unlessMissing(wds.get<PolicyState>(POLICY_STATES, { name }));
    const marks = cached.revisions.length > 0 ? await listMarks(deps) : undefined;
    const { result: policy, error } = await verifier.confirm((facts) => facts.policy(name));
    if (policy === 'unknown') throw new Error(error ?? `Policy ${name} keeps changing.`);
    const found = findGarbage({ ...this.factsOf(policy, stored?.spec), marks: marks ?? [], revisions, chunks });
    const garbage = { revisions: marks ? found.revisions : [], chunks: found.chunks };
    for (const each of garbage.revisions) await wins(wds.delete(REVISIONS, { name: each.key }, each));
    for (const each of garbage.chunks) await wins(wds.delete(REVISION_CHUNKS, { name: each.key }, each));
    return garbage;
  }
}
