// The rules for an upgrade. The run writes into the history when the release runs, and when nothing else happens.
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../support/api.js';
import { ADDON_WORK, NOTES, SHARD_LABEL, type Change, type State, type Violation } from './model.js';

/** The rules that the release's own chaos run had. */
export const RELEASED_RULES: readonly Violation['rule'][] = [
  'absent',
  'deleted',
  'went back',
  'invented',
  'misdelivered',
  'ran ahead',
  'end state',
];

const WORK_KINDS = ['ManifestWork', ADDON_WORK];
/** Every write of a work says under which grant of its shard it was made. */
const EPOCH = 'bindery.dev/epoch';

export class SilenceReplay {
  /** The state leaves out the kinds that only status is judged by. */
  private readonly latest = new Map<string, Json>();
  /** The release has run in this period of rest. It knows nothing of health, which must therefore be written. */
  private isFromRelease = false;

  constructor(
    private readonly state: State,
    private readonly violations: Violation[],
  ) {}

  step({ kind, id, object, revision }: Change) {
    const key = `${kind} ${id}`;
    const old = this.latest.get(key);
    if (object) this.latest.set(key, object);
    else this.latest.delete(key);
    const isAtRest = this.state.isNoted('at-rest');
    this.isFromRelease = isAtRest && (this.isFromRelease || this.state.isNoted('release-runs'));
    if (!isAtRest || key === `Namespace ${NOTES}`) return;
    if (this.isFromRelease && old && object && isOnlyHealth(old, object)) return;
    const what = !old ? 'it was created' : !object ? 'it was deleted' : whatChanged(kind, old, object);
    if (what) this.violations.push({ rule: 'not silent', text: `revision ${revision}, ${key}: ${what} at rest` });
  }
}

/** Undefined if only its shard label has been set. */
function whatChanged(kind: string, old: Json, object: Json): string | undefined {
  const [was, is] = [old, object].map(({ metadata }) => metadata.labels?.[SHARD_LABEL]);
  // The release copies its first work's labels to a WorkStatus, so one that policies share must lose the label again.
  const isLabelled = was !== is && (kind === 'WorkStatus' || (WORK_KINDS.includes(kind) && was === undefined));
  const expected = ['resourceVersion', ...(isLabelled ? [`labels.${SHARD_LABEL}`, `annotations.${EPOCH}`] : [])];
  const changed = changedPaths(old, object).filter((path) => !expected.includes(path.replace(/^metadata\./, '')));
  if (changed.length > 0) return `${changed.join(', ')} changed`;
  return isLabelled ? undefined : 'it was written';
}

function isOnlyHealth(old: Json, object: Json): boolean {
  const withoutHealth = ({ metadata, status, ...rest }: Json) => ({
    ...rest,
    metadata: { ...metadata, resourceVersion: undefined },
    status: {
      ...status,
      health: undefined,
      conditions: status?.conditions?.filter(({ type }: Json) => type !== 'Healthy'),
    },
  });
  const others = changedPaths(withoutHealth(old), withoutHealth(object)).filter(
    (path) => !path.includes('.statusFeedback.'),
  );
  return others.length === 0 && !isDeepStrictEqual(old.status, object.status);
}

function changedPaths(old: Json, object: Json, path: string[] = []): string[] {
  if (isDeepStrictEqual(old, object)) return [];
  if ([old, object].some((each) => typeof (each ?? {}) !== 'object')) return [path.join('.')];
  const fields = new Set([old, object].flatMap((each) => Object.keys(each ?? {})));
  return [...fields].flatMap((field) => changedPaths(old?.[field], object?.[field], [...path, field]));
}
