import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import type { Json } from '../../support/api.js';
import { Hub, POLICIES, times, WORKS } from '../hub.js';
import { ratioRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';
import { toWork, Workload } from '../workload.js';

const SYNC_TIMEOUT_S = 240;

/** Two hubs, since one cannot have both numbers of policies in alternate samples. */
export const policies: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'few', (fewHub) =>
    Hub.run(sandbox, 'many', async (manyHub) => {
      const [few, many] = await Promise.all([among(fewHub, 10), among(manyHub, 1000)]);
      const [ofFew, ofMany] = await interleave(
        options,
        () => few.edit(),
        () => many.edit(),
      );
      await Promise.all([few.verify(), many.verify()]);
      for (const { api } of [fewHub, manyHub]) assert.equal((await api.list(WORKS)).length, 1);
      return [ratioRow('1,000 other policies, against 10', toWork(ofMany), toWork(ofFew), '<', 1.5)];
    }),
  );

/** The others name the same type, namespace and cluster. Only the label differs. */
async function among(hub: Hub, others: number) {
  const workload = await Workload.deliver(hub, 'bench', 10);
  await times(others, (index) => hub.createPolicy(`other-${index}`, workload.name));
  const isSynced = ({ status }: Json) =>
    status?.conditions?.some((condition: Json) => condition.type === 'Synced' && condition.status === 'True');
  // Seldom, since each list takes the server's time from the controller.
  for (let seconds = 0; !(await hub.api.list(POLICIES)).every(isSynced); seconds += 2) {
    assert.ok(seconds < SYNC_TIMEOUT_S, `${others} policies were not synced after ${seconds} s.`);
    await delay(2000);
  }
  return workload;
}
