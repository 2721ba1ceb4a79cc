// A policy's guards are put to use while a replica leaves and another joins.
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../support/api.js';
import type { Aim, Outcome } from './faults.js';
import { copyId, DRIFTED, keyOf, MAX_REMOVALS, ON_DELETE, SUSPEND } from './model.js';
import { turnOver } from './turnover.js';
import { CLOSABLE, HOME, names, onlyFor, pathOf, PAWN, thing } from './world.js';

const LIMIT = 3;

export async function exceedLimit(aim: Aim): Promise<Outcome> {
  const { rig, random, number } = aim;
  const { world } = rig;
  const policy = `limited-${number}`;
  const things = names(policy, LIMIT + 2).map((name, index) => thing(name, index, CLOSABLE));
  const deliveries = things.map((each) => copyId(HOME, keyOf(each)));
  const changes: Record<string, () => Promise<unknown>> = {
    'namespace deselected': () => world.setNamespace(CLOSABLE, false),
    'policy deleted': () => world.deletePolicy(policy),
    'objects deselected one by one': async () => {
      for (const each of things) await world.write(each, 'nobody');
    },
  };
  const change = random.pick(Object.keys(changes));
  const approves = change !== 'namespace deselected' || random.below(2) === 0;

  for (const each of things) await world.write(each, policy);
  await world.setPolicy(policy, [policy], [{ name: HOME }], { annotations: { [MAX_REMOVALS]: String(LIMIT) } });
  await rig.onHome(things);
  const notes = [change, await turnOver(aim, policy, changes[change])];
  await rig.shows(policy, 'RemovalsHeld', { status: 'True', reason: 'MaxRemovals' });
  if (random.below(2) === 0) notes.push(await turnOver(aim, policy));

  if (approves) {
    const { removals } = JSON.parse(await rig.command('approve', policy, '--output=json'));
    const listed = removals.map((each: Json) => `${each.cluster}/${each.resource}/${each.namespace}/${each.name}`);
    // Of those that trickled in, the first may have been let go already.
    if (change !== 'objects deselected one by one' && !isDeepStrictEqual(listed.toSorted(), deliveries.toSorted()))
      throw new Error(`bindery approve listed ${listed.join(', ')}, not ${deliveries.join(', ')}`);
    await rig.offHome(things);
  }
  await world.setNamespace(CLOSABLE, true);
  if (!approves) {
    await rig.shows(policy, 'RemovalsHeld', { status: 'False' });
    await world.annotatePolicy(policy, { [MAX_REMOVALS]: null });
  }
  await rig.discard(policy, things);
  await rig.offHome(things);
  return { note: [...notes, approves ? 'approved' : 'selected again'].join(', ') };
}

/** The policy is a steady one, so the run's other changes go on reaching it, and objects move to it and from it. */
export async function suspend(aim: Aim): Promise<Outcome> {
  const { rig, policy, number } = aim;
  const { world } = rig;
  // Only this policy selects it, since an object that another policy also delivers would follow that one.
  const own = thing(`frozen-${number}`);
  await rig.delivered(policy, await world.write(PAWN, policy));
  const frozen = await world.write(own, onlyFor(policy));
  await rig.arrived(HOME, frozen);
  await world.annotatePolicy(policy, { [SUSPEND]: 'true' });
  await rig.shows(policy, 'Suspended', { status: 'True' });

  const edited = await world.write(own);
  const note = await turnOver(aim, policy, () => world.write(PAWN, 'nobody'));
  await rig.home.api.patch(pathOf(own), { data: { value: DRIFTED } });
  await rig.arrived(HOME, frozen);

  await world.annotatePolicy(policy, { [SUSPEND]: null });
  await rig.arrived(HOME, edited);
  await rig.api.delete(pathOf(own));
  await rig.offHome([PAWN, own]);
  await rig.shows(policy, 'Synced', { status: 'True' });
  return { note };
}

/** The orphans are never cleared away, so they meet every later fault too. */
export async function orphan(aim: Aim): Promise<Outcome> {
  const { rig, number } = aim;
  const { world } = rig;
  const policy = `orphaning-${number}`;
  const things = [thing(policy), thing(policy, 2)];
  for (const each of things) await world.write(each, policy);
  await world.setPolicy(policy, [policy], [{ name: HOME }], { annotations: { [ON_DELETE]: 'orphan' } });
  await rig.onHome(things);
  const note = await turnOver(aim, policy, () => world.deletePolicy(policy));
  await rig.discard(policy, things);
  return { note };
}
