import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition, type StoredCondition } from '../../api/conditions.js';
import type { ResourceType } from '../../api/object.js';
import type { Binding, BindingPolicy, ReportedStatus } from '../../api/policy.js';
import type { Cached } from '../../cache/cache.js';
import { rollupOf } from '../../cache/rollup.js';
import type { CrdSchema } from '../../kube/crds.js';
import type { Outcome } from '../../model/condition-source.js';
import { isLive } from '../../model/policy/compile.js';
import { Debounce } from '../../runtime/debounce.js';
import type { Notice } from '../../runtime/telemetry/events.js';
import type { Selection } from '../../stages/select/selection.js';
import { storable } from '../../util/text.js';
import type { PolicyDependencies } from './dependencies.js';
import {
  cacheProblems,
  CONFLICT,
  conflictConditions,
  describeWait,
  readyCondition,
  rolloutOf,
  SUSPENDED,
  suspendedCondition,
  syncedCondition,
  type SyncState,
} from './diagnosis.js';
import type { Patcher, Patchers } from './patcher.js';

const MAX_ERRORS = 20;
// Somebody is probably waiting on a new generation. Later changes are merged, so that status never competes with them.
const NEW_GENERATION_DELAY_MS = 10;
const DELAY_MS = 500;
// Until a generation has settled its problems are only partly known, and a restart must not make them flicker.
const PATIENCE_MS = 2_000;
// A look at an urgent change walks every cluster, so the next one waits this many times as long as the last one took.
const URGENT_PAUSE_FACTOR = 5;

type StatusPatch = Record<string, unknown>;
/** Starts a write. */
type Write = () => void;

/** Keeps the status of a policy and of its Binding true. */
export class StatusWriter {
  private due = false;
  private hasJustWritten = false;
  private isUrgent = false;
  private nextUrgentAt = 0;
  private readonly urgentPause: Debounce;
  private readonly debounce: Debounce;
  /** Pending while the status of the policy at `patienceVersion` may still wait for what is unknown. */
  private readonly patience: Debounce;
  private patienceVersion: string | undefined;
  /** Conditions that are present only while they apply. */
  private readonly optionalTypes: readonly string[];

  constructor(
    private readonly deps: PolicyDependencies,
    private readonly patchers: Patchers,
    private readonly selection: Selection,
    private readonly syncState: () => SyncState,
  ) {
    this.debounce = new Debounce(deps.io, () => (this.due = true));
    this.patience = new Debounce(deps.io);
    this.urgentPause = new Debounce(deps.io);
    this.optionalTypes = [
      SUSPENDED,
      CONFLICT,
      ...deps.conditionSources.flatMap((source) => source.optionalTypes ?? []),
    ];
  }

  /** An outcome may have a new reason. */
  hurry(): void {
    this.isUrgent = true;
  }

  /** Call after anything may have changed. */
  reconcile(): void {
    const policy = this.deps.caches.desiredSource.managed(this.patchers.policy.stored);
    if (this.due) {
      this.due = this.hasJustWritten = false;
      for (const write of this.writesFor(policy)) write();
      return;
    }
    if (this.isUrgent && this.patchers.policy.task.free) this.writeUrgent(policy);
    // The reply to a write seldom leaves anything more to say, and finding that out now saves waking up for it.
    const isDone = this.hasJustWritten && this.writesFor(policy).length === 0;
    this.hasJustWritten = false;
    if (isDone) return this.debounce.cancel();
    const observed = policy ?? this.patchers.binding.stored;
    const isNew = observed?.status?.observedGeneration !== observed?.metadata.generation;
    this.debounce.schedule(isNew ? NEW_GENERATION_DELAY_MS : DELAY_MS);
  }

  private writeUrgent(managed: (BindingPolicy & Cached) | undefined): void {
    const startedAt = performance.now();
    if (startedAt < this.nextUrgentAt) return this.urgentPause.schedule(this.nextUrgentAt - startedAt);
    this.isUrgent = false;
    const writes = this.writesFor(managed, true);
    // After a write the next one waits for its reply, which is pause enough.
    if (writes.length === 0) this.nextUrgentAt = startedAt + URGENT_PAUSE_FACTOR * (performance.now() - startedAt);
    for (const write of writes) write();
  }

  /** `managed` is the stored policy, if there is one and its status is Bindery's to write. */
  private writesFor(managed: (BindingPolicy & Cached) | undefined, onlyUrgent = false): Write[] {
    const { caches, conditionSources } = this.deps;
    const { policy } = this.selection;
    // The last owner's status stands until this one has the works to say otherwise.
    if (caches.delivers && caches.works.awaits(policy.name)) return [];
    const state = this.syncState();
    if (policy.version !== caches.policy(policy.name).version || !(state.settled || this.isOutOfPatience())) return [];
    const ofCaches = cacheProblems(this.deps, policy);
    const view = { policy, held: state.held, storedConditions: this.patchers.policy.stored?.status?.conditions ?? [] };
    const answers = conditionSources.map((source) => source.conditions?.(view) ?? []);
    if (answers.includes('unknown') && !this.isOutOfPatience()) return [];
    const ofFeatures = answers.flatMap((answer) => (answer === 'unknown' ? [] : answer));
    // A Binding's status belongs to whoever delivers it. Another transport's errors are repeated on the policy.
    const ofOtherTransport = caches.delivers ? [] : (this.patchers.binding.stored?.status?.errors ?? []);
    const policyState = withErrors(state, [...ofCaches, ...ofOtherTransport]);
    const ofPolicy = managed ? this.policyWrites(managed, policyState, ofFeatures, onlyUrgent) : [];
    if (!caches.delivers || onlyUrgent) return ofPolicy;
    // These are told once: on the policy if there is one, and otherwise on the Binding.
    const more = [...ofCaches, ...state.waits.map(describeWait), ...this.problemsIn(ofFeatures)];
    const bindingState = policy.source === 'binding' ? withErrors(state, more) : state;
    return [...ofPolicy, ...this.bindingWrites(bindingState, managed === undefined)];
  }

  private isOutOfPatience(): boolean {
    const { version } = this.selection.policy;
    if (this.patienceVersion !== version) {
      this.patienceVersion = version;
      this.patience.cancel();
      this.patience.schedule(PATIENCE_MS);
    }
    return !this.patience.pending;
  }

  private policyWrites(
    stored: BindingPolicy & Cached,
    state: SyncState,
    ofFeatures: readonly Condition[],
    onlyUrgent: boolean,
  ): Write[] {
    const { caches, conditionSources } = this.deps;
    const { policy, entries, destinations } = this.selection;
    const { metadata, status } = stored;
    if (!this.patchers.policy.task.free) return [];
    const nothingNew = !isLive(stored) || (!state.settled && status?.observedGeneration === metadata.generation);
    const paused = state.suspended || (state.held ?? state.deleting) !== undefined;
    if (nothingNew && state.errors.length === 0 && !paused) return [];
    const rollout = rolloutOf(this.deps, this.selection, state);
    const synced = syncedCondition(state);
    const view = { policy, clusters: rollout.states, isSynced: synced.status === 'True' };
    const answers = conditionSources.flatMap((source) => source.outcome?.(view, () => this.isOutOfPatience()) ?? []);
    const outcomes = answers.filter((answer) => answer !== 'unknown');
    if (outcomes.length < answers.length) return [];
    const ofOutcomes = outcomes.map(({ condition }) => condition);
    const isStored = ({ type, reason }: Condition): boolean =>
      status?.conditions?.some((each) => each.type === type && each.reason === reason) ?? false;
    if (onlyUrgent && ofOutcomes.every(isStored)) return [];
    const ready = readyCondition(synced, caches.delivers ? rollout : undefined);
    const conditions = [synced, ready, ...conflictConditions(state), ...ofFeatures, ...ofOutcomes];
    if (state.suspended) conditions.push(suspendedCondition(state));
    // These are listed as errors but leave `Synced` true, since the mailboxes hold what they should.
    const failedWaits = rollout.waits.filter(({ failed }) => failed).map(describeWait);
    const more = [...rollout.failures, ...failedWaits, ...this.problemsIn(ofFeatures)];
    const schema = caches.schemas.policy;
    const fields = outcomes.flatMap((outcome) => Object.entries(outcome.fields ?? {}));
    const patch = this.patchFor(stored, schema, [...state.errors, ...more], conditions, {
      ...(schema?.keeps('status.objects') && { objects: entries.size, clusters: destinations.size }),
      ...(schema?.keeps('status.rollup') && caches.delivers && { rollup: rollupOf(rollout.states.values()) }),
      ...Object.fromEntries(fields.filter(([field]) => schema?.keeps(`status.${field}`))),
    });
    return patch ? [() => this.write(this.patchers.policy, stored, patch, true, outcomes)] : [];
  }

  private bindingWrites(state: SyncState, sendsEvents: boolean): Write[] {
    const { policy, binding } = this.patchers;
    const { stored } = binding;
    if (stored === undefined || !binding.task.free) return [];
    // One that is being deleted says what it waits for, unless a policy does.
    const explains = state.deleting !== undefined && policy.stored === undefined;
    if (stored.metadata.deletionTimestamp !== undefined && !explains) return [];
    if (!state.settled && state.errors.length === 0) return [];
    const patch = this.patchFor(stored, this.deps.caches.schemas.binding, state.errors, [syncedCondition(state)]);
    return patch ? [() => this.write(binding, stored, patch, sendsEvents)] : [];
  }

  private write<T extends (Binding | BindingPolicy) & Cached>(
    patcher: Patcher<T>,
    stored: T,
    status: StatusPatch,
    sendsEvents: boolean,
    outcomes: readonly Outcome[] = [],
  ): void {
    patcher.patch(stored, { status }, () => {
      this.hasJustWritten = true;
      if (sendsEvents) this.notify(patcher.cache.source.type, stored, status, outcomes);
    });
  }

  /** A merge patch, or undefined if the stored status says this already. */
  private patchFor(
    { status: stored, metadata }: Binding | BindingPolicy,
    schema: CrdSchema | undefined,
    allErrors: readonly string[],
    updates: readonly Condition[],
    counts: Pick<ReportedStatus, 'objects' | 'clusters' | 'rollup'> = {},
  ): StatusPatch | undefined {
    const all = [...new Set(allErrors)];
    const errors = all.slice(0, MAX_ERRORS).map((error) => storable(error));
    if (all.length > MAX_ERRORS) errors.push(`… and ${all.length - MAX_ERRORS} more.`);
    const brief = updates.map((condition) => ({ ...condition, message: storable(condition.message) }));
    // If the CRD may not be read, a status with no conditions shows that they are pruned.
    const keepsConditions = schema?.keeps('status.conditions') ?? (stored === undefined || 'conditions' in stored);
    const lasting = (stored?.conditions ?? []).filter(
      ({ type }) => !this.optionalTypes.includes(type) || updates.some((condition) => condition.type === type),
    );
    const conditions = keepsConditions && withConditions(lasting, brief, new Date());
    const status = {
      observedGeneration: metadata.generation,
      errors: errors.length > 0 ? errors : null,
      ...counts,
      ...(conditions && { conditions }),
    };
    const before: StatusPatch = { ...stored };
    const same = Object.entries(status).every(([field, value]) => isDeepStrictEqual(before[field] ?? null, value));
    return same ? undefined : status;
  }

  private problemsIn(conditions: readonly Condition[]): string[] {
    return conditions.flatMap(({ type, status, message }) =>
      status === 'False' && this.optionalTypes.includes(type) ? [message] : [],
    );
  }

  private notify(
    of: ResourceType,
    { metadata, status }: Binding | BindingPolicy,
    patch: StatusPatch,
    outcomes: readonly Outcome[],
  ): void {
    const { wds, telemetry } = this.deps;
    for (const notice of noticesFor(status?.conditions ?? [], (patch.conditions ?? []) as Condition[], outcomes)) {
      telemetry.notify({ client: wds, of, object: metadata, ...notice });
    }
  }
}

function withErrors(state: SyncState, more: readonly string[]): SyncState {
  return { ...state, errors: [...state.errors, ...more] };
}

type PolicyEvent = Pick<Notice, 'type' | 'reason' | 'message'>;

const warning = (reason: string, { message }: Condition): PolicyEvent => ({ type: 'Warning', reason, message });
const normal = (reason: string, message: string): PolicyEvent => ({ type: 'Normal', reason, message });

/** The Events for a change of a policy's conditions. It compares with the stored ones, so a restart repeats none. */
function noticesFor(
  stored: readonly StoredCondition[],
  updates: readonly Condition[],
  outcomes: readonly Outcome[],
): PolicyEvent[] {
  const before = new Map(stored.map((old) => [old.type, old]));
  const events = updates.flatMap((condition) => {
    const old = before.get(condition.type);
    const changed = old?.reason !== condition.reason || old.message !== condition.message;
    const outcome = outcomes.find((each) => each.condition.type === condition.type);
    return (changed && (outcome ? outcome.eventFor(old) : noticeFor(condition, old))) || [];
  });
  const resumed = before.has('Suspended') && !updates.some(({ type }) => type === 'Suspended');
  return resumed ? [...events, normal('Resumed', 'Delivery goes on.')] : events;
}

function noticeFor(condition: Condition, old: StoredCondition | undefined): PolicyEvent | undefined {
  const { type, status, reason, message } = condition;
  switch (type) {
    case 'Synced':
      if (reason === 'ReconcileError') return warning(reason, condition);
      return old?.reason === 'ReconcileError' && status === 'True' ? normal('Recovered', message) : undefined;
    case 'Ready':
      return ['ApplyFailed', 'WaitFailed', 'Unreachable'].includes(reason) ? warning(reason, condition) : undefined;
    case 'RemovalsHeld':
      return status === 'True' ? warning(type, condition) : normal('RemovalsReleased', message);
    case CONFLICT:
      return warning(type, condition);
    case 'Suspended':
      return reason === 'Deleting' ? warning('DeletionSuspended', condition) : normal(type, message);
    default:
      return status === 'False' ? warning(reason, condition) : undefined;
  }
}
