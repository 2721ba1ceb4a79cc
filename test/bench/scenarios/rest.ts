import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { Hub } from '../hub.js';
import type { Row } from '../report.js';
import type { Scenario } from '../scenario.js';
import { Workload } from '../workload.js';

// Longer than any write that Bindery puts off.
const SETTLE_MS = 3000;
// The controller is this user, and the benchmark writes nothing while it counts. The server's own writes are not.
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Metadata', users: ['admin'], verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'] }],
};

export const rest: Scenario = (sandbox, { restSeconds }) => {
  const [policy, log] = [join(sandbox.dir, 'audit.json'), join(sandbox.dir, 'audit.log')];
  writeFileSync(policy, JSON.stringify(AUDIT_POLICY));
  const writesDuring = async (period: () => Promise<unknown>) => {
    const before = readFileSync(log).length;
    await period();
    return readFileSync(log).subarray(before).toString().split('\n').filter(Boolean);
  };

  const measure = async (hub: Hub) => {
    const workload = await Workload.deliver(hub, 'bench', 100);
    await delay(SETTLE_MS);
    const idle = await writesDuring(() => delay(restSeconds * 1000));
    const restarted = await writesDuring(() => hub.restartController().then(() => delay(SETTLE_MS)));
    // Silence would also come from a dead controller, or from a log that misses its writes.
    const awake = await writesDuring(() => workload.edit());
    assert.equal(awake.filter((line) => line.includes('"resource":"manifestworks"')).length, 1);
    await workload.verify();
    return [row(`Writes in ${restSeconds} s at rest`, idle), row('Writes after a restart', restarted)];
  };
  return Hub.run(sandbox, 'hub', measure, [`--audit-policy-file=${policy}`, `--audit-log-path=${log}`]);
};

function row(what: string, writes: string[]): Row {
  for (const { verb, requestURI } of writes.map((line) => JSON.parse(line))) console.error(what, verb, requestURI);
  return { what, measured: String(writes.length), target: '0', met: writes.length === 0 };
}
