import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { auditWrites, noWritesRow, SETTLE_MS } from '../audit.js';
import { Hub } from '../hub.js';
import type { Scenario } from '../scenario.js';
import { Workload } from '../workload.js';

export const rest: Scenario = (sandbox, { restSeconds }) => {
  const { flags, writesDuring } = auditWrites(sandbox.dir);
  const measure = async (hub: Hub) => {
    const workload = await Workload.deliver(hub, 'bench', 100);
    await delay(SETTLE_MS);
    const idle = await writesDuring(() => delay(restSeconds * 1000));
    const restarted = await writesDuring(() => hub.restartController().then(() => delay(SETTLE_MS)));
    // Silence would also come from a dead controller, or from a log that misses its writes.
    const awake = await writesDuring(() => workload.edit());
    assert.equal(awake.filter((line) => line.includes('"resource":"manifestworks"')).length, 1);
    await workload.verify();
    return [noWritesRow(`Writes in ${restSeconds} s at rest`, idle), noWritesRow('Writes after a restart', restarted)];
  };
  return Hub.run(sandbox, 'hub', measure, flags);
};
