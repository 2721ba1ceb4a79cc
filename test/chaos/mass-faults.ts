// Most of what was delivered is lost while no replica looks, as after a bad restore of the hub.
import type { Aim, Outcome } from './faults.js';
import { copyId, deliveredIn, keyOf, marksOf, RELEASE, tokenOf, unwantedIn, type State } from './model.js';
import { until } from './patience.js';
import type { Rig } from './rig.js';
import { endReplicas } from './turnover.js';
import { collectionOf, HOME, names, thing, type Thing } from './world.js';

const POLICY = 'bulk';
/** With these pull clusters, the policy has over half of all deliveries at the cost of few objects. */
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

export async function automaticHold(aim: Aim): Promise<Outcome> {
  const { rig, random } = aim;
  const { world, recorder } = rig;
  const foundBy = random.below(2) === 0 || rig.replicas.some(({ mustLive }) => mustLive) ? 'relist' : 'start';
  const loss = random.pick(['deleted', 'deselected', 'deselected']);
  const wantsRelease = random.below(2) === 0;
  const lose = async () => {
    for (const { namespace, things } of GROUPS) {
      await (loss === 'deleted' ? rig.api.delete(collectionOf(things[0]!)) : world.setNamespace(namespace, false));
    }
  };

  // A hold ends by itself only when all that it holds is selected again, which other deselections would prevent.
  await world.allow('edits');
  await deliverBulk(rig);
  await (foundBy === 'start' ? loseWhileDown(aim, lose) : loseUnwatched(aim, lose));
  await recorder.until('the automatic hold to be shown', shownToken);
  const firstToken = shownToken(recorder.state)!;
  const delivered = deliveredIn(recorder.state);
  const gone = deliveriesOf(ITEMS).find((delivery) => !delivered.has(delivery));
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
  // A soak compares its samples, so the world keeps one size between faults.
  await restore(rig, GROUPS);
  const ending = wantsRelease ? 'the rest released' : 'then all';
  return { note: `${ITEMS.length} ${loss}, found by a ${foundBy}, ${group.things.length} restored, ${ending}` };
}

/** The objects stay from one such fault to the next, which saves making them again. */
async function deliverBulk(rig: Rig) {
  const { world, recorder } = rig;
  await restore(rig, GROUPS);
  if (!recorder.state.get('BindingPolicy', POLICY)) {
    for (const name of ARCHIVES) await world.setCluster(name, false, 'archive');
    await world.setPolicy(POLICY, [POLICY], [{ name: HOME }, { zone: 'archive' }]);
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
    await Promise.all(missing.map((each) => world.write(each, POLICY)));
  }
}

/** Only one replica comes back. */
async function loseWhileDown({ rig, random, victim }: Aim, lose: () => Promise<void>) {
  await endReplicas(rig.replicas, random);
  await lose();
  victim.start();
}

async function loseUnwatched({ rig }: Aim, lose: () => Promise<void>) {
  const hubs = rig.replicas.map(({ hub }) => hub);
  const paths = ['/api/v1/configmaps', '/api/v1/namespaces'];
  const chosen = ({ path }: { path: string }) => paths.includes(path);
  const rules = hubs.map((hub) => hub.pauseWatches(chosen));
  await lose();
  // A watch that opened only after the others had expired would show the loss as it happened, which starts no hold.
  await until(() => hubs.every((hub) => paths.every((path) => hub.openWatches.some((each) => each.path === path))));
  for (const hub of hubs) hub.expireWatches(chosen);
  for (const rule of rules) rule.remove();
}

/** A replica that never saw the whole loss joins, and is left with every shard for a while. */
async function handOverToNewcomer({ rig, random, others }: Aim) {
  const mortals = rig.replicas.filter(({ mustLive }) => !mustLive);
  const running = () => rig.replicas.filter(({ process }) => process.isRunning);
  const newcomer = random.pick(others.filter((replica) => mortals.includes(replica)));
  const leavers = mortals.filter((replica) => replica !== newcomer);
  const passChange = async () => {
    await rig.shared(running());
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
