import type { Aim, Outcome } from './faults.js';
import { COPY, copyId, keyOf } from './model.js';
import { editionIn } from './override-model.js';
import { PATCHING, SHARED } from './override-world.js';
import { endReplicas } from './turnover.js';
import { HOME } from './world.js';

/** Only a policy's owner sees an Override change. It then ends, and its heir must not bring the old edition back. */
export async function lateOverride({ rig, random }: Aim): Promise<Outcome> {
  const owner = await rig.ownerOf(PATCHING[0]!, 'policy');
  const others = rig.replicas.filter((replica) => replica !== owner);
  const pauses = others.map(({ hub }) => hub.pauseWatches(({ path }) => path.endsWith('/overrides')));
  const edition = await rig.overrides.edit();
  const onHome = copyId(HOME, keyOf(SHARED));
  await rig.recorder.until(`edition ${edition} on ${HOME}`, (state) => editionIn(state.get(COPY, onHome)) >= edition);
  const leaver = owner.mustLive ? random.pick(others) : owner;
  await endReplicas([leaver], random);
  const { key, version } = await rig.world.write(SHARED);
  await rig.recorder.catchUp();
  // The run's other changes may edit it again at any moment.
  await rig.recorder
    .until(`version ${version} of ${key} on ${HOME}`, (state) => {
      return (
        state.get(COPY, onHome)?.data.value === state.get(SHARED.kind, `${HOME}/${SHARED.metadata.name}`).data.value
      );
    })
    .finally(() => pauses.forEach((pause) => pause.remove()));
  leaver.start();
  return { note: `${leaver.id} replaced` };
}
