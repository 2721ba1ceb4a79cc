import { setTimeout as delay } from 'node:timers/promises';
import { command } from '../support/redis.js';
import { exceedLimit, orphan, suspend } from './guard-faults.js';
import { heldCreate, heldRemoval, heldWrite } from './held-faults.js';
import { automaticHold, spreadHold } from './mass-faults.js';
import { crashMemberActor, drift, heldDeletion, memberOutage, restartMember } from './member-faults.js';
import { addon, restore } from './order-faults.js';
import { lateOverride } from './override-faults.js';
import { eventually, until } from './patience.js';
import type { Random } from './random.js';
import type { Replica } from './replicas.js';
import type { Rig } from './rig.js';
import { interruptRollout, loseState } from './rollout-faults.js';
import { damageLabels, move, moveAndDelete, scale } from './shard-faults.js';
import { rollingUpgrade } from './upgrade-faults.js';
import { probeOf } from './world.js';

/** What a fault is aimed at: a steady policy and its owner. */
export interface Aim {
  rig: Rig;
  random: Random;
  /** Its place in the run, which makes the names of a fault's own objects unique. */
  number: number;
  policy: string;
  victim: Replica;
  others: Replica[];
  owners: Map<string, Replica>;
}

export interface Outcome {
  failoverMs?: number;
  note?: string;
  /** It found nothing to act on, so it does not count. */
  missed?: boolean;
}

export interface Fault {
  name: string;
  weight: number;
  /** It must be aimed at a replica that may end. */
  fatal?: boolean;
  targetMs?(leaseMs: number): number;
  /** Causes the fault and cures it. */
  strike(aim: Aim): Promise<Outcome>;
}

const DELAYABLE = [
  'configmaps',
  'deployments',
  'bindingpolicies',
  'bindings',
  'manifestworks',
  'workstatuses',
  'namespaces',
  'overrides',
  'policystates',
];

const leasePlusOne = (leaseMs: number) => leaseMs + 1_000;

/** It needs a build of the release. */
export const UPGRADE: Fault = { name: 'rolling upgrade', weight: 2, strike: rollingUpgrade };

export const FAULTS: Fault[] = [
  { name: 'SIGTERM', weight: 10, fatal: true, targetMs: () => 250, strike: (aim) => end(aim, 'SIGTERM') },
  { name: 'kill', weight: 10, fatal: true, targetMs: () => 1_000, strike: (aim) => end(aim, 'SIGKILL') },
  { name: 'freeze', weight: 7, targetMs: leasePlusOne, strike: freeze },
  { name: 'Redis partition', weight: 6, targetMs: leasePlusOne, strike: cutFromRedis },
  { name: 'hub partition', weight: 6, targetMs: leasePlusOne, strike: cutFromHub },
  { name: 'delayed watches', weight: 10, strike: delayWatches },
  { name: 'held write', weight: 5, strike: heldWrite },
  { name: 'held create', weight: 4, strike: heldCreate },
  { name: 'held removal', weight: 8, strike: heldRemoval },
  { name: 'move', weight: 12, strike: move },
  { name: 'move and delete', weight: 5, strike: moveAndDelete },
  { name: 'shard label', weight: 12, strike: damageLabels },
  { name: 'scale', weight: 4, strike: scale },
  { name: 'Redis wipe', weight: 7, strike: wipeRedis },
  { name: 'Sentinel failover', weight: 3, strike: failOver },
  { name: 'API server restart', weight: 1, strike: restartHub },
  { name: 'actor crash', weight: 12, strike: crashActor },
  { name: 'member refuses', weight: 5, strike: (aim) => memberOutage(aim, 'refuse') },
  { name: 'member blackholed', weight: 5, strike: (aim) => memberOutage(aim, 'blackhole') },
  { name: 'member API server restart', weight: 1, strike: restartMember },
  { name: 'drift', weight: 6, strike: drift },
  { name: 'held member deletion', weight: 7, strike: heldDeletion },
  { name: 'member actor crash', weight: 6, strike: crashMemberActor },
  { name: 'automatic hold', weight: 2, strike: automaticHold },
  { name: 'spread hold', weight: 3, strike: spreadHold },
  { name: 'max-removals', weight: 4, strike: exceedLimit },
  { name: 'suspend', weight: 4, strike: suspend },
  { name: 'orphan', weight: 3, strike: orphan },
  { name: 'restore', weight: 3, strike: restore },
  { name: 'add-on', weight: 3, strike: addon },
  { name: 'late Override', weight: 4, strike: lateOverride },
  { name: 'interrupted rollout', weight: 6, strike: interruptRollout },
  { name: 'lost PolicyState', weight: 3, strike: loseState },
  UPGRADE,
];

async function end({ rig, policy, victim }: Aim, signal: NodeJS.Signals): Promise<Outcome> {
  victim.process.signal(signal);
  const failoverMs = await rig.probe(policy);
  const { ok, how } = await victim.process.ended;
  if (signal === 'SIGTERM' && !ok) throw new Error(`${victim.id} ${how} after SIGTERM`);
  await victim.restart();
  return { failoverMs };
}

async function freeze({ rig, policy, victim }: Aim): Promise<Outcome> {
  victim.process.signal('SIGSTOP');
  const failoverMs = await rig.probe(policy);
  victim.process.signal('SIGCONT');
  return { failoverMs };
}

/** The victim works on, so its shards come to have two owners. */
async function cutFromRedis({ rig, policy, victim, others }: Aim): Promise<Outcome> {
  const heal = victim.cutFromRedis();
  const failoverMs = await rig.probe(policy);
  await rig.shared(others);
  await rig.probe(policy);
  heal();
  return { failoverMs };
}

async function cutFromHub({ rig, random, policy, victim }: Aim): Promise<Outcome> {
  const how = random.pick(['blackhole', 'refuse'] as const);
  const rule = victim.hub[how]();
  const failoverMs = await rig.probe(policy);
  rule.remove();
  return { failoverMs, note: how };
}

/** Sometimes the victim inherits shards meanwhile, with caches that are behind their last owner's. */
async function delayWatches({ random, victim, others }: Aim): Promise<Outcome> {
  const resource = random.pick(['', '', '', ...DELAYABLE]);
  const ending = random.pick(['resumed', 'expired', 'inheriting']);
  const leaver = random.pick(others.filter(({ mustLive }) => !mustLive));
  const chosen = ({ path }: { path: string }) => path.endsWith(resource);
  const rule = victim.hub.pauseWatches(chosen);
  await delay(400 + random.below(400));
  if (ending === 'expired') victim.hub.expireWatches(chosen);
  if (ending === 'inheriting') {
    leaver.process.signal('SIGTERM');
    await leaver.restart();
    await delay(600);
  }
  rule.remove();
  return { note: `${resource || 'all'}, ${ending}` };
}

async function wipeRedis({ rig, random, policy }: Aim): Promise<Outcome> {
  const master = await rig.redis.master();
  await command(master, 'FLUSHALL');
  const dropsClients = random.below(2) === 0;
  if (dropsClients) await dropClients(master);
  await rig.probe(policy);
  await until(async () => (await command(master, 'DBSIZE')) > 0);
  return { note: dropsClients ? 'connections dropped' : undefined };
}

async function failOver({ rig, policy }: Aim): Promise<Outcome> {
  const old = await rig.redis.master();
  await rig.redis.failOver();
  const { port } = await rig.redis.master();
  await rig.probe(policy);
  // Sentinel would demote the old master like this, but only after some ten seconds.
  await command(old, 'REPLICAOF', '127.0.0.1', port);
  await dropClients(old);
  await until(async () => /master_link_status:up/.test(await command(old, 'INFO', 'replication')));
  return {};
}

async function dropClients(server: { port: number }) {
  for (const type of ['normal', 'pubsub']) await eventually(() => command(server, 'CLIENT', 'KILL', 'TYPE', type));
}

async function restartHub({ rig, owners }: Aim): Promise<Outcome> {
  await rig.server.restart();
  // Reconnecting is not part of the next fault's failover.
  for (const policy of owners.keys()) await rig.probe(policy);
  return {};
}

async function crashActor({ rig, policy, victim }: Aim): Promise<Outcome> {
  const crashes = () => victim.process.log().split('A crash planted').length;
  const before = crashes();
  victim.process.signal('SIGUSR2');
  await until(async () => {
    await rig.delivered(policy, await rig.world.write(probeOf(policy)));
    return crashes() > before;
  });
  return {};
}
