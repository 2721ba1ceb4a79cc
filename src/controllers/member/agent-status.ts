import { withConditions, type Condition } from '../../api/conditions.js';
import { groupOf } from '../../api/identity.js';
import type { Result } from '../../apply/action.js';
import { versionOf } from '../../apply/target.js';
import type { Catalog } from '../../model/catalog.js';
import { idOf, show } from '../../model/object-id.js';
import type { AgentStatus, FeedbackValue, ManifestStatus } from '../../model/work/wire.js';
import type { MemberWork, ObjectRequest } from './member-work.js';

const MAX_MESSAGE_LENGTH = 1_000;
const EXECUTOR = 'Bindery cannot act as the executor that this work names, and will not use its own wider rights.';
/** Conditions that are present only while they are true. */
const WHILE_TRUE_TYPES = ['Conflict', 'CountKept', 'Rejected', 'RemovalFailed', 'Unsupported'];
const APPLIED = conditionOf('Applied', 'True', 'AppliedManifestComplete', 'Apply manifest complete');
const AVAILABLE = conditionOf('Available', 'True', 'ResourceAvailable', 'Resource is available');
const NOT_AVAILABLE = conditionOf('Available', 'False', 'ResourceNotAvailable', 'Resource is not available');

/** A work's status as OCM's agent words it. `results` are in the order of its requests; `stuck` are failed removals. */
export function agentStatusOf(
  work: MemberWork,
  results: readonly Result[],
  stuck: readonly string[],
  catalog: Catalog | undefined,
  now: Date,
  feedbackOn: (request: ObjectRequest) => FeedbackValue[],
): AgentStatus {
  const observedGeneration = work.metadata.generation;
  const stored = new Map(work.status.resourceStatus?.manifests?.map((each) => [idOfStatus(each), each.conditions]));
  const failures: string[] = [];
  const conflicts: string[] = [];
  const rejections: string[] = [];
  const remarks: string[] = [];
  let missing = 0;
  const manifests = work.requests.flatMap((request, ordinal): ManifestStatus[] => {
    const { object } = request.desired;
    const result = results[ordinal];
    if (result === undefined) return [];
    const exists = 'live' in result && result.live !== undefined;
    const failure = result.state === 'failed' ? result : undefined;
    const problem = failure && `${show(object)}: ${failure.message}`;
    if (problem) failures.push(problem);
    if (problem && failure.reason === 'Conflict') conflicts.push(problem);
    if (problem && failure.lasting) rejections.push(problem);
    if (result.state === 'applied' && result.remark) remarks.push(`${show(object)}: ${result.remark}`);
    // An object that ran once and has since been deleted does not count as missing.
    if (!exists && failure) missing += 1;
    const conditions = [
      failure ? conditionOf('Applied', 'False', 'AppliedManifestFailed', failure.message) : APPLIED,
      exists ? AVAILABLE : NOT_AVAILABLE,
    ];
    const { apiVersion, kind, name } = object;
    const type = catalog?.findKind(apiVersion, kind);
    const namespace = type ? (type.namespaced ? object.namespace || 'default' : '') : object.namespace;
    const [group, version] = [groupOf(apiVersion), versionOf(apiVersion)];
    const resourceMeta = { ordinal, group, version, kind, resource: type?.resource ?? '', namespace, name };
    const values = feedbackOn(request);
    const feedback = values.length > 0 && { statusFeedback: { values } };
    return [{ resourceMeta, conditions: withConditions(stored.get(request.id) ?? [], conditions, now), ...feedback }];
  });
  const total = work.requests.length;
  const unavailable = `${work.refused ? total : missing} of ${total} resources are not available`;
  const unsupported = work.unsupported.join(', ');
  const conditions = [
    failures.length === 0 && !work.refused
      ? conditionOf('Applied', 'True', 'AppliedManifestWorkComplete', 'Apply manifest work complete')
      : conditionOf('Applied', 'False', 'AppliedManifestWorkFailed', work.refused ? EXECUTOR : summary(failures)),
    missing === 0 && !work.refused
      ? conditionOf('Available', 'True', 'ResourcesAvailable', 'All resources are available')
      : conditionOf('Available', 'False', 'ResourcesNotAvailable', unavailable),
    ...whileTrue('Conflict', 'AnotherHub', summary(conflicts)),
    ...whileTrue('CountKept', 'PossibleDefault', summary(remarks)),
    ...whileTrue('Rejected', 'NeedsChange', summary(rejections)),
    ...whileTrue('RemovalFailed', 'RemovalFailed', summary(stuck)),
    ...whileTrue('Unsupported', 'UnsupportedField', unsupported && `A direct member does not honour ${unsupported}.`),
  ].map((each) => ({ ...each, observedGeneration }));
  const ended = WHILE_TRUE_TYPES.filter((type) => !conditions.some((each) => each.type === type));
  const kept = (work.status.conditions ?? []).filter(({ type }) => !ended.includes(type));
  return { conditions: withConditions(kept, conditions, now), resourceStatus: { manifests } };
}

function whileTrue(type: string, reason: string, message: string): Condition[] {
  return message === '' ? [] : [{ type, status: 'True', reason, message }];
}

/** The trip through UTF-8 mends a surrogate pair that the cut has split. */
function conditionOf(type: string, status: 'True' | 'False', reason: string, message: string): Condition {
  return { type, status, reason, message: Buffer.from(message.slice(0, MAX_MESSAGE_LENGTH)).toString() };
}

function summary([first = '', ...rest]: readonly string[]): string {
  return rest.length > 0 ? `${first.slice(0, MAX_MESSAGE_LENGTH - 30)} (and ${rest.length} more)` : first;
}

function idOfStatus({ resourceMeta: { group = '', kind = '', namespace = '', name = '' } }: ManifestStatus): string {
  return idOf({ apiVersion: `${group}/`, kind, namespace, name });
}
