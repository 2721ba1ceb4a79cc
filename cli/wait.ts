import { setTimeout as delay } from 'node:timers/promises';
import { Observer, type Servers } from '../src/tools/query/observer.js';
import { followProgress, type ClusterProgress, type Progress } from '../src/tools/query/progress.js';
import { count, quote, someOf } from '../src/util/text.js';
import { withServers, type HubFlags } from './hub-flags.js';
import { oneLine } from './one-line.js';
import { paint, printData, printLines, warn, withActivity, type Format } from './output.js';
import { STATES } from './status.js';

// However short the timeout, one check gets this long, so that there is something to report.
const FIRST_CHECK_MS = 10_000;
// A fix takes a moment to show: the other half of one `kubectl apply`, or a member's report after a deletion there.
const SETTLE_MS = 2_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

type Updates = ReturnType<typeof followProgress>;

interface Outcome {
  readonly items: readonly Progress[];
  readonly timedOut: boolean;
}

export interface WaitFlags extends HubFlags {
  cluster?: string[];
  timeout: number;
  output: Format;
}

/** Resolves to the exit code: 0 only once all the policies, as the hub has them now, are applied at the same time. */
export async function wait(names: readonly string[], flags: WaitFlags): Promise<number> {
  const { items, timedOut } = await withServers(flags, (servers) => lastProgress(servers, [...new Set(names)], flags));
  if (flags.output !== 'table') printData(flags.output, names.length === 1 ? items[0] : { items });
  for (const progress of items) {
    if (progress.ready) reportSuccess(progress, flags);
    else reportFailure(progress, timedOut);
  }
  return items.every(({ ready }) => ready) ? 0 : 1;
}

function reportSuccess({ name, objects, clusters }: Progress, { output, cluster }: WaitFlags): void {
  const where = cluster?.join(', ') ?? count(clusters.length, 'cluster');
  if (output === 'table') printLines([`${oneLine(name)} is ready: ${count(objects, 'object')} on ${where}.`]);
  if (objects === 0) warn(`Policy ${name} selects no object. If it should, ask "bindery explain" about one.`);
}

function reportFailure(progress: Progress, timedOut: boolean): void {
  const { name, clusters, errors, unknown, reported, lasting = [] } = progress;
  const outlook = lasting.length > 0 ? ', and will not be until this is mended:' : '.';
  warn(`${timedOut ? 'Timed out: policy' : 'Policy'} ${name} is not ready${outlook}`);
  const behind = clusters.filter(({ state }) => state !== 'upToDate').map(clusterLine);
  const lines = new Set([...lasting, ...errors, ...unknown, ...behind, ...reported]);
  process.stderr.write([...lines].map((line) => `  ${oneLine(line)}\n`).join(''));
}

async function lastProgress(servers: Servers, policies: readonly string[], flags: WaitFlags): Promise<Outcome> {
  const { timeout, output, cluster: clusters } = flags;
  const deadline = after(timeout);
  const first = await withActivity((onActivity) => {
    const check = async (): Promise<{ updates: Updates; found: Progress[] }> => {
      const options = { policies, follow: timeout > 0, onActivity, onWarning: warn };
      const updates = followProgress(await Observer.open(servers, options), { policies, clusters });
      return { updates, found: (await updates.next()).value };
    };
    return timeout === 0 ? check() : Promise.race([check(), after(Math.max(timeout, FIRST_CHECK_MS))]);
  });
  if (first === undefined) {
    throw new Error(`Timed out before the hub had answered; nothing is known of ${someOf(policies)}.`);
  }
  let items = inOrder(policies, first.found, (name) => `There is no BindingPolicy ${name}; "bindery status" lists them.`);
  const show = output === 'table' ? changePrinter() : (): void => undefined;
  const isDone = (): boolean => items.every(({ ready }) => ready);
  const hasLasting = (): boolean => items.some(({ lasting }) => lasting);
  let settled: Promise<undefined> | undefined;
  while (!isDone() && !items.some(isHopeless) && timeout > 0) {
    show(items);
    settled = hasLasting() ? (settled ?? after(SETTLE_MS)) : undefined;
    const update = await Promise.race([first.updates.next(), deadline, settled ?? deadline]);
    if (update === undefined) return { items, timedOut: !hasLasting() };
    items = inOrder(policies, update.value, (name) => `BindingPolicy ${name} was deleted.`);
    if (isDone()) show(items);
  }
  return { items, timedOut: false };
}

function inOrder(names: readonly string[], found: Progress[], ifMissing: (quoted: string) => string): Progress[] {
  return names.map((name) => {
    const progress = found.find((each) => each.name === name);
    if (progress === undefined) throw new Error(ifMissing(quote(name)));
    return progress;
  });
}

function after(ms: number): Promise<undefined> {
  return delay(Math.min(ms, LONGEST_TIMER_MS), undefined, { ref: false });
}

/** No delivery is under way that could make it ready. */
function isHopeless({ destinations, unknown }: Progress): boolean {
  return destinations === 0 && unknown.length === 0;
}

function clusterLine({ name, state, outstanding }: ClusterProgress): string {
  return `${name}: ${[STATES[state].words, ...outstanding].join('; ')}`;
}

/** Prints the lines that were not true the last time. */
function changePrinter(): (items: readonly Progress[]) => void {
  let previous = new Set<string>();
  return (items) => {
    const lines = items.flatMap((progress) => linesOf(progress, items.length > 1 ? `${progress.name}: ` : ''));
    printLines(lines.filter((line) => !previous.has(line)));
    previous = new Set(lines);
  };
}

function linesOf({ name, clusters, errors, unknown }: Progress, prefix: string): string[] {
  const done = clusters.filter(({ state }) => state === 'upToDate').length;
  return [
    ...[...errors, ...unknown].map((line) => paint('red', oneLine(prefix + line))),
    ...clusters.map((cluster) => paint(STATES[cluster.state].colour, oneLine(prefix + clusterLine(cluster)))),
    `${oneLine(name)}: ${done} of ${count(clusters.length, 'cluster')} up to date`,
  ];
}
