import assert from 'node:assert/strict';
import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { DEFAULT_TIMING } from '../../../cluster/replication.js';
import { eventually, type Json } from '../../support/api.js';
import { auditWrites, noWritesRow, SETTLE_MS } from '../audit.js';
import { Fleet, type Replica } from '../fleet.js';
import { BINDINGS, configMapsIn, Hub, times, WORKS } from '../hub.js';
import { Observer } from '../observer.js';
import { deadlineRow, type Row } from '../report.js';
import type { Scenario } from '../scenario.js';

const POLICIES = 300;
const NAMESPACE = 'bench';
const EDIT_PAUSE_MS = 25;
const { leaseMs, renewMs } = DEFAULT_TIMING;

type Fault = (victim: Replica) => void;
type WritesDuring = ReturnType<typeof auditWrites>['writesDuring'];

const FAULTS: [what: string, limitMs: number, Fault][] = [
  ['SIGTERM', 250, ({ child }) => child.signal('SIGTERM')],
  ['kill -9', 1000, ({ child }) => child.signal('SIGKILL')],
  ['a freeze', leaseMs + 1000, ({ child }) => child.signal('SIGSTOP')],
  ['a partition from Redis', leaseMs + 1000, ({ toRedis }) => toRedis.silence()],
  ['a partition from the hub', leaseMs + 1000, ({ toHub }) => toHub.silence()],
];

export const failover: Scenario = (sandbox, { rounds }) => {
  const { flags, writesDuring } = auditWrites(sandbox.dir);
  const measure = async (hub: Hub) => {
    // It has installed the CRDs, and would not share.
    await hub.bindery.stop();
    await populate(hub);
    const fleet = new Fleet(hub, await sandbox.startRedis(), POLICIES);
    try {
      await Promise.all([fleet.add(), fleet.add(), fleet.add()]);
      const rows = await sharing(fleet, writesDuring);
      for (const [what, limitMs, fault] of FAULTS) {
        const samples: number[] = [];
        // An empty log must mean no writes, not a log that misses them.
        const writes = await writesDuring(async () => {
          while (samples.length < rounds) samples.push(await takeover(hub, fleet, fault));
        });
        assert.ok(writes.some((line) => line.includes('"resource":"bindings"')));
        rows.push(deadlineRow(`Takeover after ${what}`, samples, limitMs));
      }
      await eventually(() => verify(hub));
      return rows;
    } finally {
      await fleet.close();
    }
  };
  return Hub.run(sandbox, 'hub', measure, flags);
};

async function populate(hub: Hub) {
  await hub.api.create('/api/v1/namespaces', { metadata: { name: NAMESPACE } });
  await times(POLICIES, async (index) => {
    const name = `policy-${index}`;
    await hub.api.create(configMapsIn(NAMESPACE), { metadata: { name, labels: { app: name } }, data: { value: '' } });
    await hub.createPolicy(name, NAMESPACE);
  });
}

async function sharing(fleet: Fleet, writesDuring: WritesDuring): Promise<Row[]> {
  await fleet.settled();
  await delay(SETTLE_MS);
  let owners = await fleet.settled();
  const counts = fleet.replicas.map(({ id }) => owners.filter(({ replica }) => replica === id).length);
  const met = counts.every((count) => count >= 70 && count <= 130);
  const rows: Row[] = [
    { what: 'Policies of each of 3 replicas', measured: counts.join(', '), target: '70 to 130', met },
  ];

  const leave = async () => {
    const leaver = fleet.replicas[0]!;
    leaver.child.signal('SIGTERM');
    await leaver.child.succeeded();
    await fleet.remove(leaver);
  };
  for (const [what, change] of [['a join, 3 to 4', () => fleet.add()] as const, ['a leave, 4 to 3', leave] as const]) {
    const before = new Map(owners.map(({ name, replica }) => [name, replica]));
    const writes = await writesDuring(async () => {
      await change();
      owners = await fleet.settled();
      await delay(SETTLE_MS);
    });
    const percent = (100 * owners.filter(({ name, replica }) => before.get(name) !== replica).length) / POLICIES;
    rows.push(
      // A quarter of the shards, which hold a quarter of the policies only on average.
      { what: `Policies moved by ${what}`, measured: `${percent.toFixed(0)}%`, target: '≤ 33%', met: percent <= 33 },
      noWritesRow(`Writes for ${what}`, writes),
    );
  }
  return rows;
}

/** From the fault until one of the victim's policies has a new owner, and a change to it is in its Binding. */
async function takeover(hub: Hub, fleet: Fleet, fault: Fault): Promise<number> {
  const victim = fleet.replicas[0]!;
  const theirs = (await fleet.settled()).filter(({ replica }) => replica === victim.id);
  const { name, epoch } = theirs[randomInt(theirs.length)]!;
  const observer = await Observer.start(hub, `${BINDINGS}?fieldSelector=metadata.name%3D${name}`);
  let { generation } = (await hub.api.get(`${BINDINGS}/${name}`)).metadata;
  // So that the fault falls anywhere between two heartbeats.
  await delay(renewMs + randomInt(renewMs));

  const startedAt = performance.now();
  fault(victim);
  // A replica that has lost only Redis works on, and may win each race with the new owner. So the edits go on
  // until a later epoch answers one, or one that was sent after the victim's eviction is answered.
  for (let edits = 0; ; await delay(EDIT_PAUSE_MS)) {
    assert.ok(performance.now() - startedAt < 10 * leaseMs, `Nobody took ${name} over.`);
    const evicted = edits++ > 0 && !(await fleet.isListed(victim));
    const [{ object, at }, edited] = await Promise.all([
      observer.next(`"generation":${++generation},`),
      hub.api.patch(`${configMapsIn(NAMESPACE)}/${name}`, { data: { value: randomUUID() } }),
    ]);
    assert.equal(object.spec.workload.namespaceScope[0].resourceVersion, edited.metadata.resourceVersion);
    if (!evicted && Number(object.metadata.annotations['bindery.dev/epoch']) <= epoch) continue;
    await fleet.remove(victim);
    await fleet.add();
    return at - startedAt;
  }
}

async function verify({ api }: Hub) {
  const values = (items: Json[]) => items.map(({ metadata, data }) => `${metadata.name} ${data.value}`).sort();
  const delivered = (await api.list(WORKS)).flatMap(({ spec }) => spec.workload.manifests);
  assert.deepEqual(values(delivered), values(await api.list(configMapsIn(NAMESPACE))));
}
