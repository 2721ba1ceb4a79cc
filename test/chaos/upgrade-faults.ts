// The replicas are replaced one at a time by those of the release, and then by those of this build.
import type { Aim, Outcome } from './faults.js';
import { policyOf } from './model.js';
import { relabel } from './shard-faults.js';
import { COURIER, HOME, STEADY } from './world.js';

/** A run begins on the release, so that its first upgrade meets nothing but what the release has stored. */
export async function rollingUpgrade(aim: Aim): Promise<Outcome> {
  const { rig, random } = aim;
  const isFirst = rig.replicas.every(({ isReleased }) => isReleased);
  const atRest = isFirst || random.below(2) === 0;
  const moveOne = async () => {
    const heir = random.pick(STEADY);
    await rig.arrived(HOME, await rig.world.write(COURIER, heir));
  };
  if (!isFirst) {
    // The release would deliver their objects unpatched, and to every cluster at once.
    await rig.overrides.stop(rig);
    await rig.rollouts.stop(rig);
    await rig.note('release-runs', true);
    await replaceAll(aim, true, moveOne);
    // The release keeps the labels that it finds, which would leave the upgrade little to do.
    await relabel(rig, rig.recorder.state.all('ManifestWork').map(policyOf), () => null);
  }

  if (atRest) {
    await rig.pause();
    await rig.note('at-rest', true);
  }
  await replaceAll(aim, false, atRest ? undefined : moveOne);
  await rig.note('release-runs', false);
  await rig.labelled();
  if (atRest) {
    await rig.recorder.quiet();
    await rig.note('at-rest', false);
    await rig.resume();
  }
  await rig.overrides.start(rig);
  await rig.rollouts.start();
  return { note: `${isFirst ? 'from the release' : 'back to the release, and up again'}${atRest ? ', at rest' : ''}` };
}

async function replaceAll({ rig, random }: Aim, isReleased: boolean, meanwhile?: () => Promise<void>) {
  for (const replica of random.shuffled(rig.replicas)) {
    replica.process.signal('SIGTERM');
    replica.isReleased = isReleased;
    await replica.restart();
    await meanwhile?.();
    await rig.shared(rig.replicas);
    await meanwhile?.();
  }
}
