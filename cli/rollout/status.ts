import { REVISION_LOST } from '../../src/stages/rollout/requests.js';
import { Observer, type Servers } from '../../src/tools/query/observer.js';
import type { Progress } from '../../src/tools/query/policy-progress.js';
import { followProgress } from '../../src/tools/query/progress.js';
import { noSuchPolicy, notStaged, rightsLacked } from '../../src/tools/query/rollout/access.js';
import type { RolloutProgress } from '../../src/tools/query/rollout/progress.js';
import { after, SETTLE_MS } from '../deadlines.js';
import { withServers, type HubFlags } from '../hub-flags.js';
import { printData, printLines, separator, warn, withActivity, type Format } from '../output.js';
import { drawRollout } from './stages.js';

export interface RolloutStatusFlags extends HubFlags {
  watch?: boolean;
  timeout?: number;
  output: Format;
}

/** Resolves to the exit code. That of a watch is 0 only once the revision is everywhere and healthy. */
export async function status(policy: string, flags: RolloutStatusFlags): Promise<number> {
  const failure = await withServers(flags, (servers) => follow(servers, policy, flags));
  if (failure === undefined) return 0;
  warn(failure);
  return 1;
}

/** Resolves to why the rollout has not ended well, if it has not. */
async function follow(servers: Servers, policy: string, flags: RolloutStatusFlags): Promise<string | undefined> {
  const { watch = false, timeout = 0, output } = flags;
  const deadline = after(timeout || Infinity);
  const timedOut = `Timed out: the rollout of policy ${policy} has not completed.`;
  const scope = { policies: [policy], health: true };
  const first = await withActivity((onActivity) => {
    const check = async (): Promise<[Observer, ReturnType<typeof followProgress>, Progress[]]> => {
      const observer = await Observer.open(servers, { ...scope, follow: watch, onActivity, onWarning: warn });
      const updates = followProgress(observer, scope);
      return [observer, updates, (await updates.next()).value];
    };
    return Promise.race([check(), deadline]);
  });
  if (first === undefined) return `Timed out before the hub had answered; nothing is known of ${policy}.`;
  const [{ caches }, updates] = first;
  const show = printer(output, watch);
  let settled: Promise<undefined> | undefined;
  for (let [progress] = first[2]; ;) {
    if (progress === undefined) return noSuchPolicy(policy);
    const { rollout, errors } = progress;
    const needed = [...caches.rollouts.caches, caches.policies, caches.clusters, caches.works, caches.transforms];
    // A pull member's health cannot be seen without these two, but until the end the controller's word will do.
    const forHealth = rollout?.phase === 'Complete' && !rollout.done ? [caches.workStatuses, caches.profiles] : [];
    const lacked = rightsLacked([...needed, ...caches.objects.values(), ...(watch ? forHealth : [])], watch);
    if (lacked !== undefined) return lacked;
    if (rollout === undefined) return [notStaged(policy), ...errors].join(' ');
    show(rollout);
    if (!watch || rollout.done) return undefined;
    if (rollout.stopped) return rollout.stopped;
    // What is missing or invalid may be the other half of one `kubectl apply`.
    const obstacle = obstacleTo(rollout, progress);
    settled = obstacle === undefined ? undefined : (settled ?? after(SETTLE_MS));
    const update = await Promise.race([updates.next(), deadline, settled ?? deadline]);
    if (update === undefined) return obstacle === undefined ? timedOut : `Policy ${policy} cannot go on. ${obstacle}`;
    [progress] = update.value;
  }
}

function obstacleTo(rollout: RolloutProgress, { destinations, errors, lasting }: Progress): string | undefined {
  if (rollout.phase === 'Frozen' || rollout.reason === REVISION_LOST) return rollout.message;
  if (destinations === 0) return errors[0];
  // Those failures are of the hub's content, which an undo has set aside.
  return rollout.pinned ? undefined : lasting?.[0];
}

/** Prints a rollout unless it looks as it did the last time. */
function printer(output: Format, watch: boolean): (rollout: RolloutProgress) => void {
  let shown: string | undefined;
  return (rollout) => {
    const text = JSON.stringify(rollout);
    if (text === shown) return;
    if (watch) process.stdout.write(separator(output, shown === undefined));
    shown = text;
    if (output === 'table') printLines(drawRollout(rollout));
    else printData(output, rollout);
  };
}
