import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition } from '../../api/conditions.js';
import type { ResourceType } from '../../api/object.js';
import type { Binding, BindingPolicy, ReportedStatus } from '../../api/policy.js';
import { BINDINGS, POLICIES } from '../../api/well-known.js';
import { rollupOf } from '../../cache/rollup.js';
import type { CrdSchema } from '../../kube/crds.js';
import type { Selection } from '../../stages/select/selection.js';
import { storable } from '../../util/text.js';
import type { PolicyDependencies } from './dependencies.js';
import {
  cacheProblems,
  clusterStates,
  describeWait,
  memberFailures,
  memberRemark,
  readyCondition,
  SUSPENDED_MESSAGE,
  syncedCondition,
  type SyncState,
} from './diagnosis.js';
import { noticesFor } from './notices.js';
import type { Records } from './records.js';

const MAX_ERRORS = 20;
// Somebody is probably waiting on a new generation. Later changes are merged, so that status never competes with them.
const NEW_GENERATION_DELAY_MS = 10;
const DELAY_MS = 500;
// Until a generation has settled its problems are only partly known, and a restart must not make them flicker.
const PATIENCE_MS = 2_000;
const SUSPENDED = 'Suspended';

/** Keeps the status of a policy and of its Binding true. */
export class StatusWriter {
  private timer: { delayMs: number } | 'due' | undefined;
  private patience: { version: string; over: boolean } | undefined;

  constructor(
    private readonly at: PolicyDependencies,
    private readonly records: Records,
    private readonly selection: Selection,
    private readonly syncState: () => SyncState,
  ) {}

  /** Call after anything may have changed. */
  reconcile(): void {
    if (this.timer === 'due') {
      this.timer = undefined;
      this.write();
      return;
    }
    const { policy, binding } = this.records;
    const observed = this.at.hub.resolves && policy ? policy : binding;
    const isNew = observed?.status?.observedGeneration !== observed?.metadata.generation;
    const delayMs = isNew ? NEW_GENERATION_DELAY_MS : DELAY_MS;
    if (this.timer !== undefined && this.timer.delayMs <= delayMs) return;
    const timer = (this.timer = { delayMs });
    this.at.io.after(delayMs, () => {
      if (this.timer === timer) this.timer = 'due';
    });
  }

  private write(): void {
    const { hub } = this.at;
    const { policy } = this.selection;
    const syncState = this.syncState();
    if (policy.version !== hub.policy(policy.name).version || !(syncState.settled || this.isOutOfPatience())) return;
    const ofCaches = cacheProblems(hub, policy);
    const { conditionSources } = this.at;
    const view = { policy, held: syncState.held, storedConditions: this.records.policy?.status?.conditions ?? [] };
    const answers = conditionSources.map((source) => source.conditions?.(view) ?? []);
    if (answers.includes('unknown') && !this.isOutOfPatience()) return;
    const ofFeatures = answers.flatMap((answer) => (answer === 'unknown' ? [] : answer));
    if (hub.resolves) this.writePolicy(syncState, ofCaches, ofFeatures);
    // A Binding's status belongs to whoever delivers it. Trouble with a cache is told once, on the policy if there is one.
    const alone = [...ofCaches, ...syncState.waits.map(describeWait), ...this.problemsIn(ofFeatures)];
    if (hub.transports) this.writeBinding(policy.source === 'binding' ? withErrors(syncState, alone) : syncState);
  }

  private isOutOfPatience(): boolean {
    const { version } = this.selection.policy;
    if (this.patience?.version !== version) {
      const patience: StatusWriter['patience'] = { version, over: false };
      this.patience = patience;
      this.at.io.after(PATIENCE_MS, () => (patience.over = true));
    }
    return this.patience.over;
  }

  private writePolicy(own: SyncState, ofCaches: readonly string[], ofFeatures: readonly Condition[]): void {
    const { hub, conditionSources } = this.at;
    const { policy, binding, policyTask } = this.records;
    if (policy === undefined || !policyTask.free) return;
    const ofOtherTransport = hub.transports ? [] : (binding?.status?.errors ?? []);
    const syncState = withErrors(own, [...ofCaches, ...ofOtherTransport]);
    const going = policy.metadata.deletionTimestamp !== undefined;
    const nothingNew =
      going || (!syncState.settled && policy.status?.observedGeneration === policy.metadata.generation);
    const paused = syncState.suspended || (syncState.held ?? syncState.deleting) !== undefined;
    if (nothingNew && syncState.errors.length === 0 && !paused) return;
    const synced = syncedCondition(syncState);
    // They are errors, but not of syncing: the mailboxes hold what they should.
    const failures = memberFailures(hub, this.at.name);
    const ofSources = conditionSources.flatMap(({ waits }) =>
      waits
        ? [...this.selection.destinations.keys()].sort().flatMap((cluster) => waits(this.selection.policy, cluster))
        : [],
    );
    const waits = [...syncState.waits, ...ofSources];
    const states = clusterStates(hub, this.selection, { ...syncState, waits });
    const findings = [
      synced,
      readyCondition(hub, states, synced, failures, waits, memberRemark(hub, this.at.name)),
      ...ofFeatures,
    ];
    if (syncState.suspended) {
      const [reason, message] = syncState.deleting
        ? ['Deleting', syncState.deleting]
        : ['Annotated', SUSPENDED_MESSAGE];
      findings.push({ type: SUSPENDED, status: 'True', reason, message });
    }
    const { entries, destinations } = this.selection;
    const schema = hub.schemas.policy;
    const counts = {
      ...(schema?.keeps('status.objects') && { objects: entries.size, clusters: destinations.size }),
      ...(schema?.keeps('status.rollup') && hub.transports && { rollup: rollupOf(states.values()) }),
    };
    const patch = patchFor(
      policy.status,
      policy.metadata.generation,
      withErrors(syncState, [
        ...failures,
        ...waits.filter(({ failed }) => failed).map(describeWait),
        ...this.problemsIn(ofFeatures),
      ]),
      findings,
      counts,
      schema,
      this.optionalTypes,
    );
    if (patch) this.records.writeStatus('policy', policy, patch, () => this.notify(POLICIES, policy, patch));
  }

  private writeBinding(syncState: SyncState): void {
    const { binding, bindingTask } = this.records;
    if (binding === undefined || !bindingTask.free) return;
    // One that is being deleted says what it waits for, unless a policy does.
    const explains = syncState.deleting !== undefined && this.records.policy === undefined;
    if (binding.metadata.deletionTimestamp !== undefined && !explains) return;
    if (!syncState.settled && syncState.errors.length === 0) return;
    const { status, metadata } = binding;
    const patch = patchFor(
      status,
      metadata.generation,
      syncState,
      [syncedCondition(syncState)],
      {},
      this.at.hub.schemas.binding,
      this.optionalTypes,
    );
    const alone = this.records.policy === undefined || !this.at.hub.resolves;
    if (patch)
      this.records.writeStatus('binding', binding, patch, () => alone && this.notify(BINDINGS, binding, patch));
  }

  /** Conditions that are present only while they apply. */
  private get optionalTypes(): string[] {
    return [SUSPENDED, ...this.at.conditionSources.flatMap((source) => source.optionalTypes ?? [])];
  }

  private problemsIn(conditions: readonly Condition[]): string[] {
    const { optionalTypes } = this;
    return conditions.flatMap(({ type, status, message }) =>
      status === 'False' && optionalTypes.includes(type) ? [message] : [],
    );
  }

  private notify(
    of: ResourceType,
    { metadata, status }: Binding | BindingPolicy,
    patch: Record<string, unknown>,
  ): void {
    const { wds, telemetry } = this.at.hub;
    for (const told of noticesFor(status?.conditions ?? [], (patch.conditions ?? []) as Condition[])) {
      telemetry.notify({ client: wds, of, object: metadata, ...told });
    }
  }
}

function withErrors(syncState: SyncState, more: readonly string[]): SyncState {
  return { ...syncState, errors: [...syncState.errors, ...more] };
}

/** A merge patch, or undefined if the stored status says this already. */
function patchFor(
  stored: ReportedStatus | undefined,
  observedGeneration: number | undefined,
  syncState: SyncState,
  findings: readonly Condition[],
  counts: Pick<ReportedStatus, 'objects' | 'clusters' | 'rollup'>,
  schema: CrdSchema | undefined,
  optionalTypes: readonly string[],
): Record<string, unknown> | undefined {
  const all = [...new Set(syncState.errors)];
  const errors = all.slice(0, MAX_ERRORS).map((error) => storable(error));
  if (all.length > MAX_ERRORS) errors.push(`… and ${all.length - MAX_ERRORS} more.`);
  const brief = findings.map((finding) => ({ ...finding, message: storable(finding.message) }));
  // If the CRD may not be read, a status with no conditions shows that they are pruned.
  const keepsConditions = schema?.keeps('status.conditions') ?? (stored === undefined || 'conditions' in stored);
  const lasting = (stored?.conditions ?? []).filter(
    ({ type }) => !optionalTypes.includes(type) || findings.some((finding) => finding.type === type),
  );
  const conditions = keepsConditions && withConditions(lasting, brief, new Date());
  const status = {
    observedGeneration,
    errors: errors.length > 0 ? errors : null,
    ...counts,
    ...(conditions && { conditions }),
  };
  const storedFields: Record<string, unknown> = { ...stored };
  const same = Object.entries(status).every(([field, value]) => isDeepStrictEqual(storedFields[field] ?? null, value));
  return same ? undefined : status;
}
