import type { Labels } from '../../api/object.js';
import type { IntOrPercent, RolloutStrategySpec, StageSpec } from '../../api/rollout.js';
import { formatDuration, parseDurationMs } from '../../util/duration.js';
import { quote } from '../../util/text.js';
import { compileSelectors, matchesAnything, matchLabels, type Selectors } from '../policy/selector.js';

/** A RolloutStrategy that is valid, with its defaults filled in. */
export interface Strategy {
  readonly name: string;
  readonly settleMs: number;
  /** As written, without the stage of the remaining clusters. */
  readonly stages: readonly Stage[];
  readonly progressDeadlineMs: number;
  readonly failureGraceMs: number;
  readonly maxFailures: Amount;
  readonly maxUnreachable: Amount;
  readonly onFailure: 'Halt' | 'Rollback';
  readonly history: number;
}

export interface Stage {
  readonly name: string;
  readonly selectors: Selectors;
  readonly soakMs: number;
  readonly approval: boolean;
  readonly maxConcurrent: Amount;
}

export interface Amount {
  readonly value: number;
  readonly isPercent: boolean;
}

export interface InvalidStrategy {
  /** Names the strategy and its first fault. */
  readonly problem: string;
  /** Every fault, each with its position. */
  readonly problems: readonly string[];
}

export interface StageWith<Cluster> extends Stage {
  readonly clusters: readonly Cluster[];
}

const MAX_STAGES = 50;
const MAX_SELECTORS = 50;
const MAX_HISTORY = 100;
const HOUR_MS = 3_600_000;
// A timer of Node's cannot be set further ahead than 24 days.
const MAX_DURATION_MS = 14 * 24 * HOUR_MS;
const STAGE_NAME = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

/** The last stage, of the clusters that no other matches. */
const REMAINING: Stage = {
  name: 'remaining',
  selectors: compileSelectors([{}], ''),
  soakMs: 0,
  approval: false,
  maxConcurrent: { value: 100, isPercent: true },
};

/** The object must have passed its CRD's schema. */
export function compileStrategy(object: {
  readonly metadata: { readonly name: string };
  readonly spec?: RolloutStrategySpec;
}): Strategy | InvalidStrategy {
  const { name } = object.metadata;
  const spec = object.spec ?? {};
  const problems: string[] = [];
  const { onFailure = 'Halt', history = 10 } = spec;
  const strategy: Strategy = {
    name,
    settleMs: duration(spec.settle ?? '2s', 'spec.settle', problems, { mostMs: HOUR_MS }),
    stages: compileStages(spec.stages ?? [], problems),
    progressDeadlineMs: duration(spec.progressDeadline ?? '10m', 'spec.progressDeadline', problems, { leastMs: 1_000 }),
    failureGraceMs: duration(spec.failureGrace ?? '30s', 'spec.failureGrace', problems),
    maxFailures: amount(spec.maxFailures ?? 0, 'spec.maxFailures', problems),
    maxUnreachable: amount(spec.maxUnreachable ?? 0, 'spec.maxUnreachable', problems),
    onFailure: onFailure === 'Rollback' ? 'Rollback' : 'Halt',
    history,
  };
  if (onFailure !== strategy.onFailure) problems.push(`spec.onFailure is ${quote(onFailure)}; write Halt or Rollback.`);
  if (!Number.isInteger(history) || history < 1 || history > MAX_HISTORY) {
    problems.push(`spec.history is ${history}; write a number from 1 to ${MAX_HISTORY}.`);
  }
  const [first] = problems;
  if (first === undefined) return strategy;
  const more = problems.length > 1 ? ` It has ${problems.length - 1} more, which bindery doctor lists.` : '';
  return { problem: `RolloutStrategy ${name} has an error: ${first}${more}`, problems };
}

/** Each cluster is in the first stage that matches it, in the order given. The last stage is there only if needed. */
export function stagesOf<Cluster extends { readonly labels: Labels }>(
  strategy: Strategy,
  clusters: Iterable<Cluster>,
): StageWith<Cluster>[] {
  const stages = [...strategy.stages, REMAINING].map((stage) => ({ ...stage, clusters: [] as Cluster[] }));
  for (const cluster of clusters) {
    stages.find(({ selectors }) => matchLabels(selectors, cluster.labels) === 'yes')?.clusters.push(cluster);
  }
  return stages.filter((stage) => stage.name !== REMAINING.name || stage.clusters.length > 0);
}

export function isStageName(name: string): boolean {
  return STAGE_NAME.test(name);
}

/** A percentage rounds down. */
export function amountOf({ value, isPercent }: Amount, total: number): number {
  return isPercent ? Math.floor((value * total) / 100) : value;
}

/** How many of the stage's clusters may be in progress at once. */
export function concurrencyOf(stage: StageWith<unknown>): number {
  return Math.max(1, amountOf(stage.maxConcurrent, stage.clusters.length));
}

function compileStages(specs: readonly StageSpec[], problems: string[]): Stage[] {
  if (specs.length === 0 || specs.length > MAX_STAGES) {
    problems.push(`spec.stages has ${specs.length} stages; list from 1 to ${MAX_STAGES}.`);
    return [];
  }
  const stages = specs.map((spec, index) => compileStage(spec, `spec.stages[${index}]`, problems));
  stages.forEach(({ name }, index) => {
    const first = stages.findIndex((other) => other.name === name);
    if (name !== '' && first < index) {
      problems.push(`spec.stages[${index}].name is also that of spec.stages[${first}]; give each stage its own.`);
    }
  });
  // The server drops a misspelt matchLabels, which leaves a selector of everything. Every cluster would be a canary.
  const catchAll = stages.findIndex(({ selectors }) => matchesAnything(selectors));
  if (catchAll >= 0 && catchAll < stages.length - 1) {
    problems.push(
      `spec.stages[${catchAll}].clusterSelectors matches every cluster, which leaves none for the later stages; ` +
        'narrow it, or make it the last stage.',
    );
  }
  return stages;
}

function compileStage(spec: StageSpec, at: string, problems: string[]): Stage {
  const { name = '', clusterSelectors = [] } = spec;
  if (!isStageName(name)) {
    problems.push(
      `${at}.name is ${quote(name)}; use from 1 to 63 lower-case letters and digits, with "-" between them.`,
    );
  } else if (name === REMAINING.name) {
    problems.push(`${at}.name is ${quote(name)}, which is the stage of the clusters that match none; choose another.`);
  }
  if (clusterSelectors.length === 0 || clusterSelectors.length > MAX_SELECTORS) {
    problems.push(
      `${at}.clusterSelectors has ${clusterSelectors.length} selectors; ` +
        `list from 1 to ${MAX_SELECTORS}, or write [{}] for every cluster.`,
    );
  }
  const selectors = compileSelectors(clusterSelectors.slice(0, MAX_SELECTORS), `${at}.clusterSelectors`);
  problems.push(...selectors.problems);
  return {
    name,
    selectors,
    soakMs: duration(spec.soak ?? '0s', `${at}.soak`, problems),
    approval: spec.approval === true,
    maxConcurrent: amount(spec.maxConcurrent ?? '100%', `${at}.maxConcurrent`, problems, 1),
  };
}

function duration(
  text: string,
  at: string,
  problems: string[],
  { leastMs = 0, mostMs = MAX_DURATION_MS } = {},
): number {
  const ms = text === '0' ? 0 : parseDurationMs(text);
  if (ms === undefined) {
    problems.push(`${at} is ${quote(text)}; write a duration in ms, s, m or h, such as 30s or 1h30m.`);
  } else if (ms < leastMs || ms > mostMs) {
    problems.push(`${at} is ${quote(text)}; write from ${formatDuration(leastMs)} to ${formatDuration(mostMs)}.`);
  }
  return Math.ceil(ms ?? 0);
}

function amount(written: IntOrPercent, at: string, problems: string[], least = 0): Amount {
  const [, digits, percent] = /^(\d{1,9})(%?)$/.exec(String(written)) ?? [];
  const found = { value: Number(digits), isPercent: percent === '%' };
  if (digits === undefined || found.value < least || (found.isPercent && found.value > 100)) {
    const fix = `write a whole number of at least ${least}, or a percentage from ${least}% to 100%`;
    problems.push(`${at} is ${quote(String(written))}; ${fix}.`);
  }
  return found;
}
