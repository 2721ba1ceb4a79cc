import { appendFileSync, copyFileSync, mkdtempSync } from 'node:fs';
import { availableParallelism, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import type { Costs } from './costs.js';
import { UPGRADE, type Fault, type Outcome } from './faults.js';
import { Judge } from './judge.js';
import { judgeMembers } from './member-checker.js';
import { COPY } from './model.js';
import { byWeight, Random } from './random.js';
import { Recorder } from './recorder.js';
import { Rig, type Plan } from './rig.js';
import { Soak } from './soak.js';
import { STEADY } from './world.js';

const MOST_MISSES = 4;
const PROGRESS_EVERY = 20;
// With every core busy, work piles up, and a failover's time is that of the queue in front of it.
const BUSY_CORES = 0.6 * availableParallelism();
const MOST_HOLD_MS = { change: 1_000, timedFault: 5_000 };

export interface Options extends Plan {
  minutes: number;
  kinds: Fault[];
  faults: number;
}

export interface Result {
  struck: (Outcome & { fault: Fault })[];
  changes: number;
  /** Writes to Bindings and works that the checker read. */
  writes: number;
  memberWrites: number;
  /** Writes to WorkStatuses and CombinedStatuses. */
  statusWrites: number;
  /** Unwanted objects on members that came from a create which landed after its work had gone. */
  leftovers: string[];
  violations: string[];
  /** What the run cost and, for a soak, its readings. */
  figures: string[];
}

interface Run {
  rig: Rig;
  judge: Judge;
  costs: Costs;
  soak: Soak | undefined;
  struck: Result['struck'];
  print(line: string): void;
}

export async function runChaos(options: Options, print: (line: string) => void): Promise<Result> {
  const sandbox = await Sandbox.start();
  const judge = new Judge(print);
  let rig: Rig | undefined;
  try {
    rig = await Rig.create(sandbox, options, (change) => judge.step(change));
    await rig.start();
    await rig.comeToRest();

    const { state } = rig.recorder;
    judge.rested(rig.recorder.revision);
    const costs = rig.meter();
    const soak = options.soaks ? new Soak(rig, costs, options.minutes) : undefined;
    const struck: Result['struck'] = [];
    const stalled = (error: Error) => judge.stall(error.message);
    const calm = new AbortController();
    const mayGoOn = () => soak?.calm() ?? roomForChange(costs);
    const churning = [
      rig.world
        .churn(calm.signal, mayGoOn, options.soaks, rig.overrides.changes(new Random(options.seed, 'overrides')))
        .catch(stalled),
      rig.statuses.churn(calm.signal, mayGoOn).catch(stalled),
      rig.rollouts.churn(calm.signal, mayGoOn).catch(stalled),
    ];
    await strike({ rig, judge, costs, soak, struck, print }, options).catch(stalled);
    calm.abort();
    await Promise.all(churning);
    const ended = [...rig.rollouts.ended].map(([phase, revisions]) => `${revisions.size} ${phase}`);
    const figures = [...costs.stop(), `Rollouts: ${ended.join(', ')}`, ...(soak?.summary() ?? [])];
    // A fault that stalled was never cured, so rest may not come, and the end state would say nothing of the product.
    if (!judge.stalled) {
      await rig.rollouts.finish().catch(stalled);
      await rig.comeToRest().catch(stalled);
      judge.end();
    }
    if (judge.violations.length === 0)
      await soak?.forgotten().catch((error: Error) => judge.report(`kept: ${error.message}`));
    for (const text of soak?.growth() ?? []) judge.report(text);

    const { violations } = judge;
    if (violations.length > 0) print(`The history and the replicas' logs are in ${await keepEvidence(rig, sandbox)}`);
    const writes = judge.writesTo('Binding', 'ManifestWork');
    const memberWrites = judge.writesTo(COPY);
    const statusWrites = judge.writesTo('WorkStatus', 'CombinedStatus');
    const { leftovers } = judgeMembers(state);
    return { struck, changes: rig.world.changes, writes, memberWrites, statusWrites, leftovers, violations, figures };
  } finally {
    await rig?.close();
    await sandbox.close();
  }
}

/** Beside other programs the run gets too little CPU to count as busy, although its work piles up all the more. */
function roomForChange(costs: Costs): Promise<void> {
  const isCrowded = loadavg()[0]! > availableParallelism();
  return isCrowded ? delay(MOST_HOLD_MS.change) : costs.calm(BUSY_CORES, MOST_HOLD_MS.change);
}

/** Every kind of fault comes once, and then in rounds that have each as often as its weight says. So none is rare by chance. */
async function strike({ rig, judge, costs, soak, struck, print }: Run, options: Options) {
  const order = new Random(options.seed, 'faults');
  // The last comes first, and a run that begins on the release begins with its upgrade.
  const round = order.shuffled(options.kinds).sort((a, b) => Number(a === UPGRADE) - Number(b === UPGRADE));
  const startedAt = performance.now();
  const seconds = () => (performance.now() - startedAt) / 1000;
  let misses = 0;
  while (struck.length < options.faults && seconds() < options.minutes * 60) {
    if (round.length === 0) round.push(...order.shuffled(byWeight(options.kinds)));
    const fault = round.pop()!;
    if (soak?.allows(fault) === false) continue;
    if (fault.targetMs) await costs.calm(BUSY_CORES, MOST_HOLD_MS.timedFault);
    const number = struck.length + 1;
    const random = new Random(options.seed, `fault ${number}`);
    const owners = await rig.owners();
    const targets = STEADY.filter((name) => !(fault.fatal && owners.get(name)!.mustLive));
    if (targets.length === 0) continue;
    const policy = random.pick(targets);
    const victim = owners.get(policy)!;
    const aimedAt = `${policy} on ${victim.id}`;
    const others = rig.replicas.filter((replica) => replica !== victim);
    const revision = rig.recorder.revision;
    const title = `${number}. at ${seconds().toFixed(1)} s, revision ${revision}: ${fault.name}`;
    const outcome = await fault
      .strike({ rig, random, number, policy, victim, others, owners })
      .catch((error: Error) => {
        throw new Error(`${title}: ${error.message}`);
      });
    misses = outcome.missed ? misses + 1 : 0;
    if (misses > MOST_MISSES) throw new Error(`${title}: it caught no request, ${misses} times in a row`);
    if (outcome.missed) round.push(fault);
    else struck.push({ fault, ...outcome });
    const time = outcome.failoverMs && `${Math.round(outcome.failoverMs)} ms`;
    print([title, aimedAt, outcome.note, time].filter(Boolean).join(', '));
    if (number % PROGRESS_EVERY === 0 && !outcome.missed)
      print(
        `So far: ${number} faults in ${(seconds() / 60).toFixed(1)} minutes, ${judge.violations.length} violations`,
      );
    await soak?.rest();
  }
}

/** A long run's history is too much to keep in memory, so it is read from etcd again. */
async function keepEvidence({ replicas }: Rig, { etcd }: Sandbox): Promise<string> {
  const dir = mkdtempSync(join(tmpdir(), 'chaos-'));
  for (const { name, logPath } of replicas) copyFileSync(logPath, join(dir, `${name}.log`));
  const path = join(dir, 'history.jsonl');
  const recorder = new Recorder(etcd.url, (change) => appendFileSync(path, `${JSON.stringify(change)}\n`));
  await recorder.start();
  await recorder.catchUp().finally(() => recorder.stop());
  return dir;
}
