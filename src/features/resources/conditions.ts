import type { Condition } from '../../api/conditions.js';
import type { KubeObject } from '../../api/object.js';
import type { Result } from '../../apply/action.js';
import type { Applier } from '../../apply/applier.js';
import { whyProgressing, whyUnhealthy } from '../../model/health/gardener.js';
import { show, type Named } from '../../model/object-id.js';
import { someOf } from '../../util/text.js';
import { isOn, type ManagedResource } from './api.js';
import type { OldPods } from './old-pods.js';
import type { Plan } from './plan.js';
import type { ReconcileError } from './sources.js';

const MAX_NAMED = 5;

function conditionOf(type: string): (status: Condition['status'], reason: string, message: string) => Condition {
  return (status, reason, message) => ({ type, status, reason, message });
}

const applied = conditionOf('ResourcesApplied');
const healthy = conditionOf('ResourcesHealthy');
const progressing = conditionOf('ResourcesProgressing');

export interface ObjectResult {
  readonly object: Named;
  /** None while its removal is held. */
  readonly result: Result | undefined;
}

function unchecked(message: string): Condition[] {
  return [healthy, progressing].map((make) => make('Unknown', 'ChecksPending', message));
}

export function whileIgnored(): Condition[] {
  const words = ['ManagedResourceIgnored', 'The annotation resources.gardener.cloud/ignore is set.'] as const;
  return [applied('True', ...words), healthy('True', ...words), progressing('False', ...words)];
}

export function whileApplying(): Condition[] {
  const message = 'The objects are being applied.';
  return [applied('Progressing', 'ApplyProgressing', message), ...unchecked(message)];
}

export function whileUnplanned({ reason, message }: ReconcileError): Condition[] {
  const stopped = 'Nothing is applied or pruned meanwhile.';
  return [applied('False', reason, `${message}. ${stopped}`), ...unchecked('The objects are not known.')];
}

const BEING_REMOVED = ['DeletionPending', 'The objects are being removed.'] as const;

/** `keepsApplied` is for a deletion that leaves the objects, which are then still as they were applied. */
export function whileClearing(removal: Condition | undefined, keepsApplied: boolean): Condition[] {
  const gone = applied('Progressing', 'DeletionPending', 'This class has let go of the objects.');
  const health = [healthy('False', ...BEING_REMOVED), progressing('True', ...BEING_REMOVED)];
  return keepsApplied ? health : [removal ?? gone, ...health];
}

/** Whether the stored conditions are those of `whileClearing`. */
export function reportsClearing({ status }: ManagedResource): boolean {
  const { type, reason } = healthy('False', ...BEING_REMOVED);
  return status.conditions?.some((condition) => condition.type === type && condition.reason === reason) ?? false;
}

export function whileServing(plan: Plan, applier: Applier, oldPods: OldPods, removal?: Condition): Condition[] {
  const outcomes = [...plan.wanted].map(([id, { object }]) => ({ object, result: applier.result(id) }));
  const failures = outcomes.filter(({ result }) => result?.state === 'failed');
  const first =
    failures.length === 0
      ? (removal ?? applied('True', 'ApplySucceeded', 'All objects are applied.'))
      : failures.some(isStuck)
        ? applied('False', 'ApplyFailed', list(failures.filter(isStuck)))
        : applied('Progressing', 'ApplyProgressing', list(failures));
  const kinds = [...new Set(plan.unknown.map(({ apiVersion, kind }) => `${apiVersion} ${kind}`))];
  const advice = 'correct the manifest, or install the CRD';
  const unpruned = `Nothing is pruned while the cluster does not serve ${someOf(kinds)}; ${advice}.`;
  const message = kinds.length > 0 && removal ? `${first.message} ${unpruned}` : first.message;
  return [{ ...first, message }, ...healthConditions(plan, applier, oldPods, first.status === 'True')];
}

/** What `ResourcesApplied` says for as long as objects remain to be removed. */
export function removalCondition(removals: ObjectResult[], hold: string | undefined): Condition | undefined {
  if (removals.length === 0) return undefined;
  if (removals.some(isStuck)) return applied('False', 'DeletionFailed', list(removals.filter(isStuck)));
  return applied('Progressing', 'DeletionPending', [list(removals), hold].filter(Boolean).join(' '));
}

function isStuck({ result }: ObjectResult): boolean {
  return result?.state === 'failed' && result.reason !== 'Waiting';
}

function list(outcomes: ObjectResult[]): string {
  const lines = outcomes.slice(0, MAX_NAMED).map(({ object, result }) => {
    if (result?.state === 'failed') return `${show(object)}: ${result.message}.`;
    if (result?.state !== 'deleting') return `${show(object)} is to be deleted.`;
    return `${show(object)} waits for ${result.live.metadata.finalizers?.join(', ') ?? 'its contents to go'}.`;
  });
  return [...lines, ...(outcomes.length > MAX_NAMED ? [`And ${outcomes.length - MAX_NAMED} more.`] : [])].join(' ');
}

/** A fault is reported at once, but health only once everything is applied and pruned. */
function healthConditions({ wanted }: Plan, applier: Applier, oldPods: OldPods, isApplied: boolean): Condition[] {
  let uncounted = false;
  let unhealthy: Condition | undefined;
  let rolling: Condition | undefined;
  for (const [id, { object, manifest }] of wanted) {
    const live = liveOf(id, applier);
    if (live === 'ran' || isOn(manifest.metadata, 'skip-health-check')) continue;
    if (live === 'unwatched') return unchecked(`${show(object)} cannot be seen.`);
    if (live === 'unseen') {
      unhealthy ??= healthy('False', `${object.kind}Missing`, `${show(object)} is missing.`);
    } else if (!isOn(live.metadata, 'skip-health-check')) {
      const [why, unfinished] = [whyUnhealthy(live), whyProgressing(live)];
      const pods = unfinished === undefined ? oldPods.countFor(live) : { why: unfinished };
      uncounted ||= pods === 'uncounted';
      const rollout = pods === 'uncounted' ? undefined : pods.why;
      if (why) unhealthy ??= healthy('False', `${object.kind}Unhealthy`, `${show(object)} is unhealthy: ${why}.`);
      if (rollout) rolling ??= progressing('True', `${object.kind}Progressing`, `${show(object)}: ${rollout}.`);
    }
  }
  const pending = ['Unknown', 'ChecksPending', 'Not all objects are applied or pruned yet.'] as const;
  unhealthy ??= isApplied ? healthy('True', 'ResourcesHealthy', 'All objects are healthy.') : healthy(...pending);
  if (!isApplied) rolling ??= progressing(...pending);
  // The stored condition stands until the Pods are counted, so that a restart writes nothing.
  if (!uncounted) rolling ??= progressing('False', 'ResourcesRolledOut', 'All objects have rolled out.');
  return rolling ? [unhealthy, rolling] : [unhealthy];
}

function liveOf(id: string, applier: Applier): KubeObject | 'ran' | 'unseen' | 'unwatched' {
  const result = applier.result(id);
  if (result?.state === 'applied' && result.live === undefined) return 'ran';
  if (result?.state === 'failed' && result.reason === 'NotServed') return 'unseen';
  return (result && 'live' in result ? result.live : undefined) ?? applier.seen(id);
}
