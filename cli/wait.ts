import { Observer, type Servers } from '../src/tools/query/observer.js';
import type { Progress } from '../src/tools/query/policy-progress.js';
import { followProgress } from '../src/tools/query/progress.js';
import { quote, someOf } from '../src/util/text.js';
import { after, SETTLE_MS } from './deadlines.js';
import { withServers, type HubFlags } from './hub-flags.js';
import { printData, warn, withActivity, type Format } from './output.js';
import { changePrinter, failuresOf, isDone, report } from './wait-report.js';

// However short the timeout, one check gets this long, so that there is something to report.
const FIRST_CHECK_MS = 10_000;

type Updates = ReturnType<typeof followProgress>;

interface Outcome {
  readonly items: readonly Progress[];
  readonly timedOut: boolean;
}

export interface WaitFlags extends HubFlags {
  healthy?: boolean;
  cluster?: string[];
  timeout: number;
  output: Format;
}

/** Resolves to the exit code: 0 only once all the policies, as the hub has them now, are applied at the same time. */
export async function wait(names: readonly string[], flags: WaitFlags): Promise<number> {
  const { items, timedOut } = await withServers(flags, (servers) => lastProgress(servers, [...new Set(names)], flags));
  if (flags.output !== 'table') printData(flags.output, names.length === 1 ? items[0] : { items });
  for (const progress of items) report(progress, { ...flags, timedOut });
  return items.every(isDone) ? 0 : 1;
}

async function lastProgress(servers: Servers, policies: readonly string[], flags: WaitFlags): Promise<Outcome> {
  const { timeout, output, cluster: clusters, healthy: health } = flags;
  const deadline = after(timeout);
  const first = await withActivity((onActivity) => {
    const check = async (): Promise<{ updates: Updates; found: Progress[] }> => {
      const options = { policies, follow: timeout > 0, onActivity, onWarning: warn };
      const updates = followProgress(await Observer.open(servers, options), { policies, clusters, health });
      return { updates, found: (await updates.next()).value };
    };
    return timeout === 0 ? check() : Promise.race([check(), after(Math.max(timeout, FIRST_CHECK_MS))]);
  });
  if (first === undefined) {
    throw new Error(`Timed out before the hub had answered; nothing is known of ${someOf(policies)}.`);
  }
  let items = inOrder(
    policies,
    first.found,
    (name) => `There is no BindingPolicy ${name}; "bindery status" lists them.`,
  );
  const show = output === 'table' ? changePrinter() : (): void => undefined;
  const hasLasting = (): boolean => items.some((each) => each.lasting !== undefined || failuresOf(each).length > 0);
  let settled: Promise<undefined> | undefined;
  while (!items.every(isDone) && !items.some(isHopeless) && timeout > 0) {
    show(items);
    settled = hasLasting() ? (settled ?? after(SETTLE_MS)) : undefined;
    const update = await Promise.race([first.updates.next(), deadline, settled ?? deadline]);
    if (update === undefined) return { items, timedOut: !hasLasting() };
    items = inOrder(policies, update.value, (name) => `BindingPolicy ${name} was deleted.`);
    if (items.every(isDone)) show(items);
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

/**
 * No delivery is under way that could change the outcome. A failure on a cluster that is not up to date gets a moment,
 * since what is on its way there, such as a corrected ConfigMap, may restart the workload.
 */
function isHopeless({ destinations, unknown, clusters, health, rollout }: Progress): boolean {
  if (rollout?.withheld !== undefined) return true;
  const failed = new Set(health?.clusters.flatMap(({ name, state }) => (state === 'Failed' ? name : [])));
  if (clusters.some(({ name, state }) => state === 'upToDate' && failed.has(name))) return true;
  return destinations === 0 && unknown.length === 0;
}
