// Most of what was delivered is lost while no replica looks, as after a bad restore of the hub.
import type { Aim, Outcome } from './faults.js';
import { copyId, deliveredIn, keyOf, marksOf, RELEASE, tokenOf, unwantedIn, type State } from './model.js';
import { until } from './patience.js';
import type { Replica } from './replicas.js';
import type { Rig } from './rig.js';
import { shardOfPolicy } from './shard-checker.js';
import { endReplicas, turnOver } from './turnover.js';
import { collectionOf, HOME, names, thing, type Thing } from './world.js';

/** They take turns at the objects, so any three have lost too few to start a hold. */
const POLICIES = names('bulk', 4);
const POLICY = POLICIES[0]!;
/** With these pull clusters, the policies have over half of all deliveries at the cost of few objects. */
const ARCHIVES = names('archive', 5);
/** Together they are enough to start a hold, and neither is alone. */
const GROUPS = Object.entries({ 'bulk-large': 44, 'bulk-small': 10 }).map(([namespace, count]) => ({
  namespace,
  things: names('item', count).map((name) => thing(name, 0, namespace)),
}));
const ITEMS = GROUPS.flatMap(({ things }) => things);
/** It is never lost, and its edits show that the policy's owner is at work. */
const WITNESS = thing('bulk-witness');
/** It is deselected under the hold, so the hold's first token does not name it. */
const STRAGGLER = thing('bulk-straggler');

const deliveriesOf = (things: Thing[]) =>
  [HOME, ...ARCHIVES].flatMap((cluster) => things.map((each) => copyId(cluster, keyOf(each))));
const shownToken = (state: State) => tokenOf(state.get('BindingPolicy', POLICY));
const shownTokens = (state: State) => POLICIES.map((name) => tokenOf(state.get('BindingPolicy', name)));
const isShownByAll = (state: State) => shownTokens(state).every((token) => token && token === shownToken(state));

function firstGone(state: State): string | undefined {
  const delivered = deliveredIn(state);
  return deliveriesOf(ITEMS).find((delivery) => !delivered.has(delivery));
}

type Discovery = 'a start' | 'a start of all' | 'a relist' | "one replica's relist";

export function automaticHold(aim: Aim): Promise<Outcome> {
  return holdAndEnd(aim, aim.rig.replicas.some(({ mustLive }) => mustLive) ? 'a relist' : 'a start');
}

/** The policies are on several replicas, none of which would find enough in its own works. */
export async function spreadHold(aim: Aim): Promise<Outcome> {
  const { rig, random } = aim;
  const starts: Discovery[] = rig.replicas.some(({ mustLive }) => mustLive) ? [] : ['a start of all'];
  const foundBy = random.pick<Discovery>(['a relist', "one replica's relist", ...starts]);
  let owners = await bulkOwners(rig);
  for (; owners.length < 2; owners = await bulkOwners(rig)) await turnOver(aim, aim.policy);
  const { note } = await holdAndEnd(aim, foundBy);
  return { note: `on ${owners.length} replicas, ${note}` };
}

async function bulkOwners(rig: Rig): Promise<Replica[]> {
  const ownerOf = await rig.shardOwners();
  return [...new Set(POLICIES.flatMap((name) => ownerOf(shardOfPolicy(name)) ?? []))];
}

async function holdAndEnd(aim: Aim, foundBy: Discovery): Promise<Outcome> {
  const { rig, random, victim } = aim;
  const { world, recorder } = rig;
  const loss = random.pick(['deleted', 'deselected', 'deselected']);
  const wantsRelease = random.below(2) === 0;
  const lose = async () => {
    await rig.note('unwatched', true);
    for (const { namespace, things } of GROUPS) {
      await (loss === 'deleted' ? rig.api.delete(collectionOf(things[0]!)) : world.setNamespace(namespace, false));
    }
    await rig.note('unwatched', false);
  };

  // A hold ends by itself only when all that it holds is selected again, which other deselections would prevent.
  await world.allow('edits');
  await rig.rollouts.allow('edits');
  await deliverBulk(rig);
  if (foundBy === 'a start') await loseWhileDown(aim, lose, [victim]);
  else if (foundBy === 'a start of all') await loseWhileDown(aim, lose, rig.replicas);
  else await loseUnwatched(aim, lose, foundBy === 'a relist' ? rig.replicas : [random.pick(await bulkOwners(rig))]);
  await recorder.until('every policy to show one hold', (state) => firstGone(state) ?? isShownByAll(state));
  const firstToken = shownToken(recorder.state)!;
  const gone = firstGone(recorder.state);
  if (gone) throw new Error(`${gone} was removed before the hold was shown`);
  if (wantsRelease) {
    await world.write(STRAGGLER, 'nobody');
    await world.allow('all');
  }

  // A replica that counted for itself would now find too little to hold.
  const group = random.pick(GROUPS);
  await restore(rig, [group]);
  await handOverToNewcomer(aim);

  if (wantsRelease) {
    await release(rig, firstToken);
    await rig.offHome(ITEMS.filter((each) => !group.things.includes(each)));
  } else {
    await restore(rig, GROUPS);
  }
  await releaseTheRest(rig);
  await world.allow('all');
  await rig.rollouts.allow('all');
  // A soak compares its samples, so the world keeps one size between faults.
  await restore(rig, GROUPS);
  const ending = wantsRelease ? 'the rest released' : 'then all';
  return { note: `${ITEMS.length} ${loss}, found by ${foundBy}, ${group.things.length} restored, ${ending}` };
}

/** The objects stay from one such fault to the next, which saves making them again. */
async function deliverBulk(rig: Rig) {
  const { world, recorder } = rig;
  await restore(rig, GROUPS);
  if (!recorder.state.get('BindingPolicy', POLICY)) {
    for (const name of ARCHIVES) await world.setCluster(name, false, 'archive');
    for (const name of POLICIES) await world.setPolicy(name, [name], [{ name: HOME }, { zone: 'archive' }]);
  }
  for (const each of [STRAGGLER, WITNESS]) await rig.arrived(HOME, await world.write(each, POLICY));
  await rig.onHome(ITEMS);
  const wanted = deliveriesOf([...ITEMS, STRAGGLER]);
  await recorder.until('the bulk to be delivered, and earlier removals to end', (state) => {
    const delivered = deliveredIn(state);
    const isRemoving = state.all('ManifestWork').some(marksOf) || unwantedIn(state).length > 0;
    return !isRemoving && wanted.every((delivery) => delivered.has(delivery));
  });
}

async function restore({ world, recorder }: Rig, groups: typeof GROUPS) {
  await recorder.catchUp();
  for (const { namespace, things } of groups) {
    await world.setNamespace(namespace, true);
    const missing = things.filter(({ kind, metadata }) => !recorder.state.get(kind, `${namespace}/${metadata.name}`));
    await Promise.all(missing.map((each) => world.write(each, POLICIES[ITEMS.indexOf(each) % POLICIES.length])));
  }
}

async function loseWhileDown({ rig, random }: Aim, lose: () => Promise<void>, returning: Replica[]) {
  await endReplicas(rig.replicas, random);
  await lose();
  for (const replica of returning) replica.start();
}

/** The `first` list again, and the others only once a hold shows. */
async function loseUnwatched({ rig }: Aim, lose: () => Promise<void>, first: Replica[]) {
  const hubs = rig.replicas.map(({ hub }) => hub);
  const paths = ['/api/v1/configmaps', '/api/v1/namespaces'];
  const chosen = ({ path }: { path: string }) => paths.includes(path);
  const rules = new Map(hubs.map((hub) => [hub, hub.pauseWatches(chosen)]));
  const relist = (replicas: Replica[]) => {
    for (const { hub } of replicas) hub.expireWatches(chosen);
    for (const { hub } of replicas) rules.get(hub)!.remove();
  };
  await lose();
  // A watch that opened only after the others had expired would show the loss as it happened, which starts no hold.
  await until(() => hubs.every((hub) => paths.every((path) => hub.openWatches.some((each) => each.path === path))));
  relist(first);
  await rig.recorder.until('the hold to be shown', (state) => firstGone(state) ?? shownTokens(state).some(Boolean));
  relist(rig.replicas.filter((replica) => !first.includes(replica)));
}

/** A replica that never saw the whole loss joins, and is left with every shard for a while. */
async function handOverToNewcomer({ rig, random, others }: Aim) {
  const mortals = rig.replicas.filter(({ mustLive }) => !mustLive);
  const newcomer = random.pick(others.filter((replica) => mortals.includes(replica)));
  const leavers = mortals.filter((replica) => replica !== newcomer);
  const passChange = async () => {
    await rig.shared(rig.running);
    await rig.arrived(HOME, await rig.world.write(WITNESS));
  };
  await endReplicas([newcomer], random);
  newcomer.start();
  await passChange();
  await endReplicas(leavers, random);
  await passChange();
  // What is deselected just before a release may be taken for a change that came after it, and rightly be removed.
  await rig.world.allow('edits');
  for (const replica of leavers) replica.start();
  await passChange();
}

function release({ api }: Rig, token: string) {
  return api.patch('/api/v1/namespaces/kube-system', { metadata: { annotations: { [RELEASE]: token } } });
}

/** Gives each token that is shown while something is unwanted. With nothing unwanted, the hold must end by itself. */
async function releaseTheRest(rig: Rig) {
  const { recorder } = rig;
  const given = new Set<string | undefined>([undefined]);
  const isDue = (state: State) => !given.has(shownToken(state)) && unwantedIn(state).length > 0;
  const isOver = (state: State) => !state.all('BindingPolicy').some(tokenOf) && unwantedIn(state).length === 0;
  for (;;) {
    await recorder.catchUp();
    await recorder.until('the hold to end, or to show a new token', (state) => isDue(state) || isOver(state));
    if (isOver(recorder.state)) return;
    const token = shownToken(recorder.state);
    if (token !== undefined) await release(rig, token);
    given.add(token);
  }
}
