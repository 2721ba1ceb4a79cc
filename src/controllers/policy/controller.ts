import { isLoading } from '../../cache/policy-caches.js';
import { pauseMessage } from '../../model/gates.js';
import { entryFor } from '../../model/policy/binding-spec.js';
import type { TransportReport } from '../../model/resolution.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Selection } from '../../stages/select/selection.js';
import { count } from '../../util/text.js';
import { BindingWriter } from './binding-writer.js';
import type { PolicyDependencies } from './dependencies.js';
import { cacheProblems, deletingMessage, missingObjectProblems, type SyncState } from './diagnosis.js';
import type { PolicyMessage } from './messages.js';
import type { PolicyGate, PolicyHandle } from './policy-gate.js';
import { Records } from './records.js';
import { ScopeNotice } from './scope-notice.js';
import { StatusWriter } from './status-writer.js';
import { suspendedDeletionMessage } from './suspension.js';

// A first Binding waits this long for its lists, so that it is not born empty.
const FIRST_LISTS_MS = 1_000;

/** Owns one name's resolution: hands each decision to its transport actor, and records it in the Binding. */
export class PolicyController implements Behaviour<PolicyMessage> {
  private readonly selection: Selection;
  private readonly records: Records;
  private readonly policyGates: readonly PolicyGate[];
  private readonly writer: BindingWriter;
  private readonly status: StatusWriter;
  private readonly scopeNotice: ScopeNotice;
  private report: TransportReport | undefined;
  /** The first decision that the present policy made with all its lists in. */
  private goal: number | undefined;
  private waitsForLists = true;

  constructor(private readonly at: PolicyDependencies) {
    const { name, io, hub, telemetry } = at;
    const selection = (this.selection = new Selection(hub.policy(name), hub, (objects) => telemetry.matched(objects)));
    const records = (this.records = new Records(at));
    const handle: PolicyHandle = {
      name,
      io,
      selection,
      canAnnotate: () => records.policyTask.free,
      annotate: (annotations) => records.annotatePolicy(annotations),
      changed: () => this.writer.touch(),
    };
    this.policyGates = at.policyGates.map((create) => create(handle));
    this.writer = new BindingWriter(at, selection, records.bindingTask, this.policyGates);
    this.status = new StatusWriter(at, records, selection, () => this.syncState());
    this.scopeNotice = new ScopeNotice(at);
    io.after(FIRST_LISTS_MS, () => (this.waitsForLists = false));
    for (const key of [wakeKey.sharedLists, ...at.conditionSources.flatMap((source) => source.wakeOn(name))])
      io.watch(key);
  }

  receive(message: PolicyMessage): void {
    const { selection, writer } = this;
    switch (message.type) {
      case 'objectChanged':
      case 'namespaceChanged':
      case 'clusterChanged':
        return selection.receive(message);
      case 'transportStarted':
        if (!selection.resetting) this.at.onDecision(selection.everything());
        return;
      case 'statusInputChanged':
        return;
      case 'policyChanged':
        selection.receive(message);
        writer.policyChanged();
        this.goal = undefined;
        break;
      case 'bindingChanged':
        writer.bindingChanged(message.before, message.after);
        break;
      case 'transportReported':
        this.report = message.report;
        break;
      case 'annotationsChanged':
    }
    for (const gate of this.policyGates) gate.invalidate();
  }

  reconcile(): void {
    const { hub, io, name } = this.at;
    const { selection, records } = this;
    const decision = selection.step(() => io.yields());
    if (decision) {
      this.at.onDecision(decision);
      this.writer.decided();
      for (const gate of this.policyGates) gate.invalidate();
    }
    if (decision?.whole) this.noteResolved();
    const { policy } = selection;
    if (this.goal === undefined && !selection.busy && !isLoading(hub, policy)) this.goal = selection.serial;
    // The news of a newer claim is on its way.
    if (policy.version !== hub.policy(name).version) return;
    for (const gate of this.policyGates) gate.reconcile();
    const { suspended } = policy.guards;
    const gone = hub.transports
      ? (this.report?.empty ?? false)
      : policy.source === 'none' && this.policyGates.every((gate) => gate.permits());
    records.reconcile(policy, gone && !suspended);
    const { binding } = records;
    const early = binding === undefined && this.goal === undefined && this.waitsForLists;
    if (policy.source === 'policy' && !early && !suspended && binding?.metadata.deletionTimestamp === undefined)
      this.writer.reconcile(binding);
    this.status.reconcile();
    this.scopeNotice.reconcile();
  }

  inspect(): Inspection {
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

  private noteResolved(): void {
    const { policy, entries, destinations } = this.selection;
    const selected = `${count(entries.size, 'object')} for ${count(destinations.size, 'cluster')}`;
    const wish = { policy: 'the policy', binding: 'the Binding' }[policy.source as string];
    this.at.io.note(
      wish ? `Generation ${policy.generation} of ${wish} selects ${selected}` : 'Nothing selects for this name',
    );
  }

  private syncState(): SyncState {
    const { hub, gates, conditionSources, name } = this.at;
    const { selection, writer, records, policyGates, report, goal } = this;
    const writes = selection.policy.source === 'policy';
    const errors = [
      ...selection.policy.problems,
      ...conditionSources.flatMap((source) => source.problems?.(selection.policy) ?? []),
      ...missingObjectProblems(hub, selection),
      hub.works.foreignMessage(name),
      ...(writes ? writer.problems() : []),
      records.bindingTask.error,
      ...(report?.problems ?? []),
    ].filter((error) => error !== undefined);
    const reached = (serial: number | undefined): boolean => goal !== undefined && (serial ?? 0) >= goal;
    const { suspended } = selection.policy.guards;
    const written =
      (!writes || reached(writer.settledSerial)) && reached(hub.transports ? report?.settledSerial : goal);
    const settled = suspended ? goal !== undefined : written && policyGates.every((gate) => gate.decided);
    const holding = (writes && writer.holding) || records.holding || (report?.paused ?? 0) > 0;
    const going = selection.policy.source === 'none' ? deletingMessage(report) : undefined;
    const deleting = suspended ? suspendedDeletionMessage(hub, name) : going;
    const undelivered = report?.undelivered ?? [];
    const waits = report?.waits ?? [];
    const held =
      (holding ? pauseMessage(gates.holdDeletion({})) : undefined) ?? policyGates.find((gate) => gate.reason)?.reason;
    return { errors, settled, suspended, undelivered, waits, held, deleting };
  }
}
