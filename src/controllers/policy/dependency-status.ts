import { describe } from '../../api/identity.js';
import type { Condition } from '../../api/conditions.js';
import type { ConditionSource, Outcome } from '../../model/condition-source.js';
import type { Wait } from '../../model/wait.js';
import type { DependencyFollower } from '../../stages/dependencies/follower.js';
import { someOf } from '../../util/text.js';
import { describeWait } from './diagnosis.js';

const TYPE = 'DependenciesFound';
const MOST_NAMED = 5;

/** The condition `DependenciesFound`. A missing object is no error, but references that cannot be read are. */
export function dependenciesFound(follower: DependencyFollower, remarks: () => readonly Wait[]): ConditionSource {
  return {
    optionalTypes: [TYPE],
    wakeOn: () => [],
    problems: () =>
      follower.summary().gaps.flatMap(({ verdict, message }) => (verdict === 'broken' ? `${message}.` : [])),
    outcome: ({ policy }, isLate) => {
      if (policy.dependencies === undefined) return undefined;
      if (follower.busy && !isLate()) return 'unknown';
      const condition = conditionOf(follower.summary());
      const [remark] = remarks();
      const message = remark ? `${condition.message} ${describeWait(remark)}` : condition.message;
      return { condition: { ...condition, message }, eventFor: (stored) => eventFor(condition, stored) };
    },
  };
}

function conditionOf({ missing, gaps: [gap] }: ReturnType<DependencyFollower['summary']>): Condition {
  const unread = gap && `${gap.message}. No object of the listed types is removed from that namespace meanwhile.`;
  if (missing.length > 0) {
    const names = missing.map(({ ref, user }) => `${describe(ref)} (for ${describe(user)})`);
    const message = `The hub has no ${someOf(names, MOST_NAMED)}. Create what is missing, unless the members have their own.`;
    return {
      type: TYPE,
      status: 'False',
      reason: 'DependencyMissing',
      message: unread ? `${message} ${unread}` : message,
    };
  }
  if (unread) return { type: TYPE, status: 'Unknown', reason: 'ReferencesUnknown', message: unread };
  return { type: TYPE, status: 'True', reason: 'Found', message: 'The hub has every object that is needed.' };
}

function eventFor(
  { status, reason, message }: Condition,
  stored: Condition | undefined,
): ReturnType<Outcome['eventFor']> {
  if (status !== 'True') return stored?.message.startsWith(message) ? undefined : { type: 'Warning', reason, message };
  return stored && stored.status !== 'True' ? { type: 'Normal', reason: TYPE, message } : undefined;
}
