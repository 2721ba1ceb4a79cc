import { randomBytes } from 'node:crypto';
import { configMapsIn, Hub, times } from '../hub.js';
import type { Row } from '../report.js';
import type { Scenario } from '../scenario.js';
import { peakMib } from '../usage.js';
import { Workload } from '../workload.js';

const LIMIT_MIB = 250;

export const memory: Scenario = (sandbox, { unselected }) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const workload = await Workload.deliver(hub, 'bench', 10);
    const peak = async (when: string): Promise<Row> => {
      // Events come in order, so once this edit is delivered the controller has been through every other object.
      await workload.edit();
      await workload.verify();
      const mib = peakMib(hub.bindery.processes);
      const what = `Peak RSS, ${unselected.toLocaleString('en')} unselected objects ${when}`;
      return { what, measured: `${mib.toFixed(0)} MiB`, target: `< ${LIMIT_MIB} MiB`, met: mib < LIMIT_MIB };
    };

    await times(unselected, (index) => {
      const metadata = { name: `unselected-${index}`, labels: { app: `other-${index % 100}` } };
      return hub.api.create(configMapsIn(workload.name), {
        metadata,
        data: { value: randomBytes(5120).toString('hex') },
      });
    });
    const created = await peak('created while running');
    await hub.restartController();
    return [created, await peak('listed at start')];
  });
