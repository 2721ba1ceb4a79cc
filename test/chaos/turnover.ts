// Replicas leave and join in the middle of something that a user has started.
import { setTimeout as delay } from 'node:timers/promises';
import type { Aim } from './faults.js';
import type { Random } from './random.js';
import type { Replica } from './replicas.js';
import { HOME, probeOf, STEADY } from './world.js';

export async function endReplicas(replicas: Replica[], random: Random) {
  for (const { process } of replicas) process.signal(random.pick(['SIGKILL', 'SIGTERM']));
  await Promise.all(replicas.map(({ process }) => process.ended));
}

/**
 * Ends the owner of the policy or of the home member just after `act`, and starts it again. Resolves, with a note,
 * once a later change has gone all the way to the member, so that the new owners have had their turn to do wrong.
 */
export async function turnOver(aim: Aim, policy: string, act?: () => Promise<unknown>): Promise<string> {
  const { rig, random } = aim;
  const owner = await (random.below(2) === 0 ? rig.ownerOf(policy, 'policy') : rig.ownerOf(HOME));
  const leaver = owner.mustLive ? random.pick(rig.replicas.filter((replica) => replica !== owner)) : owner;
  const note = `${leaver.id} replaced`;
  if (act) {
    await act();
    await delay(random.below(150));
  }
  await endReplicas([leaver], random);
  leaver.start();
  await rig.shared(rig.replicas);
  await rig.arrived(HOME, await rig.world.write(probeOf(random.pick(STEADY.filter((name) => name !== policy)))));
  return note;
}
