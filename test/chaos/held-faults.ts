// A request is held back on its way to the hub, its sender loses its shards, and then the request arrives.
import type { Match, Rule } from '../support/proxy.js';
import type { Aim, Outcome } from './faults.js';
import { marksOf } from './model.js';
import { until } from './patience.js';
import { homeWorks, isBound } from './rig.js';
import { HOME, PAWN, probeOf } from './world.js';

const CATCH_MS = { first: 15_000, rest: 2_000 };
const SPARE = 'spare';

/** Writes to the policy's Binding, and to its works for the home cluster. */
function writesFor(policy: string): Match[] {
  return [
    ({ method, path }) => method === 'PUT' && path.endsWith(`/bindings/${policy}`),
    ({ method, path }) => method === 'PUT' && path.includes(`/${HOME}/manifestworks/${policy}-`),
  ];
}

export async function heldWrite(aim: Aim): Promise<Outcome> {
  const { rig, policy, victim } = aim;
  const rules = writesFor(policy).map((match) => victim.hub.hold(match));
  await rig.world.write(probeOf(policy));
  return releaseAfterTakeover(aim, rules, async () => rig.delivered(policy, await rig.world.write(probeOf(policy))));
}

export async function heldCreate(aim: Aim): Promise<Outcome> {
  const { rig, policy, victim } = aim;
  const rule = victim.hub.hold(({ method, path }) => method === 'POST' && path.endsWith(`/${SPARE}/manifestworks`));
  await rig.world.setCluster(SPARE, true, 'none');
  return releaseAfterTakeover(aim, [rule], async () => {
    await rig.world.deleteCluster(SPARE);
    await rig.probe(policy);
    await rig.recorder.until('the spare mailbox to empty', (state) => state.works(SPARE).length === 0);
  });
}

/** The object is wanted again by the time that its removal arrives. */
export async function heldRemoval(aim: Aim): Promise<Outcome> {
  const { rig, random, policy, victim } = aim;
  const { world, recorder } = rig;
  const { name, namespace } = PAWN.metadata;
  // By its namespace's label the object itself does not change, so the new owner has only the mark to clear.
  const byNamespace = random.below(2) === 0;
  let written = await world.write(PAWN, policy);
  await rig.delivered(policy, written);
  const rules = writesFor(policy).map((match) => victim.hub.hold((sent) => match(sent) && !sent.body.includes(name)));
  await (byNamespace ? world.setNamespace(namespace, false) : world.write(PAWN, 'nobody'));
  return releaseAfterTakeover(aim, rules, async () => {
    if (byNamespace) await world.setNamespace(namespace, true);
    else written = await world.write(PAWN, policy);
    await recorder.catchUp();
    await rig.delivered(policy, written);
    await recorder.until(
      `the new owner of ${policy} to clear its marks`,
      (state) =>
        isBound(state, policy, written) && ![state.get('Binding', policy), ...homeWorks(state, policy)].some(marksOf),
    );
  });
}

/** `overtake` starts as the victim is lost, and ends when a new owner has written. */
export async function releaseAfterTakeover(aim: Aim, rules: Rule[], overtake: () => Promise<void>): Promise<Outcome> {
  const { random, victim } = aim;
  const freezes = random.below(4) === 0 || victim.mustLive;
  // On a busy machine the policy may have moved first. The fault is then tried again.
  const isHit = ({ hits }: Rule) => hits.length > 0;
  await until(() => rules.some(isHit), CATCH_MS.first).catch(() => undefined);
  await until(() => rules.every(isHit), CATCH_MS.rest).catch(() => undefined);
  victim.process.signal(freezes ? 'SIGSTOP' : 'SIGKILL');
  await overtake();
  for (const rule of rules) rule.remove();
  // Any sooner, and it could get its shards back while the rules still hold its writes.
  if (freezes) victim.process.signal('SIGCONT');
  else await victim.restart();
  const held = rules.flatMap(({ hits }) => hits);
  await until(() => held.every(({ status }) => status !== undefined));
  return {
    missed: held.length === 0,
    note: `${freezes ? 'frozen' : 'killed'}, answered ${held.map(({ status }) => status).join(' ') || 'nothing'}`,
  };
}
