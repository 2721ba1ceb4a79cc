import type { Progress } from '../src/tools/query/policy-progress.js';
import { count } from '../src/util/text.js';
import { oneLine } from './one-line.js';
import { paint, printLines, warn, type Format } from './output.js';
import { shownClusters, type ShownCluster } from './states.js';

const MOST_FAILURES = 20;

interface Circumstances {
  readonly output: Format;
  readonly cluster?: readonly string[] | undefined;
  readonly timedOut: boolean;
}

/** A policy has `health` only if that is waited for. */
export function isDone({ ready, health }: Progress): boolean {
  return ready && (health?.state ?? 'Healthy') === 'Healthy';
}

/** A line for each object that has failed, with its cluster and the cause. */
export function failuresOf({ health }: Progress): string[] {
  return (health?.clusters ?? []).flatMap(({ name, objects }) =>
    objects.flatMap(({ object, state, message }) => (state === 'Failed' ? `${name}: ${object}: ${message}` : [])),
  );
}

/** Says how the wait for one policy has ended. */
export function report(progress: Progress, { output, cluster, timedOut }: Circumstances): void {
  const { name, objects, clusters, errors, unknown, reported, health, lasting = [] } = progress;
  const missing = progress.dependencies?.missing ?? [];
  const goal = health ? 'healthy' : 'ready';
  if (isDone(progress)) {
    const where = cluster?.join(', ') ?? count(clusters.length, 'cluster');
    if (output === 'table') printLines([`${oneLine(name)} is ${goal}: ${count(objects, 'object')} on ${where}.`]);
    if (objects === 0) warn(`Policy ${name} selects no object. If it should, ask "bindery explain" about one.`);
    for (const line of missing) warn(`Policy ${name}: ${line}.`);
    return;
  }
  const failures = failuresOf(progress);
  if (failures.length > MOST_FAILURES) failures.splice(MOST_FAILURES, Infinity, '"bindery status" shows the others');
  const outlook = lasting.length > 0 ? ', and will not be until this is mended:' : '.';
  if (failures.length > 0 || progress.rollout?.stopped) warn(`Policy ${name} has failed:`);
  else warn(`${timedOut ? 'Timed out: policy' : 'Policy'} ${name} is not ${goal}${outlook}`);
  const failed = new Set(health?.clusters.flatMap((each) => (each.state === 'Failed' ? each.name : [])));
  const behind = shownClusters(progress)
    .map((each) => (failed.has(each.name) ? { ...each, health: undefined } : each))
    .filter((each) => each.health !== undefined || !isUpToDate(each));
  const lines = new Set([
    ...failures,
    ...lasting,
    ...errors,
    ...unknown,
    ...missing,
    ...behind.map(clusterLine),
    ...reported,
  ]);
  process.stderr.write([...lines].map((line) => `  ${oneLine(line)}\n`).join(''));
}

/** Prints the lines that were not true the last time. */
export function changePrinter(): (items: readonly Progress[]) => void {
  let previous = new Set<string>();
  return (items) => {
    const lines = items.flatMap((progress) => linesOf(progress, items.length > 1 ? `${progress.name}: ` : ''));
    printLines(lines.filter((line) => !previous.has(line)));
    previous = new Set(lines);
  };
}

function linesOf(progress: Progress, prefix: string): string[] {
  const { name, errors, unknown, health } = progress;
  const clusters = shownClusters(progress);
  const done = clusters.filter((each) => isUpToDate(each) && each.health === undefined).length;
  return [
    ...[...errors, ...unknown].map((line) => paint('red', oneLine(prefix + line))),
    ...clusters.map((cluster) => paint(cluster.colour, oneLine(prefix + clusterLine(cluster)))),
    `${oneLine(name)}: ${done} of ${count(clusters.length, 'cluster')} ${health ? 'healthy' : 'up to date'}`,
  ];
}

function isUpToDate({ state }: ShownCluster): boolean {
  return state === 'upToDate';
}

function clusterLine({ name, words, health, outstanding }: ShownCluster): string {
  return `${name}: ${[words, health ?? [], outstanding].flat().join('; ')}`;
}
