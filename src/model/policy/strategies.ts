// A policy's strategy annotations. To deliver without one of them could do harm, so a policy is frozen while one is
// invalid, or has vanished after it was in force. What is in force is recorded as a condition of the policy itself:
// `kubectl replace` leaves the status alone, and a policy that is created again has none.
import { distance } from 'fastest-levenshtein';
import type { Condition } from '../../api/conditions.js';
import { DEPENDENCIES_ANNOTATION, OVERRIDES_ANNOTATION, PRIORITY, ROLLOUT_ANNOTATION } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { BindingPolicy } from '../../api/policy.js';
import { quote } from '../../util/text.js';

interface StrategyAnnotation {
  readonly key: string;
  /** The type of the condition that the policy has while the annotation is in force. */
  readonly condition: string;
  /** What the annotation lists, as a message names it. */
  readonly lists: string;
  readonly maxItems: number;
}

const ANNOTATIONS = {
  overrides: { key: OVERRIDES_ANNOTATION, condition: 'OverridesInForce', lists: 'the Overrides', maxItems: 20 },
  dependencies: { key: DEPENDENCIES_ANNOTATION, condition: 'DependenciesInForce', lists: 'the types', maxItems: 50 },
  rollout: { key: ROLLOUT_ANNOTATION, condition: 'RolloutInForce', lists: 'RolloutStrategy', maxItems: 1 },
} as const satisfies Record<string, StrategyAnnotation>;

/** What each annotation lists, in its order. The list is empty if the annotation is absent, `none` or invalid. */
export type Strategies = Readonly<Record<keyof typeof ANNOTATIONS, readonly string[]>>;

type Annotated = Pick<Metadata, 'annotations'>;
type Policy = Pick<BindingPolicy, 'status'> & { readonly metadata: Annotated };

const ALL: readonly StrategyAnnotation[] = Object.values(ANNOTATIONS);
const NONE = 'none';
const NAME = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;
export const FROZEN = 'Until then nothing is delivered or removed.';

export const NO_STRATEGIES: Strategies = { overrides: [], dependencies: [], rollout: [] };
export const STRATEGY_ANNOTATIONS = ALL.map(({ key }) => key);

/** For each annotation, what is wrong with a value of it. */
export const STRATEGY_CHECKS = ALL.map((annotation): [string, (text: string) => string[]] => [
  annotation.key,
  (text) => [faultIn(text, annotation) ?? []].flat().map((fault) => `${fault} ${FROZEN}`),
]);

export function strategiesOf({ annotations }: Annotated): Strategies {
  const listIn = (annotation: StrategyAnnotation): string[] => {
    const text = annotations?.[annotation.key];
    return text === undefined || isNone(text) || faultIn(text, annotation) ? [] : itemsIn(text);
  };
  const { overrides, dependencies, rollout } = ANNOTATIONS;
  return { overrides: listIn(overrides), dependencies: listIn(dependencies), rollout: listIn(rollout) };
}

export function hasInvalidStrategy(metadata: Annotated): boolean {
  const isInvalid = (each: StrategyAnnotation): boolean =>
    faultIn(metadata.annotations?.[each.key] ?? NONE, each) !== undefined;
  return ALL.some(isInvalid) || misspeltStrategies(metadata).length > 0;
}

/** Whether an annotation's key is nearly this one of Bindery's. */
export function isTypoOf(key: string, meant: string): boolean {
  return key !== meant && key.startsWith('bindery') && key.length < 40 && distance(meant, key) <= 3;
}

/** The keys of the annotations that are absent, while one that is spelt nearly so is there. */
export function misspeltStrategies({ annotations = {} }: Annotated): string[] {
  const keys = Object.keys(annotations);
  return STRATEGY_ANNOTATIONS.filter((meant) => !(meant in annotations) && keys.some((key) => isTypoOf(key, meant)));
}

/**
 * What a policy's Binding repeats of these annotations; an undefined one is removed. `kubectl delete --cascade=orphan`
 * makes a hand-written Binding of it, which would otherwise be delivered without them. With Overrides it repeats
 * the priority too, or a rival that had lost would then win.
 */
export function strategyMarks(policy: Policy | undefined): Record<string, string | undefined> {
  const markOf = (each: StrategyAnnotation): string | undefined =>
    policy && isInUse(policy, each) ? (policy.metadata.annotations?.[each.key] ?? '') : undefined;
  const priority = markOf(ANNOTATIONS.overrides) === undefined ? undefined : policy?.metadata.annotations?.[PRIORITY];
  return { ...Object.fromEntries(ALL.map((each) => [each.key, markOf(each)])), [PRIORITY]: priority };
}

/** The keys of the annotations that were in force and have gone. */
export function vanishedStrategies(policy: Policy): string[] {
  const hasGone = (each: StrategyAnnotation): boolean => policy.metadata.annotations?.[each.key] === undefined;
  return ALL.filter((each) => hasGone(each) && isRecorded(policy, each)).map(({ key }) => key);
}

export function vanishedMessage(key: string): string {
  return (
    `Annotation ${key} was in force and has gone, as after kubectl replace. ` +
    `Set it again, or set it to "${NONE}" to do without it. ${FROZEN}`
  );
}

/** The keys of the annotations that are set to anything but `none`, or that have vanished. */
export function strategiesInUse(policy: Policy): string[] {
  return ALL.filter((each) => isInUse(policy, each)).map(({ key }) => key);
}

/** The conditions that the policy lacks for its annotations, and the types of those that `none` has ended. */
export function recordChanges(policy: Policy): { add: Condition[]; remove: string[] } {
  const add = ALL.filter((each) => isInUse(policy, each) && !isRecorded(policy, each));
  const remove = ALL.filter((each) => !isInUse(policy, each) && isRecorded(policy, each));
  return { add: add.map(conditionFor), remove: remove.map(({ condition }) => condition) };
}

function conditionFor({ key, condition: type }: StrategyAnnotation): Condition {
  const message = `To do without ${key}, set it to "${NONE}". Removing the annotation freezes the policy.`;
  return { type, status: 'True', reason: 'Annotated', message };
}

function isInUse(policy: Policy, annotation: StrategyAnnotation): boolean {
  const text = policy.metadata.annotations?.[annotation.key];
  return text === undefined ? isRecorded(policy, annotation) : !isNone(text);
}

function isRecorded({ status }: Policy, { condition }: StrategyAnnotation): boolean {
  return status?.conditions?.some(({ type }) => type === condition) ?? false;
}

function isNone(text: string): boolean {
  return text.trim() === NONE;
}

function itemsIn(text: string): string[] {
  return text.split(',').flatMap((item) => item.trim() || []);
}

function faultIn(text: string, { lists, maxItems }: StrategyAnnotation): string | undefined {
  if (isNone(text)) return undefined;
  const items = itemsIn(text);
  const fix =
    maxItems === 1
      ? `write the name of one ${lists}, in lower case, or write "${NONE}".`
      : `list ${lists} by name, in lower case and with commas between them, or write "${NONE}" alone.`;
  if (items.length > maxItems) return maxItems === 1 ? fix : `list at most ${maxItems}.`;
  if (items.length === 0 || items.some((item) => item === NONE || !NAME.test(item))) return fix;
  const repeated = items.find((item, index) => items.indexOf(item) !== index);
  return repeated && `list ${quote(repeated)} only once.`;
}
