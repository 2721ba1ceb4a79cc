import { setTimeout as delay } from 'node:timers/promises';
import type { Aim, Outcome } from './faults.js';
import { SOAK_MS, STAGED_POLICY } from './rollout-model.js';
import { endReplicas } from './turnover.js';

const LATE = ['/policystates', '/manifestworks', '/revisions', '/configmaps'];

/** The staged policy's owner ends or freezes in the middle of a release, and the others have not heard of all of it. */
export async function interruptRollout({ rig, random }: Aim): Promise<Outcome> {
  const owner = await rig.ownerOf(STAGED_POLICY, 'policy');
  const others = rig.replicas.filter((replica) => replica !== owner);
  const [late, bad] = [random.pick(LATE), random.below(2) === 0];
  const freezes = owner.mustLive || random.below(2) === 0;
  const pauses = others.map(({ hub }) => hub.pauseWatches(({ path }) => path.endsWith(late)));
  try {
    await rig.rollouts.begin(rig, bad);
    await delay(random.below(3 * SOAK_MS));
    if (freezes) owner.process.signal('SIGSTOP');
    else await endReplicas([owner], random);
    await rig.shared(others);
    // The heir gets its turn to act on what is outdated.
    await delay(SOAK_MS);
  } finally {
    for (const pause of pauses) pause.remove();
  }
  // A frozen owner wakes to find that its timers have run out, and that a later release has been through.
  await rig.rollouts.finish();
  if (freezes) owner.process.signal('SIGCONT');
  else owner.start();
  return {
    note: `${bad ? 'bad' : 'good'} release, ${late.slice(1)} late, ${owner.id} ${freezes ? 'frozen' : 'replaced'}`,
  };
}

/** The rollout must come back paused, and the run then resumes it. */
export async function loseState({ rig, random }: Aim): Promise<Outcome> {
  const owner = await rig.ownerOf(STAGED_POLICY, 'policy');
  const ends = !owner.mustLive && random.below(2) === 0;
  await rig.rollouts.begin(rig, random.below(2) === 0);
  await delay(random.below(3 * SOAK_MS));
  await rig.rollouts.loseState();
  if (ends) {
    await endReplicas([owner], random);
    owner.start();
  }
  await rig.rollouts.finish();
  return { note: ends ? `${owner.id} replaced` : undefined };
}
