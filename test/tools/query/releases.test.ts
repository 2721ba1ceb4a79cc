import { expect, onTestFinished, test } from 'vitest';
import { binderyOn } from '../../cli/command.js';
import { condition, podTemplate, rolledOut, useStatus } from '../../features/status/return-support.js';
import { eventually, type Json } from '../../support/api.js';
import { addMember, expectOn } from '../../support/members.js';
import { NAMESPACES, POLICIES, useScene } from '../../support/scene.js';
import { useClusters } from '../../support/servers.js';

// The member runs no controllers, so the tests write its objects' status.
const { hub, member } = useClusters({ hub: {}, member: {} });
const scene = useScene(hub);
const status = useStatus(scene);

const run = (...args: string[]) => binderyOn(scene, args).ended;
const waitHealthy = (...args: string[]) => binderyOn(scene, ['wait', 'web', '--healthy', ...args]);
const json = async (...args: string[]): Promise<Json> => JSON.parse((await run(...args, '-o', 'json')).stdout);
const givenUp = (generation: number) => ({
  ...rolledOut(generation),
  updatedReplicas: 0,
  conditions: [condition('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' })],
});

async function joinEast() {
  await addMember(scene, 'east', member);
  await member.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
}

test('a release on a direct member is waited for until it is healthy or has failed, by its present version', async () => {
  await joinEast();
  const path = await status.deployment('web');
  await scene.policy('web', [status.clause({})]);
  const controller = await scene.start();
  const first = waitHealthy();
  await first.prints(/^east: up to date; progressing: deployments.apps \S+\/web: .*\nweb: 0 of 1 cluster healthy/m);
  await status.report(member, path, rolledOut(1));
  expect(await first.ended).toMatchObject({
    code: 0,
    stderr: '',
    stdout: expect.stringMatching(/web is healthy: 1 object on 1 cluster.\n$/),
  });

  await controller.stop();
  await scene.api.patch(path, { spec: { template: podTemplate('two') } });
  const undelivered = await waitHealthy('--timeout=0', '-o', 'json').ended;
  expect(undelivered.code).toBe(1);
  expect(JSON.parse(undelivered.stdout).health).toMatchObject({
    state: 'Progressing',
    clusters: [{ name: 'east', objects: [{ reason: 'NotDelivered' }] }],
  });

  const restarted = await scene.start();
  const second = waitHealthy('--timeout=1h');
  await second.prints(/^east: up to date; progressing/m);
  await expectOn(member, path, { metadata: { generation: 2 }, status: { observedGeneration: 1 } });
  await status.report(member, path, givenUp(2));
  expect(await second.ended).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(
      /^bindery: Policy web has failed:\n {2}east: deployments.apps \S+\/web: .*ProgressDeadline/,
    ),
  });

  await scene.expectCondition('web', { type: 'Healthy', reason: 'Failed' });
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  expect(await run('wait', 'web')).toMatchObject({ code: 0, stderr: '' });
  expect((await run('status')).stdout).toMatch(/^POLICY.*\nweb +1 +east +up to date +FAILED: deployments.apps .*\n$/);
  const [{ health, ...rest }] = (await json('status')).items;
  expect(health).toMatchObject({ state: 'Failed', clusters: [{ name: 'east', state: 'Failed', unhealthy: 1 }] });
  const clusters = [{ name: 'east', state: 'upToDate', outstanding: [] }];
  const nothingWrong = { errors: [], unknown: [], reported: [] };
  expect(rest).toEqual({ name: 'web', ready: true, objects: 1, destinations: 1, clusters, ...nothingWrong });
  const explained = await json('explain', 'deploy/web', '-n', scene.namespace);
  expect(explained).toMatchObject({ policies: [{ problems: [] }], clusters: [{ stopsAt: null }] });
  expect(explained.summary).toMatch(/is applied on 1 cluster \(east\), and has failed on east.$/);
  expect(explained.clusters[0].stages.at(-1)).toMatchObject({ stage: 'health', state: 'stopped' });

  // The failure of the earlier version must not end the wait for its fix.
  await restarted.stop();
  await scene.api.patch(path, { spec: { template: podTemplate('three') } });
  const third = waitHealthy();
  await third.prints(/^east: pending; the ManifestWork holds an older version/m);
  await scene.start();
  await third.prints(/^east: up to date; progressing/m);
  await status.report(member, path, rolledOut(3));
  expect((await third.ended).code).toBe(0);
});

test("a pull member's health needs a report of the present content, and the right to read it", async () => {
  await scene.cluster('edge');
  const path = await status.deployment('web');
  await scene.policy('web', [status.clause({})]);
  await scene.start();
  await status.agentApplies('edge', 'one');
  const check = (...args: string[]) => waitHealthy('--timeout=0', ...args).ended;
  expect(await check()).toMatchObject({ code: 1, stderr: expect.stringMatching(/health unknown: .*status add-on/) });
  await status.addOn('edge', 'web', rolledOut(1));
  expect((await check()).code).toBe(0);

  for (const resource of ['workstatuses', 'kindprofiles']) {
    const proxy = await scene.proxy();
    proxy.answer(({ path }) => path.endsWith(`/${resource}`), 403);
    const blind = `--kubeconfig=${proxy.kubeconfig}`;
    expect(await run('wait', 'web', blind), resource).toMatchObject({ code: 0, stderr: '' });
    expect(await check(blind)).toMatchObject({ code: 1, stderr: expect.stringContaining(`on ${resource}.`) });
    expect((await json('status', blind)).items).toMatchObject([{ ready: true, health: { state: 'Unknown' } }]);
  }

  await scene.expectCondition('web', { type: 'Healthy', status: 'True' });
  await scene.api.patch(path, { spec: { template: podTemplate('two') } });
  await status.agentApplies('edge', 'two');
  const waiting = waitHealthy();
  await waiting.prints(/^edge: up to date; progressing/m);
  await status.addOn('edge', 'web', givenUp(2));
  expect(await waiting.ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/has failed:\n {2}edge: /) });
});

test('dependencies are counted, waited for and explained, and one that is missing blocks nothing', async () => {
  await joinEast();
  const path = await status.deployment('web', { annotations: { 'bindery.dev/restart-on-change': 'true' } });
  const refer = (...names: string[]) => {
    const volumes = names.map((name) => ({ name, configMap: { name } }));
    return scene.api.patch(path, { spec: { template: podTemplate('one', { volumes }) } });
  };
  await refer('settings', 'absent');
  for (const name of ['settings', 'unused']) await scene.configMap(name);
  await scene.policy('web', [status.clause({})], {}, { annotations: { 'bindery.dev/dependencies': 'configmaps' } });
  const explain = (name: string) => json('explain', `cm/${name}`, '-n', scene.namespace);
  const web = `deployments.apps ${scene.namespace}/web`;
  expect((await run('wait', 'web', '--timeout=0')).stderr).toMatch(
    /not in a ManifestWork yet: configmaps \S+\/settings/,
  );

  const controller = await scene.start();
  expect(await run('wait', 'web')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/web is ready: 2 objects on 1 cluster.\n$/),
    stderr: expect.stringContaining(`/absent is not on the hub, and ${web} refers to it`),
  });
  await scene.expectCondition('web', { type: 'DependenciesFound', status: 'False' });
  expect((await run('status')).stdout).toMatch(/^web +2 +- +reported +DependenciesFound is False .*\/absent/m);
  expect((await json('status')).items).toMatchObject([{ ready: true, objects: 2, dependencies: { followed: 1 } }]);
  const { policies, clusters } = await explain('settings');
  expect(policies).toMatchObject([{ selected: true, clusters: ['east'], dependencyOf: [web] }]);
  expect(clusters).toMatchObject([{ name: 'east', stopsAt: null }]);
  expect(clusters[0].stages[0].message).toBe(`web sends it as a dependency: ${web} refers to it`);
  expect((await explain('unused')).policies[0].reasons).toContain('nothing that it delivers refers to it');
  expect((await explain('absent')).summary).toContain(`does not exist on the hub, but ${web} refers to it`);

  await controller.stop();
  await scene.api.patch(scene.path('configmaps', 'settings'), { data: { value: '2' } });
  expect((await run('wait', 'web', '--timeout=0')).stderr).toMatch(/older version: configmaps \S+\/settings/);
  const before = await member.api.get(path);
  await scene.start();
  expect((await run('wait', 'web')).code).toBe(0);
  expect((await member.api.get(path)).metadata.generation).toBe(before.metadata.generation + 1);

  await refer();
  expect(await run('wait', 'web')).toMatchObject({ code: 0, stderr: '' });
  expect((await run('status')).stdout).toMatch(/configmaps \S+\/settings stays, since .*web has not rolled out/);
  expect((await explain('settings')).clusters[0].stages.at(-1).message).toMatch(/stays because .* has not rolled out/);
  await status.report(member, path, rolledOut((await member.api.get(path)).metadata.generation));
  await eventually(async () => expect((await run('status')).stdout).toMatch(/\nweb +1 +east +up to date\n$/));
  expect(await member.api.find(scene.path('configmaps', 'settings'))).toBeUndefined();

  const profiles = '/apis/bindery.dev/v1alpha1/kindprofiles';
  const spec = { dependencies: [{ resource: 'configmaps', names: '[obj.' }] };
  const metadata = { name: 'deployments.apps' };
  await scene.api.create(profiles, { apiVersion: 'bindery.dev/v1alpha1', kind: 'KindProfile', metadata, spec });
  onTestFinished(() => scene.api.delete(`${profiles}/${metadata.name}`));
  expect((await run('wait', 'web', '--timeout=1h')).stderr).toMatch(
    /mended:\n.*KindProfile deployments.apps is not valid/,
  );
});

test('a patch that cannot apply ends the wait, and so does a conflict that the policy has lost', async () => {
  const overrides = '/apis/bindery.dev/v1alpha1/overrides';
  const override = (name: string, rule: Json) => {
    const spec = { rules: [{ objects: [{ resources: ['configmaps'] }], ...rule }] };
    return scene.api.create(overrides, {
      apiVersion: 'bindery.dev/v1alpha1',
      kind: 'Override',
      metadata: { name },
      spec,
    });
  };
  const use = (policy: string, name: string) =>
    scene.api.patch(`${POLICIES}/${policy}`, { metadata: { annotations: { 'bindery.dev/overrides': name } } });
  await joinEast();
  await scene.configMap('a');
  await override('broken', { jsonPatch: [{ op: 'remove', path: '/data/nothing' }] });
  for (const value of ['mine', 'theirs']) await override(value, { merge: { data: { value } } });
  await scene.policy('web', [scene.clause()], {}, { annotations: { 'bindery.dev/overrides': 'broken' } });
  await scene.start();
  expect(await run('wait', 'web', '--timeout=1h')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/will not be until this is mended:\n.*Override broken, at spec.rules\[0\].jsonPatch/),
  });

  await use('web', 'mine');
  expect((await run('wait', 'web')).code).toBe(0);
  const annotations = { 'bindery.dev/overrides': 'theirs', 'bindery.dev/priority': '1' };
  await scene.policy('rival', [scene.clause()], {}, { annotations });
  expect((await run('wait', 'rival')).code).toBe(0);
  await scene.expectCondition('web', { type: 'Conflict', status: 'True' });
  expect(await run('wait', 'web', '--timeout=1h')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/mended:\n.*rival/),
  });
  expect((await run('status')).stdout).toMatch(/^web .* Conflict is True/m);
});
