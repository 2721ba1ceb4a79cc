import { RemovalLimiter } from '../../features/guards/removal-limiter.js';
import type { Workplace } from '../../hub/workplace.js';
import { entryFor } from '../../model/policy/binding-spec.js';
import type { Decision } from '../../model/resolution.js';
import type { Behaviour, Post } from '../../runtime/behaviour.js';
import { Selection } from '../../stages/select/selection.js';
import { count } from '../../util/text.js';
import { addDecision, type TransportNews, type TransportReport } from '../transport/messages.js';
import { BindingWriter } from './binding-writer.js';
import {
  cacheProblems,
  deletingMessage,
  foreignWorksMessage,
  isLoading,
  missingObjectProblems,
  needsProblems,
  type SyncState,
} from './diagnosis.js';
import type { PolicyNews } from './messages.js';
import { Records } from './records.js';
import { StatusWriter } from './status-writer.js';
import { suspendedDeletionMessage } from './suspension.js';

// A first Binding waits this long for its lists, so that it is not born empty.
const FIRST_LISTS_MS = 1_000;

/** Owns one name's resolution: hands each decision to its transport actor, and records it in the Binding. */
export class Policy implements Behaviour<PolicyNews> {
  private readonly selection: Selection;
  private readonly records: Records;
  private readonly limiter: RemovalLimiter;
  private readonly writer: BindingWriter;
  private readonly status: StatusWriter;
  private report: TransportReport | undefined;
  /** The first decision that the present claim made with all its lists in. */
  private goal: number | undefined;
  private waitsForLists = true;

  constructor(
    private readonly at: Workplace,
    private readonly toTransport: Post<TransportNews>,
  ) {
    this.selection = new Selection(at.hub.policy(at.name), at.hub);
    this.records = new Records(at);
    this.limiter = new RemovalLimiter(at, this.selection, this.records, () => this.writer.touch());
    this.writer = new BindingWriter(at, this.selection, this.records.bindingTask, this.limiter);
    this.status = new StatusWriter(at, this.records, this.selection, () => this.syncState());
    at.io.after(FIRST_LISTS_MS, () => (this.waitsForLists = false));
  }

  receive(news: PolicyNews): void {
    const { selection, writer } = this;
    if (news.policy) {
      selection.reset(this.at.hub.policy(this.at.name));
      writer.policyChanged();
      this.goal = undefined;
    }
    for (const touch of news.touches.values()) selection.touch(touch);
    for (const namespace of news.namespaces) selection.touchNamespace(namespace);
    selection.touchClusters(news.clusters);
    if (news.binding) writer.bindingChanged(news.binding.before, news.binding.after);
    if (news.policy || news.leave || news.report || news.binding) this.limiter.touch();
    this.report = news.report ?? this.report;
    if (news.resend && !selection.resetting) this.handOn(selection.everything());
  }

  reconcile(): void {
    const { hub, io, name } = this.at;
    const { selection, records } = this;
    const decision = selection.step(() => io.yields());
    if (decision) {
      this.handOn(decision);
      this.writer.decided();
      this.limiter.touch();
    }
    if (decision?.whole) this.noteResolved();
    const { policy } = selection;
    if (this.goal === undefined && !selection.busy && !isLoading(hub, policy)) this.goal = selection.serial;
    // The news of a newer claim is on its way.
    if (policy.version !== hub.policy(name).version) return;
    this.limiter.reconcile();
    const { suspended } = policy.guards;
    const gone = hub.transports ? (this.report?.empty ?? false) : policy.source === 'none' && this.limiter.permits();
    records.reconcile(policy, gone && !suspended);
    const { binding } = records;
    const early = binding === undefined && this.goal === undefined && this.waitsForLists;
    if (policy.source === 'policy' && !early && !suspended && binding?.metadata.deletionTimestamp === undefined)
      this.writer.reconcile(binding);
    this.status.reconcile();
  }

  inspect(): ReturnType<Behaviour<PolicyNews>['inspect']> {
    const { policy, entries, destinations } = this.selection;
    const { errors, settled, held } = this.syncState();
    const problems = [...errors, ...cacheProblems(this.at.hub, policy), ...(held === undefined ? [] : [held])];
    const working = problems.length > 0 ? 'failing' : settled ? 'synced' : 'resolving';
    const phase = policy.guards.suspended ? 'suspended' : policy.source === 'none' ? 'removing' : working;
    return {
      phase,
      state: {
        source: policy.source,
        generation: policy.generation,
        get objects() {
          return [...entries.values()].map(({ object, modulation }) => entryFor(object, modulation));
        },
        destinations: [...destinations.keys()].sort(),
        problems,
      },
    };
  }

  private handOn(decision: Decision): void {
    this.toTransport((news) => addDecision(news, decision));
  }

  private noteResolved(): void {
    const { policy, entries, destinations } = this.selection;
    const selected = `${count(entries.size, 'object')} for ${count(destinations.size, 'cluster')}`;
    const wish = { policy: 'the policy', binding: 'the Binding' }[policy.source as string];
    this.at.io.note(
      wish ? `Generation ${policy.generation} of ${wish} selects ${selected}` : 'Nothing selects for this name',
    );
  }

  private syncState(): SyncState {
    const { hub, guard, name } = this.at;
    const { selection, writer, records, limiter, report, goal } = this;
    const writes = selection.policy.source === 'policy';
    const errors = [
      ...selection.policy.problems,
      ...needsProblems(hub, selection.policy),
      ...missingObjectProblems(hub, selection),
      foreignWorksMessage(hub, name),
      ...(writes ? writer.problems() : []),
      records.bindingTask.error,
      ...(report?.problems ?? []),
    ].filter((error) => error !== undefined);
    const reached = (serial: number | undefined): boolean => goal !== undefined && (serial ?? 0) >= goal;
    const { suspended } = selection.policy.guards;
    const written =
      (!writes || reached(writer.settledSerial)) && reached(hub.transports ? report?.settledSerial : goal);
    const settled = suspended ? goal !== undefined : written && limiter.decided;
    const holding = (writes && writer.holding) || records.holding || report?.holding;
    const going = selection.policy.source === 'none' ? deletingMessage(report) : undefined;
    const deleting = suspended ? suspendedDeletionMessage(hub, name) : going;
    const undelivered = report?.undelivered ?? [];
    const waits = report?.waits ?? [];
    const limited = limiter.reason;
    const held = (holding ? guard.reason : undefined) ?? limited;
    return {
      errors,
      settled,
      suspended,
      undelivered,
      waits,
      held,
      limited: held !== undefined && held === limited,
      deleting,
    };
  }
}
