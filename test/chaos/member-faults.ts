import { setTimeout as delay } from 'node:timers/promises';
import type { Aim, Outcome } from './faults.js';
import { releaseAfterTakeover } from './held-faults.js';
import { COPY, copyId, DRIFTED, marksOf } from './model.js';
import { until } from './patience.js';
import type { Replica } from './replicas.js';
import { HOME, pathOf, PAWN, probeOf } from './world.js';

/** The hub and the other member go on meanwhile. Sometimes the member's actor changes hands too. */
export async function memberOutage({ rig, random, policy }: Aim, how: 'refuse' | 'blackhole'): Promise<Outcome> {
  const member = random.pick(rig.members);
  const drawn = random.below(3) === 0 ? await rig.ownerOf(member.name) : undefined;
  const owner = drawn?.mustLive ? undefined : drawn;
  const rule = member.proxy[how]();
  const written = await rig.world.write(probeOf(policy));
  await rig.delivered(policy, written);
  for (const { name } of rig.members) if (name !== member.name) await rig.arrived(name, written);
  owner?.process.signal('SIGKILL');
  await Promise.all([owner?.restart(), delay(300 + random.below(1_200))]);
  rule.remove();
  await rig.arrived(member.name, written);
  return { note: `${member.name}${owner ? `, its owner ${owner.id} killed` : ''}` };
}

export async function restartMember({ rig, random, policy }: Aim): Promise<Outcome> {
  const { name, server } = random.pick(rig.members);
  await server.restart();
  await rig.arrived(name, await rig.world.write(probeOf(policy)));
  return { note: name };
}

export async function drift({ rig, policy }: Aim): Promise<Outcome> {
  const written = await rig.world.write(probeOf(policy));
  await rig.arrived(HOME, written);
  await rig.home.api.patch(pathOf(probeOf(policy)), { data: { value: DRIFTED } });
  await rig.arrived(HOME, written);
  return {};
}

/** By the time that the deletion arrives, the object is wanted again and a new owner has cleared its mark. */
export async function heldDeletion(aim: Aim): Promise<Outcome> {
  const { rig, random, policy } = aim;
  const { world, recorder } = rig;
  const { namespace } = PAWN.metadata;
  const byNamespace = random.below(2) === 0;
  let written = await world.write(PAWN, policy);
  await rig.arrived(HOME, written);
  const rule = rig.home.proxy.hold(({ method, path }) => method === 'DELETE' && path === pathOf(PAWN), { times: 1 });
  await (byNamespace ? world.setNamespace(namespace, false) : world.write(PAWN, 'nobody'));
  await until(() => rule.hits.length > 0);
  // Wanted again before the takeover, or the new owner would rightly delete it itself.
  if (byNamespace) await world.setNamespace(namespace, true);
  else written = await world.write(PAWN, policy);
  await recorder.catchUp();
  await rig.delivered(policy, written);
  const victim = await rig.ownerOf(HOME);
  const { note } = await releaseAfterTakeover({ ...aim, victim }, [rule], async () => {
    await recorder.until('a new owner to clear the mark on the member', (state) => {
      const copy = state.get(COPY, copyId(HOME, written.key));
      return copy?.data.value === written.value && !marksOf(copy);
    });
  });
  return { note: `${victim.id} ${note}` };
}

export async function crashMemberActor({ rig, policy }: Aim): Promise<Outcome> {
  const crashes = () => rig.replicas.flatMap(({ process }) => process.log().match(/A member crash planted/g) ?? []);
  const before = crashes().length;
  const armed = new Set<Replica>();
  await until(async () => {
    // On a busy machine the actor may move before it has crashed.
    const owner = await rig.ownerOf(HOME);
    if (!armed.has(owner)) owner.process.signal('SIGALRM');
    armed.add(owner);
    await rig.arrived(HOME, await rig.world.write(probeOf(policy)));
    return crashes().length > before;
  });
  await rig.arrived(HOME, await rig.world.write(probeOf(policy)));
  return { note: [...armed].map(({ id }) => id).join(' ') };
}
