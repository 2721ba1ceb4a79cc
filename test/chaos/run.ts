import { copyFileSync, mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Sandbox } from '../../src/sandbox/sandbox.js';
import { check, checkEnd } from './checker.js';
import type { Fault, Outcome } from './faults.js';
import { judgeMembers } from './member-checker.js';
import { COPY } from './model.js';
import { Random } from './random.js';
import { Rig } from './rig.js';
import { checkStatus, checkStatusEnd } from './status-checker.js';
import { STEADY } from './world.js';

const MOST_MISSES = 4;

export interface Options {
  seed: number;
  minutes: number;
  kinds: Fault[];
  faults: number;
  /** How many clusters are direct members: 1 or 2. */
  members: number;
  leaseMs: number;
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
}

export async function runChaos(options: Options, print: (line: string) => void): Promise<Result> {
  const sandbox = await Sandbox.start();
  let rig: Rig | undefined;
  try {
    rig = await Rig.create(sandbox, options.seed, options.leaseMs, options.members);
    await rig.start();
    await comeToRest(rig);

    const struck: Result['struck'] = [];
    const violations: string[] = [];
    const stalled = (error: Error) => void violations.push(`stalled: ${error.message}`);
    const calm = new AbortController();
    const churning = [rig.world, rig.statuses].map((source) => source.churn(calm.signal).catch(stalled));
    await strike(rig, options, struck, print).catch(stalled);
    calm.abort();
    await Promise.all(churning);
    // A fault that stalled was never cured, so rest may not come.
    if (violations.length === 0) await comeToRest(rig).catch(stalled);

    const { history, state } = rig.recorder;
    violations.push(...[...check(history), ...checkStatus(history)].map(({ rule, text }) => `${rule}: ${text}`));
    if (violations.length > 0) print(`The history and the replicas' logs are in ${keepEvidence(rig)}`);
    const writes = history.filter(({ kind }) => kind === 'Binding' || kind === 'ManifestWork').length;
    const memberWrites = history.filter(({ kind }) => kind === COPY).length;
    const statusWrites = history.filter(({ kind }) => kind === 'WorkStatus' || kind === 'CombinedStatus').length;
    const { leftovers } = judgeMembers(state);
    return { struck, changes: rig.world.changes, writes, memberWrites, statusWrites, leftovers, violations };
  } finally {
    await rig?.close();
    await sandbox.close();
  }
}

/** Every kind of fault comes once, and then they come by weight. */
async function strike(rig: Rig, options: Options, struck: Result['struck'], print: (line: string) => void) {
  const order = new Random(options.seed, 'faults');
  const opening = order.shuffled(options.kinds);
  const startedAt = performance.now();
  const seconds = () => (performance.now() - startedAt) / 1000;
  let misses = 0;
  while (struck.length < options.faults && seconds() < options.minutes * 60) {
    const fault = opening.pop() ?? order.weighted(options.kinds);
    const number = struck.length + 1;
    const random = new Random(options.seed, `fault ${number}`);
    const owners = await rig.owners();
    const policy = random.pick(STEADY);
    const victim = owners.get(policy)!;
    const others = rig.replicas.filter((replica) => replica !== victim);
    const revision = rig.recorder.history.at(-1)?.revision;
    const title = `${number}. at ${seconds().toFixed(1)} s, revision ${revision}: ${fault.name}`;
    const outcome = await fault.strike({ rig, random, policy, victim, others, owners }).catch((error: Error) => {
      throw new Error(`${title}: ${error.message}`);
    });
    misses = outcome.missed ? misses + 1 : 0;
    if (misses > MOST_MISSES) throw new Error(`${title}: it caught no request, ${misses} times in a row`);
    if (outcome.missed) opening.push(fault);
    else struck.push({ fault, ...outcome });
    const time = outcome.failoverMs && `${Math.round(outcome.failoverMs)} ms`;
    print([title, `${policy} on ${victim.id}`, outcome.note, time].filter(Boolean).join(', '));
    // The proxies' records would grow for as long as the run lasts.
    for (const { hub } of rig.replicas) hub.requests.length = 0;
    for (const { proxy } of rig.members) proxy.requests.length = 0;
  }
}

async function comeToRest(rig: Rig) {
  await rig.shared(rig.replicas);
  await rig.recorder.catchUp();
  await rig.recorder.until('the hub and the members to come to rest', (state) => checkEnd(state).length === 0);
  await rig.statuses.observeAll();
  await rig.recorder.catchUp();
  await rig.recorder.until(
    'status to come to rest',
    (state) => checkStatusEnd(state).length === 0 && checkEnd(state).length === 0,
  );
}

function keepEvidence({ recorder, replicas }: Rig): string {
  const dir = mkdtempSync(join(tmpdir(), 'chaos-'));
  writeFileSync(join(dir, 'history.jsonl'), recorder.history.map((change) => `${JSON.stringify(change)}\n`).join(''));
  for (const { id, logPath } of replicas) copyFileSync(logPath, join(dir, `${id}.log`));
  return dir;
}
