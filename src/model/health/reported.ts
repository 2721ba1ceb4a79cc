// How a direct member's actor stores each object's health in the status of a ManifestWork. It uses `statusFeedback`,
// which OCM's agent and earlier releases of Bindery overwrite. A condition would outlive whoever kept it true.
import { obtain } from '../../util/collections.js';
import type { AgentStatus, FeedbackValue } from '../work/wire.js';
import type { Health, HealthState } from './verdict.js';

export interface ReportedHealth extends Health {
  /** When the object came to be in this state with this content. */
  readonly since: string;
  /** The hash of the manifest that it is about. */
  readonly content: string;
  /** For a Job or a restore, the hub object whose run it is about. The next run has the same manifest. */
  readonly uid?: string | undefined;
}

/** By `content`. */
export type HealthReports = ReadonlyMap<string, ReportedHealth>;

const STATES: readonly unknown[] = ['Healthy', 'Progressing', 'Failed', 'Unknown'] satisfies HealthState[];
const FIELDS = ['state', 'reason', 'message', 'since', 'content', 'uid'] as const;
const NONE: HealthReports = new Map();
const parsed = new WeakMap<AgentStatus, HealthReports>();

export function healthFeedback(health: ReportedHealth): FeedbackValue[] {
  return FIELDS.flatMap((field) =>
    health[field] ? [{ name: `health.${field}`, fieldValue: { type: 'String', string: health[field] } }] : [],
  );
}

/** What is damaged, or is in words that only a later release knows, counts as not reported. */
export function healthReportsIn(status: AgentStatus | undefined): HealthReports {
  const manifests = status?.resourceStatus?.manifests ?? [];
  if (status === undefined || !manifests.some(({ statusFeedback }) => statusFeedback?.values?.length)) return NONE;
  return obtain(parsed, status, () => {
    const reports = manifests.flatMap(({ statusFeedback }) => reportIn(statusFeedback?.values) ?? []);
    return new Map(reports.map((report) => [report.content, report]));
  });
}

function reportIn(values: readonly (FeedbackValue | null)[] | undefined): ReportedHealth | undefined {
  if (!Array.isArray(values)) return undefined;
  const [state, reason, message = '', since, content, uid] = FIELDS.map((field) => {
    const text = (values as (FeedbackValue | null)[]).find((each) => each?.name === `health.${field}`)?.fieldValue
      ?.string;
    return typeof text === 'string' ? text : undefined;
  });
  if (!STATES.includes(state) || !reason || !since || !content) return undefined;
  return { state: state as HealthState, reason, message, since, content, uid };
}
