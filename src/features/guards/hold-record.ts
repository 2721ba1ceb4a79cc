import { HELD_REMOVALS, RELEASE_REMOVALS } from '../../api/marks.js';
import type { BindingPolicy } from '../../api/policy.js';
import { IDENTITY_NAMESPACE } from '../../api/well-known.js';
import { DeliverySet } from '../../model/delivery-set.js';
import { sum } from '../../util/collections.js';
import { isRecord, parseOrUndefined } from '../../util/json.js';
import { count, digest } from '../../util/text.js';

/** The deliveries that one count found unwanted, less those that an earlier hold lists. */
export interface StoredHold {
  /** Releases this hold and every earlier one: together they are what its message named. */
  readonly token: string;
  /** `relist`, `leftOver` for what a release did not name, or the name of the hub's own CRD that was deleted. */
  readonly cause: string;
  /** The controllers that ran in the process that counted. Only a process with all of them sees what it saw. */
  readonly by: readonly string[];
  /** Whose works were counted: the ITS's identity and the `--wds-name`. */
  readonly mailboxes: string;
  readonly objects: number;
  readonly deliveries: number;
  readonly total: number;
  readonly set: DeliverySet;
  /** The set was too large to list whole, so whatever is unwanted counts as held. */
  readonly partial: boolean;
}

/** The automatic hold, as an annotation of the WDS's `kube-system` stores it. */
export interface HoldRecord {
  /** Oldest first. Removals are held while there is one. */
  readonly holds: readonly StoredHold[];
  /** Released deliveries, which may go although later holds remain, and which no later count holds again. */
  readonly freed: DeliverySet;
  /** The tokens of holds that have ended. They release nothing any more. */
  readonly spent: readonly string[];
}

/** Matches a message of `holdMessage`, as a policy's RemovalsHeld condition repeats it. */
const TOKEN_IN_MESSAGE = /no longer selected, which is .*release-removals=(\w+)/;

export const NO_HOLD: HoldRecord = { holds: [], freed: new DeliverySet([]), spent: [] };

export function parseHoldRecord(text: string | undefined): HoldRecord {
  if (text === undefined) return NO_HOLD;
  const stored = parseOrUndefined(text);
  const { holds, freed, spent } = isRecord(stored) ? stored : {};
  // Nobody can tell what a damaged record held, so it holds everything.
  const damaged = { token: digest(text, 10), cause: 'damaged', partial: true };
  const isHold = (hold: unknown): hold is Record<string, unknown> => isRecord(hold) && typeof hold.token === 'string';
  const listed: Record<string, unknown>[] = Array.isArray(holds) && holds.every(isHold) ? holds : [damaged];
  return {
    holds: listed.map((hold) => ({
      token: String(hold.token),
      cause: typeof hold.cause === 'string' ? hold.cause : 'relist',
      by: stringsIn(hold.by),
      mailboxes: typeof hold.mailboxes === 'string' ? hold.mailboxes : '',
      objects: Number(hold.objects) || 0,
      deliveries: Number(hold.deliveries) || 0,
      total: Number(hold.total) || 0,
      set: new DeliverySet(hold.set),
      partial: hold.partial === true,
    })),
    freed: new DeliverySet(freed),
    spent: stringsIn(spent),
  };
}

export function holdMessage(holds: readonly StoredHold[]): string | undefined {
  const last = holds.at(-1);
  if (last === undefined) return undefined;
  const objects = sum(holds, (hold) => hold.objects);
  const deliveries = sum(holds, (hold) => hold.deliveries);
  const lost =
    `${count(objects, 'object')} ${objects === 1 ? 'is' : 'are'} no longer selected, ` +
    `which is ${deliveries} of ${Math.max(deliveries, last.total)} deliveries`;
  const why = new Map([
    ['relist', `after a start or a relist, ${lost}. Restore them`],
    ['leftOver', `beyond what was released, ${lost}. Restore them`],
    ['damaged', `annotation ${HELD_REMOVALS} of Namespace ${IDENTITY_NAMESPACE} is damaged. Select everything again`],
  ]).get(last.cause);
  const ofCrd = `CRD ${last.cause} was deleted, and its objects with it, so ${lost}. Create those objects again`;
  return `Removals are held: ${why ?? ofCrd}, ${releaseAdvice(last.token)}`;
}

/** For a count that may turn out to be a mass removal once its undecided deliveries are decided. */
export function provisionalMessage({ objects, token }: StoredHold, undecided: number): string {
  return (
    `Removals are held: after a start or a relist, nothing selects ${count(objects, 'object')}, and ${undecided} more ` +
    `cannot be judged yet. Mend what the policies' errors name, ${releaseAdvice(token)}`
  );
}

function releaseAdvice(token: string): string {
  const command = `kubectl annotate namespace ${IDENTITY_NAMESPACE} --overwrite ${RELEASE_REMOVALS}=${token}`;
  return `or release the removals on the WDS with: ${command}`;
}

function stringsIn(value: unknown): string[] {
  return Array.isArray(value) ? value.map(String) : [];
}

/** Whether a policy's condition shows a hold that the record lacks, as when its replica could not store it. */
export function isHoldReported(policies: Iterable<BindingPolicy>, { holds, spent }: HoldRecord): boolean {
  const known = [...spent, ...holds.map(({ token }) => token)];
  return [...policies].some(({ status }) =>
    status?.conditions?.some(({ type, status: holding, message }) => {
      const token = type === 'RemovalsHeld' && holding === 'True' ? TOKEN_IN_MESSAGE.exec(message)?.[1] : undefined;
      return token !== undefined && !known.includes(token);
    }),
  );
}
