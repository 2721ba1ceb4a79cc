import { ADOPTED, DRIFT, IGNORE_FIELDS, RECREATE } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { parseFieldPaths, type Pattern } from '../model/ignore-fields.js';
import { valueAt } from '../util/field-path.js';
import type { Fields } from '../util/json.js';
import type { DesiredObject, DesiredOptions } from './action.js';
import type { Attempt } from './attempt.js';
import { cede, withoutTheirs } from './cede.js';
import { countOf, countPathOf, decideCount, keptCountMessage, scalerOf, type CountDecision } from './counts.js';
import type { FieldSet } from './field-set.js';
import { appliedOf, creatorOf, isReplacedOnHub, stamped, withoutStringData } from './stamps.js';
import { addedByHand, foundFields, stillFound } from './strict-drift.js';

/** A desired object's manifest, and what its own annotations and its policies ask for. */
export interface ParsedManifest extends Pick<DesiredOptions, 'strict' | 'recreate'> {
  readonly manifest: Fields;
  readonly ignored: readonly Pattern[];
  /** What is wrong with the object's own annotation. A policy's is reported on the policy. */
  readonly problem: string | undefined;
}

/** What an object should be, given what it is now. */
export interface DesiredState {
  readonly parsed: ParsedManifest;
  /** With Bindery's marks, and with ceded fields as the member has them. */
  readonly body: Fields;
  readonly count?: CountDecision;
  /** Fields of others that must go. */
  readonly unwanted?: FieldSet;
  /** The stored record of what was found at adoption is out of date. Strict drift relies on it, so it is written. */
  readonly hasOldRecord?: boolean;
  readonly remark?: string;
}

export function parseManifest({ manifest: read, options }: DesiredObject): ParsedManifest {
  const manifest = withoutStringData(read());
  const [drift, recreate, ignoreFields] = [DRIFT, RECREATE, IGNORE_FIELDS].map((key) => {
    const value = valueAt(manifest, ['metadata', 'annotations', key]);
    return typeof value === 'string' ? value : undefined;
  });
  const own = ignoreFields === undefined ? undefined : parseFieldPaths(ignoreFields);
  const ofPolicies = (options?.ignoreFields ?? []).flatMap((text) => parseFieldPaths(text).paths);
  return {
    manifest,
    strict: drift === undefined ? (options?.strict ?? false) : drift === 'strict',
    recreate: recreate === undefined ? (options?.recreate ?? false) : recreate === 'true',
    ignored: [...ofPolicies, ...(own?.paths ?? [])],
    problem: own?.problems[0],
  };
}

export function desiredStateFor(attempt: Attempt, parsed: ParsedManifest, live?: KubeObject): DesiredState {
  const { action, memory, rules } = attempt;
  const { manifest, strict, ignored } = parsed;
  const wanted = countOf(manifest);
  if (live === undefined) {
    const records = { count: wanted === undefined ? undefined : { count: wanted, kept: false } };
    return { parsed, body: stamped(attempt, withoutTheirs(manifest, live, true), live, records) };
  }
  const applied = appliedOf(live);
  // Adoption does not apply to a ManagedResource: the hub has filled in no defaults, and Gardener's rules decide.
  const isFound = !action.updating && creatorOf(attempt, live) !== rules.owner;
  const isAdopting = isFound && applied === undefined && memory.appliedHash === undefined;
  const countPath = countPathOf(manifest);
  const isAutoscaled = memory.autoscaled ?? false;
  const facts = { present: valueAt(live, countPath), record: applied?.count, scaler: scalerOf(live) };
  const hasChanged = applied !== undefined && applied.hash !== action.hash;
  const count =
    wanted === undefined ? undefined : decideCount({ ...facts, wanted, isAdopting, hasChanged, isAutoscaled });

  const isCeded = count?.ceded !== undefined;
  const shared = withoutTheirs(manifest, live, !isReplacedOnHub(attempt, live));
  const adapted = action.updating?.adapt(shared, live, isCeded) ?? shared;
  const content = cede(adapted, live, isCeded ? [countPath, ...ignored] : ignored);

  const remembered = !isAdopting && memory.adopted?.uid === live.metadata.uid ? memory.adopted.found : undefined;
  const recorded = live.metadata.annotations?.[ADOPTED] ?? remembered;
  const isRecording = isFound && (isAdopting || (strict && recorded === undefined));
  const found = isRecording ? foundFields(manifest, live) : recorded && stillFound(recorded, manifest, live);
  const hasOldRecord = strict && found !== live.metadata.annotations?.[ADOPTED];
  const body = stamped(attempt, content, live, { count: count?.record, found });
  const unwanted = strict && !isRecording ? addedByHand(manifest, live, found, ignored) : undefined;
  const remark = count?.ceded === 'kept' ? keptCountMessage(manifest) : undefined;
  return { parsed, body, count, unwanted, hasOldRecord, remark };
}
