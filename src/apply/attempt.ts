import type { KubeObject } from '../api/object.js';
import { ApiError } from '../kube/errors.js';
import { objectPath } from '../kube/paths.js';
import { show, type Named } from '../model/object-id.js';
import { failed, type Action, type Address, type ApplyRules, type DesiredObject, type Step } from './action.js';
import { otherManagers, UPDATE_MANAGER } from './ownership.js';
import type { Target, Tracker } from './target.js';

/** How many conflicts one attempt meets before it gives up. */
export const MAX_CONFLICTS = 4;

/** What is remembered of one object between attempts. All of it can be lost at the cost of a read or an idle write. */
export interface Memory {
  /** Bindery's fields just after its last apply, for a manifest that the server does not store word for word. */
  baseline?: string;
  /** The state in which the object last needed no write, so that a change of its status alone costs no comparison. */
  verified?: { readonly state: string; readonly remark: string | undefined };
  /** The UID and stamp that the object had before its replacement was confirmed. */
  replacing?: string;
  /** While an edit of its count waits for an autoscaler to go: when to look for the autoscaler again. */
  poll?: { readonly at: number; readonly delayMs: number };
  /** The hash of the last manifest that the object was seen to match. Undefined if it has never been seen. */
  appliedHash?: string;
  /** The removal mark that was on the object before the removal was confirmed. */
  mark?: string;
  /** Lets the created-by mark be put back, if `kubectl replace` takes it off. */
  createdUid?: string;
  /** Lets the record of what was found at adoption be put back likewise. */
  adopted?: { readonly uid: string; readonly found: string };
  autoscaled?: boolean;
  /** The next attempt writes even if nothing differs. */
  rewrite?: boolean;
  /** A create or a delete that got no answer, and so may have happened. */
  unanswered?: 'add' | 'remove';
  repairs: { count: number; lastAt: number };
}

/** What one reconcile of one object works with. */
export interface Attempt<A extends Action = DesiredObject> {
  readonly action: A;
  readonly target: Target;
  readonly rules: ApplyRules;
  readonly address: Address;
  readonly tracker: Tracker;
  readonly memory: Memory;
  /** The last attempt asked for a confirmation, and the action has not changed with it. */
  readonly confirmed: boolean;
  /** Whether the applier still has something to do for an object. */
  readonly isPending: (object: Named) => boolean;
  /** Whether a HorizontalPodAutoscaler targets the object. */
  readonly isAutoscaled: () => Promise<boolean>;
  readonly note: (text: string) => void;
}

/** The object now, from the watch if that shows it. */
export async function readLive(attempt: Attempt<Action>, fresh = false): Promise<KubeObject | undefined> {
  const { target, address, tracker } = attempt;
  const seen = tracker.read();
  if (!fresh && typeof seen !== 'string') return seen;
  const live = await target.client.get(target.preferred(address), address);
  tracker.observe(live);
  return live;
}

/**
 * The object with its data, and in the manifest's API version. It keeps the resourceVersion of `seen`, on which the
 * decision to write was based, so that a write of it conflicts if the object has changed since.
 */
export async function readWhole({ target, address }: Attempt<Action>, seen: KubeObject): Promise<KubeObject> {
  const whole = await target.client.request<KubeObject>('GET', objectPath(address.type, address));
  const { uid, resourceVersion } = seen.metadata;
  return { ...whole, metadata: { ...whole.metadata, uid, resourceVersion } };
}

/** Reports a create or a delete to the rules once it is answered. One that is not is left for `reportIfUnanswered`. */
export async function reportWrite<T>(attempt: Attempt<Action>, kind: 'add' | 'remove', write: Promise<T>): Promise<T> {
  const answer = await write.catch((error: unknown) => {
    if (error instanceof ApiError && (error.status === 0 || error.status >= 500)) attempt.memory.unanswered = kind;
    throw error;
  });
  attempt.memory.unanswered = kind;
  reportIfUnanswered(attempt, kind);
  return answer;
}

/** Call on seeing that the object is there, or has gone: an unanswered create or delete then did happen. */
export function reportIfUnanswered({ memory, rules, address }: Attempt<Action>, action: 'add' | 'remove'): void {
  if (memory.unanswered === action) rules.onWritten?.(action, address);
  memory.unanswered = undefined;
}

/** Conflicts if the object has changed since `live`. */
export async function patchMetadata(attempt: Attempt<Action>, live: KubeObject, changes: object): Promise<KubeObject> {
  const { target, address, tracker } = attempt;
  const { uid, resourceVersion } = live.metadata;
  const patch = { metadata: { ...changes, uid, resourceVersion } };
  const written = await target.client.mergePatch(target.preferred(address), address, patch, undefined, UPDATE_MANAGER);
  tracker.observe(written);
  return written;
}

const FREE_REPAIRS = 5;
const CALM_MS = 10_000;
const MAX_REPAIR_BACKOFF_MS = 300_000;

function repairBackoffMs(repairs: number): number {
  return repairs < FREE_REPAIRS ? 0 : Math.min(1_000 * 2 ** (repairs - FREE_REPAIRS), MAX_REPAIR_BACKOFF_MS);
}

/** An object that keeps changing back is repaired ever more rarely, and the fight is reported. */
export function repairBackoff({ memory: { repairs } }: Attempt, live?: KubeObject): Step | undefined {
  const sinceMs = performance.now() - repairs.lastAt;
  if (sinceMs > repairBackoffMs(repairs.count) + CALM_MS) repairs.count = 0;
  const delayMs = repairBackoffMs(repairs.count) - sinceMs;
  if (delayMs <= 0) return undefined;
  const managers = live ? otherManagers(live, []).filter(({ subresource }) => subresource !== 'status') : [];
  const rivals = [...new Set(managers.map(({ manager }) => manager))];
  const who = rivals.length > 0 ? rivals.sort().join(' or ') : 'something on the cluster';
  const advice = 'Stop that, or leave the field out on the hub';
  const message = `${who} keeps ${live ? 'changing' : 'deleting'} it, so it is repaired ever more rarely. ${advice}`;
  return { ...failed('Contested', message, live), requeueAfterMs: delayMs };
}

export function noteRepair({ action, memory, note }: Attempt, why: string): void {
  memory.repairs = { count: memory.repairs.count + 1, lastAt: performance.now() };
  note(`Repairing ${show(action.object)}: ${why}`);
}
