// A member may run an older or newer Kubernetes or CRD than the hub, whose validation then refuses its status.
import type { KubeObject } from '../../api/object.js';
import { ApiError } from '../../kube/errors.js';
import type { Status } from '../../model/status/work-status.js';
import { isRecord } from '../../util/json.js';
import { aggregate } from './aggregate.js';
import { conditionsOf } from './aggregate-values.js';
import { sameStatus } from './same-status.js';

const MAX_ROUNDS = 16;
/** Harmless values, tried in turn for a field that the hub requires, since a refusal does not give its type. */
const PLACEHOLDERS: readonly unknown[] = ['', 'Unknown', '1970-01-01T00:00:00Z', 0, false, [], {}];
/** Takes the place of a list's item until the round is over, so that the other refusals' indexes still hold. */
const DROPPED = Symbol('dropped');

interface Place {
  readonly holder: Record<string, unknown>;
  readonly key: string;
}

/**
 * Writes as much of a status as the hub accepts, since an earlier status that stays might read as healthy. It tries the
 * status as it is, then as its kind's rules want it, and then without each field that is refused. Null is no status.
 * `refused` names the fields that the hub does not hold as the members reported them.
 */
export async function writeAccepted(
  object: KubeObject,
  wanted: Status,
  write: (status: Status | null) => Promise<KubeObject>,
): Promise<{ written: KubeObject; refused: string[] }> {
  const placeholders = new Map<string, number>();
  const refused = new Set<string>();
  let status: Status | null = wanted;
  let firstRefusal: ApiError | undefined;
  for (let round = 1; ; round += 1) {
    try {
      return {
        written: await write(status && outdatedIfIncomplete(status, wanted, object)),
        refused: [...refused].sort(),
      };
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 422)) throw error;
      firstRefusal ??= error;
      const amended: Status | undefined = round === 1 ? aggregate(object, [wanted]) : undefined;
      const causes = error.details?.causes ?? [];
      const fields = new Set(causes.map(({ field = '' }) => field).filter((field) => /^status\b/.test(field)));
      if (amended && !sameStatus(amended, wanted, true)) {
        status = amended;
      } else if (status === null || fields.size === 0) {
        throw firstRefusal;
      } else {
        status = round < MAX_ROUNDS ? withoutRefused(status, fields, placeholders) : null;
        for (const field of status === null ? ['status'] : fields) refused.add(field);
      }
    }
  }
}

/** `placeholders` counts those that each field has been given. */
function withoutRefused(status: Status, fields: Iterable<string>, placeholders: Map<string, number>): Status | null {
  const root = { status: structuredClone(status) as unknown };
  // All are found before any is changed, or a second refusal of one value would take its parent away.
  for (const { field, places, missing } of [...fields].map((each) => ({ field: each, ...locate(root, each) }))) {
    const tried = placeholders.get(field) ?? 0;
    const isRequired = missing !== undefined || tried > 0;
    const place = missing ?? places.pop();
    if (place && isRequired && tried < PLACEHOLDERS.length) {
      place.holder[place.key] = structuredClone(PLACEHOLDERS[tried]);
      placeholders.set(field, tried + 1);
      continue;
    }
    placeholders.delete(field);
    const dropped = isRequired ? places.pop() : place;
    if (dropped) dropped.holder[dropped.key] = DROPPED;
  }
  return isRecord(root.status) ? (withoutDropped(root.status) as Status) : null;
}

/** The values on the way to a field such as `status.conditions[0].reason`, and its place if it alone is absent. */
function locate(root: Record<string, unknown>, field: string): { places: Place[]; missing?: Place } {
  const places: Place[] = [];
  let [value, rest]: [unknown, string] = [root, `.${field}`];
  while (rest !== '' && typeof value === 'object' && value !== null) {
    const holder = value as Record<string, unknown>;
    // A key may itself hold dots, so the path is matched against the keys that there are.
    const [step] = Object.keys(holder)
      .flatMap((key) => [`.${key}`, `[${key}]`].map((text) => ({ key, text })))
      .filter(({ text }) => rest.startsWith(text) && /^(?:$|[.[])/.test(rest.slice(text.length)))
      .sort((a, b) => b.text.length - a.text.length);
    if (step === undefined) {
      const key = /^\.([A-Za-z][\w-]*)$/.exec(rest)?.[1];
      return key !== undefined && isRecord(value) ? { places, missing: { holder, key } } : { places };
    }
    places.push({ holder, key: step.key });
    [value, rest] = [holder[step.key], rest.slice(step.text.length)];
  }
  return { places };
}

function withoutDropped(value: unknown): unknown {
  if (Array.isArray(value)) return value.filter((item) => item !== DROPPED).map(withoutDropped);
  if (!isRecord(value)) return value;
  const kept = Object.entries(value).filter(([, item]) => item !== DROPPED);
  return Object.fromEntries(kept.map(([key, item]) => [key, withoutDropped(item)]));
}

/** A condition that had to go may have told of trouble, so what is left must not pass for current. */
function outdatedIfIncomplete(status: Status, wanted: Status, { metadata: { generation = 1 } }: KubeObject): Status {
  const kept = new Set(conditionsOf(status).map(({ type }) => type));
  if (status.observedGeneration !== generation || conditionsOf(wanted).every(({ type }) => kept.has(type)))
    return status;
  return { ...status, observedGeneration: generation - 1 };
}
