import { isLoading } from '../../cache/policy-caches.js';
import { pauseMessage } from '../../model/gates.js';
import { entryFor } from '../../model/policy/binding-spec.js';
import type { TransportReport } from '../../model/resolution.js';
import { sharedKeys, wakeKey } from '../../model/wake-keys.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { DependencyFollower } from '../../stages/dependencies/follower.js';
import { NO_REFERENCES } from '../../stages/dependencies/resolve.js';
import { Selection } from '../../stages/select/selection.js';
import { count } from '../../util/text.js';
import { BindingWriter } from './binding-writer.js';
import type { PolicyDependencies } from './dependencies.js';
import { dependenciesFound } from './dependency-status.js';
import { cacheProblems, deletingMessage, missingObjectProblems, type SyncState } from './diagnosis.js';
import { LifecycleWriter } from './lifecycle-writer.js';
import type { PolicyMessage } from './messages.js';
import { patchersFor, type Patchers } from './patcher.js';
import type { PolicyGate, PolicyHandle } from './policy-gate.js';
import { ScopeNotice } from './scope-notice.js';
import { StatusWriter } from './status-writer.js';
import { StrategyRecorder } from './strategy-recorder.js';
import { suspendedDeletionMessage } from './suspension.js';

// A first Binding waits this long for its lists, so that it is not created empty.
const FIRST_LISTS_MS = 1_000;

/** Owns one name's resolution: hands each decision to its transport actor, and records it in the Binding. */
export class PolicyController implements Behaviour<PolicyMessage> {
  private readonly deps: PolicyDependencies;
  private readonly selection: Selection;
  private readonly patchers: Patchers;
  private readonly policyGates: readonly PolicyGate[];
  /** There is none if another controller writes the Bindings. */
  private readonly writer: BindingWriter | undefined;
  private readonly lifecycle: LifecycleWriter;
  private readonly status: StatusWriter;
  private readonly scopeNotice: ScopeNotice;
  private readonly recorder: StrategyRecorder;
  private report: TransportReport | undefined;
  /** The first decision that the present policy made with all its lists in. */
  private firstFullSerial: number | undefined;
  private waitsForLists = true;

  constructor(given: PolicyDependencies) {
    const { name, io, caches, telemetry } = given;
    const follower = new DependencyFollower({
      facts: caches,
      referencesIn: (...where) => caches.references?.referencesIn(...where) ?? NO_REFERENCES,
      watch: (namespace, onChange) => io.watch(wakeKey.references(namespace), onChange),
    });
    const conditionSources = [...given.conditionSources, dependenciesFound(follower, () => this.report?.remarks ?? [])];
    const deps = (this.deps = { ...given, conditionSources });
    const selection = new Selection(caches.policy(name), caches, (objects) => telemetry.matched(objects), follower);
    this.selection = selection;
    const { policy, binding } = (this.patchers = patchersFor(deps));
    const handle: PolicyHandle = {
      name,
      io,
      selection,
      canAnnotate: () => policy.task.free,
      annotate: (annotations) => policy.stored && policy.patch(policy.stored, { metadata: { annotations } }),
      changed: () => this.writer?.markDirty(),
    };
    this.policyGates = deps.policyGates.map((create) => create(handle));
    if (caches.desiredSource.writesBindings)
      this.writer = new BindingWriter(deps, selection, binding.task, this.policyGates);
    this.lifecycle = new LifecycleWriter(deps, this.patchers);
    this.status = new StatusWriter(deps, this.patchers, selection, () => this.syncState());
    this.scopeNotice = new ScopeNotice(deps);
    this.recorder = new StrategyRecorder(deps, policy);
    io.after(FIRST_LISTS_MS, () => (this.waitsForLists = false));
    for (const key of [...sharedKeys(name), ...conditionSources.flatMap((source) => source.wakeOn(name))])
      io.watch(key);
    for (const key of conditionSources.flatMap((source) => source.urgentOn?.(name) ?? []))
      io.watch(key, () => this.status.hurry());
  }

  receive(message: PolicyMessage): void {
    const { selection, writer } = this;
    switch (message.type) {
      case 'objectChanged':
      case 'namespaceChanged':
      case 'clusterChanged':
        return selection.receive(message);
      case 'transportStarted':
        if (!selection.resetting) this.deps.onDecision(selection.everything());
        return;
      case 'statusInputChanged':
        return;
      case 'policyChanged':
        selection.receive(message);
        writer?.policyChanged();
        this.firstFullSerial = undefined;
        break;
      case 'bindingChanged':
        writer?.bindingChanged(message.before, message.after);
        break;
      case 'transportReported':
        this.report = message.report;
        this.deps.caches.waits.set(this.deps.name, message.report.waits);
        break;
      case 'annotationsChanged':
    }
    for (const gate of this.policyGates) gate.invalidate();
  }

  reconcile(): void {
    const { caches, io, name } = this.deps;
    const { selection } = this;
    this.recorder.reconcile();
    if (this.recorder.pending) return this.status.reconcile();
    const decision = selection.step(() => io.yields());
    if (decision) {
      this.deps.onDecision(decision);
      this.writer?.decided();
      for (const gate of this.policyGates) gate.invalidate();
    }
    if (decision?.whole) this.noteResolved();
    const { policy } = selection;
    if (this.firstFullSerial === undefined && !selection.busy && !isLoading(caches, policy))
      this.firstFullSerial = selection.serial;
    // A `policyChanged` message is on its way, and nothing is written from a policy that is out of date.
    if (policy.version !== caches.policy(name).version) return;
    for (const gate of this.policyGates) gate.reconcile();
    const { suspended } = policy.guards;
    const gone = caches.delivers
      ? (this.report?.empty ?? false)
      : policy.source === 'none' && this.policyGates.every((gate) => gate.permits());
    this.lifecycle.reconcile(policy, gone && !suspended);
    const binding = this.patchers.binding.stored;
    const early = binding === undefined && this.firstFullSerial === undefined && this.waitsForLists;
    if (policy.source === 'policy' && !early && !suspended && binding?.metadata.deletionTimestamp === undefined)
      this.writer?.reconcile(binding);
    this.status.reconcile();
    this.scopeNotice.reconcile();
  }

  stop(): void {
    this.deps.caches.waits.delete(this.deps.name);
  }

  inspect(): Inspection {
    const { policy, entries, destinations } = this.selection;
    const { errors, settled, held } = this.syncState();
    const problems = [...errors, ...cacheProblems(this.deps, policy), ...(held === undefined ? [] : [held])];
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
    const source = { policy: 'the policy', binding: 'the Binding' }[policy.source as string];
    if (source) this.deps.io.note(`Generation ${policy.generation} of ${source} selects ${selected}`);
    else this.deps.io.note('Nothing selects for this name');
  }

  private syncState(): SyncState {
    const { caches, gates, conditionSources, name } = this.deps;
    const { selection, policyGates, report, firstFullSerial } = this;
    const { policy } = selection;
    const { suspended } = policy.guards;
    const writer = policy.source === 'policy' ? this.writer : undefined;
    const found = [
      ...policy.problems,
      ...conditionSources.flatMap((source) => source.problems?.(policy) ?? []),
      ...missingObjectProblems(caches, selection),
      caches.works.foreignMessage(name),
      ...(writer?.problems() ?? []),
      this.recorder.problem,
      this.patchers.binding.task.error,
      ...(report?.problems ?? []),
    ];
    const errors = [...new Set(found)].filter((error) => error !== undefined);
    const delivered = caches.delivers ? (report?.settledSerial ?? 0) : Infinity;
    const written = Math.min(writer?.settledSerial ?? Infinity, delivered);
    const settled =
      firstFullSerial !== undefined &&
      (suspended || (written >= firstFullSerial && policyGates.every((gate) => gate.decided)));
    const holding = writer?.holding === true || this.lifecycle.holding || (report?.paused ?? 0) > 0;
    const held =
      (holding ? pauseMessage(gates.holdOnAll()) : undefined) ?? policyGates.find((gate) => gate.reason)?.reason;
    const going = policy.source === 'none' ? deletingMessage(report) : undefined;
    const deleting = suspended ? suspendedDeletionMessage(caches, name) : going;
    const { undelivered = [], waits = [], conflicts = [] } = report ?? {};
    return { errors, settled, suspended, undelivered, waits, conflicts, held, deleting };
  }
}
