import { withConditions, type Condition } from '../../api/conditions.js';
import { groupOf } from '../../api/identity.js';
import type { Result } from '../../apply/action.js';
import type { Catalog } from '../../model/catalog.js';
import { idOf, show } from '../../model/object-id.js';
import type { AgentReport, ManifestStatus, MemberWork } from './member-work.js';

const MAX_MESSAGE_LENGTH = 1_000;
const EXECUTOR = 'Bindery cannot act as the executor that this work names, and will not use its own wider rights.';

/** A work's status as OCM's agent words it. `results` go with its requests; `stuck` are removals that fail. */
export function workStatusOf(
  work: MemberWork,
  results: readonly Result[],
  stuck: readonly string[],
  catalog: Catalog | undefined,
  now: Date,
): AgentReport {
  const observedGeneration = work.metadata.generation;
  const stored = new Map(
    work.status.resourceStatus?.manifests?.map((manifest) => [idOfStatus(manifest), manifest.conditions]),
  );
  const failures: string[] = [];
  const conflicts: string[] = [];
  const remarks: string[] = [];
  let missing = 0;
  const manifests = work.requests.flatMap(({ id, wish: { object } }, ordinal): ManifestStatus[] => {
    const result = results[ordinal];
    if (result === undefined) return [];
    const exists = 'live' in result && result.live !== undefined;
    const failure = result.state === 'failed' ? result : undefined;
    const complaint = failure && `${show(object)}: ${failure.message}`;
    if (complaint) failures.push(complaint);
    if (complaint && failure.reason === 'Conflict') conflicts.push(complaint);
    if (result.state === 'applied' && result.remark) remarks.push(`${show(object)}: ${result.remark}`);
    // What ran once and has gone is not missing.
    if (!exists && failure) missing += 1;
    const findings = [
      finding(
        'Applied',
        !failure,
        ['AppliedManifestComplete', 'Apply manifest complete'],
        ['AppliedManifestFailed', failure?.message ?? ''],
      ),
      finding(
        'Available',
        exists,
        ['ResourceAvailable', 'Resource is available'],
        ['ResourceNotAvailable', 'Resource is not available'],
      ),
    ];
    const { apiVersion, kind, name } = object;
    const type = catalog?.findKind(apiVersion, kind);
    const namespace = type ? (type.namespaced ? object.namespace || 'default' : '') : object.namespace;
    const version = apiVersion.slice(apiVersion.indexOf('/') + 1);
    const resourceMeta = {
      ordinal,
      group: groupOf(apiVersion),
      version,
      kind,
      resource: type?.resource ?? '',
      namespace,
      name,
    };
    return [{ resourceMeta, conditions: withConditions(stored.get(id) ?? [], findings, now) }];
  });
  const findings = [
    finding(
      'Applied',
      failures.length === 0 && !work.refused,
      ['AppliedManifestWorkComplete', 'Apply manifest work complete'],
      ['AppliedManifestWorkFailed', work.refused ? EXECUTOR : summary(failures)],
    ),
    finding(
      'Available',
      missing === 0 && !work.refused,
      ['ResourcesAvailable', 'All resources are available'],
      [
        'ResourcesNotAvailable',
        `${work.refused ? work.requests.length : missing} of ${work.requests.length} resources are not available`,
      ],
    ),
    ...trouble('Conflict', 'AnotherHub', summary(conflicts)),
    ...trouble('CountKept', 'PossibleDefault', summary(remarks)),
    ...trouble('RemovalFailed', 'RemovalFailed', summary(stuck)),
    ...trouble(
      'Unsupported',
      'UnsupportedField',
      work.unsupported.length > 0 ? `A direct member does not honour ${work.unsupported.join(', ')}.` : '',
    ),
  ].map((each) => ({ ...each, observedGeneration }));
  const kept = (work.status.conditions ?? []).filter(
    ({ type }) => !TROUBLES.includes(type) || findings.some((each) => each.type === type),
  );
  return { conditions: withConditions(kept, findings, now), resourceStatus: { manifests } };
}

/** Conditions that are present only while they are true. */
const TROUBLES = ['Conflict', 'CountKept', 'RemovalFailed', 'Unsupported'];

function trouble(type: string, reason: string, message: string): Condition[] {
  return message === '' ? [] : [{ type, status: 'True', reason, message }];
}

function finding(type: string, holds: boolean, yes: [string, string], no: [string, string]): Condition {
  const [reason, message] = holds ? yes : no;
  return {
    type,
    status: holds ? 'True' : 'False',
    reason,
    message: Buffer.from(message.slice(0, MAX_MESSAGE_LENGTH)).toString(),
  };
}

function summary([first = '', ...rest]: readonly string[]): string {
  return rest.length > 0 ? `${first.slice(0, MAX_MESSAGE_LENGTH - 30)} (and ${rest.length} more)` : first;
}

function idOfStatus({ resourceMeta: { group = '', kind = '', namespace = '', name = '' } }: ManifestStatus): string {
  return idOf({ apiVersion: `${group}/`, kind, namespace, name });
}
