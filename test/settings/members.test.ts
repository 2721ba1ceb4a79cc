import { expect, test } from 'vitest';
import { eventually, type Json } from '../support/api.js';
import { addMember, expectOn } from '../support/members.js';
import { CLUSTERS, NAMESPACES, useScene } from '../support/scene.js';
import { useClusters } from '../support/servers.js';

const { hub, east } = useClusters({ hub: {}, east: {} });
const scene = useScene(hub);

const condition = (type: string, like: Json) => ({
  status: { conditions: expect.arrayContaining([expect.objectContaining({ type, ...like })]) },
});
const available = (status: string, name = 'east') =>
  expectOn(hub, `${CLUSTERS}/${name}`, condition('ManagedClusterConditionAvailable', { status }));

test("a member's requests and applies are counted, and each change of its availability is told once", async () => {
  const proxy = await scene.proxy(east);
  const { metadata } = await addMember(scene, 'east', proxy);
  const told = async () =>
    (await hub.api.list(`${NAMESPACES}/default/events`))
      .filter(({ involvedObject }) => involvedObject.uid === metadata.uid)
      .map(({ type, reason, count }) => `${type} ${reason} ${count}`)
      .sort();
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()]);
  const first = await scene.start();
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  expect(await first.metrics()).toMatch(
    /^bindery_api_requests_total\{server="member",method="POST",code="201"} [1-9]/m,
  );
  expect(await first.metrics()).toMatch(/^bindery_stage_duration_seconds_count\{stage="apply"} 1$/m);

  const outage = proxy.refuse();
  await hub.api.patch(scene.path('configmaps', 'a'), { data: { value: '2' } });
  await eventually(async () => expect(await told()).toEqual(['Warning Unreachable 1']));
  await first.stop();
  scene.logs.length = 0;
  await scene.start();
  await eventually(() => expect(scene.logs).toContainEqual(expect.objectContaining({ level: 40 })));
  outage.remove();
  await available('True');
  await eventually(async () => expect(await told()).toEqual(['Normal Reachable 1', 'Warning Unreachable 1']));
});
