import type { Condition } from '../../api/conditions.js';
import { describe } from '../../api/identity.js';
import { describeHealthRollup, healthRollupOf, worstFirst, type WorstHealth } from '../../cache/health.js';
import type { DeliveryView, Outcome } from '../../model/condition-source.js';
import { progressing, unknown } from '../../model/health/verdict.js';
import { obtain } from '../../util/collections.js';
import { someOf, storable } from '../../util/text.js';

const TYPE = 'Healthy';
const MOST_CAUSES = 3;
// Leaves room for the counts in a message that is cut at 1,000 characters.
const MOST_CAUSE_LENGTH = 900;
const STATUSES = { Healthy: 'True', Progressing: 'False', Failed: 'False', Unknown: 'Unknown' } as const;
// These name no object, so that a stream of edits changes the message no more often than that of Ready.
const PENDING = { health: progressing('NotApplied', 'the latest content is not applied yet') };
const FAILING = { health: progressing('NotApplied', 'the latest content cannot be applied; see the Ready condition') };
const NOT_SYNCED = { health: unknown('NotSynced', 'what it holds may not be the latest; see the Synced condition') };

/** An outcome with no clusters to count. */
export function unjudged(reason: string, message: string): Outcome {
  return { condition: { type: TYPE, status: 'Unknown', reason, message }, eventFor: () => undefined };
}

/** The policy's `Healthy` condition and `status.health`. `delivered` gives the health of what its works hold. */
export function healthOutcome(
  view: Omit<DeliveryView, 'policy'>,
  delivered: (cluster: string) => WorstHealth,
): Outcome {
  const clusters = [...view.clusters].map(([cluster, state]) => {
    const worst = delivered(cluster);
    if (worst.health.state === 'Failed' || state === 'unreachable') return { cluster, ...worst };
    if (state !== 'upToDate') return { cluster, ...(state === 'failing' ? FAILING : PENDING) };
    return { cluster, ...(worst.health.state === 'Healthy' && !view.isSynced ? NOT_SYNCED : worst) };
  }) as (WorstHealth & { cluster: string })[];
  const fields = { health: healthRollupOf(clusters.map(({ health }) => health.state)) };
  const [first] = clusters.sort((a, b) => worstFirst(a.health, b.health));
  if (first === undefined) return { ...unjudged('NoClusters', 'No ManagedCluster matches clusterSelectors.'), fields };
  const byCause = new Map<string, string[]>();
  for (const each of clusters) {
    if (each.health.state !== 'Healthy') obtain(byCause, causeOf(each), () => []).push(each.cluster);
  }
  let causes = '';
  for (const [cause, names] of [...byCause].slice(0, MOST_CAUSES)) {
    const sentence = `Cluster${names.length > 1 ? 's' : ''} ${someOf(names)}: ${cause}. `;
    if (causes !== '' && causes.length + sentence.length > MOST_CAUSE_LENGTH) break;
    causes += sentence;
  }
  const summary = causes === '' ? 'Every object is healthy on every cluster. ' : storable(causes, MOST_CAUSE_LENGTH);
  const message = `${summary}Clusters: ${describeHealthRollup(fields.health)}.`;
  const { state, reason } = first.health;
  const condition: Condition = {
    type: TYPE,
    status: STATUSES[state],
    reason: state === 'Unknown' ? reason : state,
    message,
  };
  return { condition, fields, eventFor: (stored) => eventFor(condition, stored, causeOf(first)) };
}

function causeOf({ ref, health }: WorstHealth): string {
  const cause = health.message || `it is ${health.state}`;
  return ref ? `${describe(ref)}: ${cause}` : cause;
}

/** Every release is Progressing and then Healthy, so only a failure and its end are worth an Event. */
function eventFor(condition: Condition, stored: Condition | undefined, cause: string): ReturnType<Outcome['eventFor']> {
  const { reason, status, message } = condition;
  const hadFailed = stored?.reason === 'Failed';
  if (reason === 'Failed')
    return hadFailed && stored.message.includes(cause) ? undefined : { type: 'Warning', reason: 'Unhealthy', message };
  return hadFailed && status !== 'Unknown' ? { type: 'Normal', reason: 'NoLongerFailed', message } : undefined;
}
