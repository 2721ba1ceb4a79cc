import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { binderyOn, tempDir } from '../../cli/command.js';
import { eventually, type Json } from '../../support/api.js';
import { addMember } from '../../support/members.js';
import { NAMESPACES, POLICIES, useScene, workPath } from '../../support/scene.js';
import { useClusters } from '../../support/servers.js';
import { reportApplied } from '../../support/works.js';

const { hub, member } = useClusters({ hub: {}, member: {} });
const scene = useScene(hub);

const run = (...args: string[]) => binderyOn(scene, args).ended;

async function explain(...args: string[]): Promise<Json> {
  const { stdout, stderr } = await run('explain', '-n', scene.namespace, '-o', 'json', ...args);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

const stops = ({ clusters }: Json) => Object.fromEntries(clusters.map(({ name, stopsAt }: Json) => [name, stopsAt]));

test('an object is followed to a real member and back, and told where it stops on the others', async () => {
  await addMember(scene, 'edge', member, { site: 'edge' });
  await scene.cluster('pull');
  await scene.api.create(scene.path('services'), { metadata: { name: 'a' }, spec: { ports: [{ port: 80 }] } });
  await member.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
  const clause = { resources: ['services'], namespaces: [scene.namespace] };
  await scene.policy('all', [clause]);
  const onEdge = { clusterSelectors: [{ matchLabels: { site: 'edge' } }] };
  await scene.policy('edge', [{ ...clause, wantSingletonReportedState: true }], onEdge);
  expect(stops(await explain('svc/a'))).toEqual({ edge: 'binding', pull: 'binding' });

  const controller = await scene.start();
  expect((await run('wait', 'edge', '--timeout=1m')).code).toBe(0);
  expect(await member.api.find(scene.path('services', 'a'))).toBeDefined();
  await scene.expectMailbox('pull', ['a']);
  const found = await eventually(async () => {
    const explanation = await explain('Service', 'a');
    expect(stops(explanation)).toEqual({ edge: null, pull: 'member' });
    return explanation;
  });
  expect(found.policies).toMatchObject([
    { name: 'all', selected: true, reasons: ['spec.downsync[0] matches'], clusters: ['edge', 'pull'] },
    { name: 'edge', selected: true, clusters: ['edge'] },
  ]);
  expect(found.clusters[0].stages.map(({ stage, state }: Json) => `${stage} ${state}`)).toEqual(
    ['clause', 'policy', 'binding', 'manifestWork', 'member', 'status'].map((stage) => `${stage} done`),
  );

  await controller.stop();
  await scene.api.patch(scene.path('services', 'a'), { metadata: { labels: { edited: 'yes' } } });
  const { stdout } = await run('explain', 'svc/a', '-n', scene.namespace, '--cluster=edge');
  expect(stdout).toMatch(/Cluster edge: stops at manifestWork\n(.*\n){3} {2}manifestWork +waiting +.*older version\n$/);
});

test("it names the test that fails, in the context's namespace, listing no workloads, writing nothing", async () => {
  await scene.cluster('east', { region: 'east' });
  await scene.api.create(scene.path('secrets'), {
    metadata: { name: 'a', labels: { app: 'web' } },
    stringData: { k: 'hunter2' },
  });
  const west = { clusterSelectors: [{ matchLabels: { region: 'west' } }] };
  await scene.policy('far', [{ resources: ['pods'] }]);
  await scene.policy('near', [scene.clause({ app: 'Web' }, { resources: ['secrets'] })]);
  await scene.policy('west', [{ resources: ['secrets'] }], west);
  const proxy = await scene.proxy();
  const config = parse(readFileSync(proxy.kubeconfig, 'utf8'));
  config.contexts.push({ name: 'mine', context: { ...config.contexts[0].context, namespace: scene.namespace } });
  const kubeconfig = join(tempDir(), 'config');
  writeFileSync(kubeconfig, JSON.stringify(config));

  const flags = [`--kubeconfig=${kubeconfig}`, '--context=mine', '--cluster=east', '-o', 'yaml'];
  const { code, stdout } = await run('explain', 'secret/a', ...flags);
  expect(code).toBe(0);
  const found = parse(stdout);
  expect(found.policies.map(({ name, reasons }: Json) => [name, reasons.at(-1)])).toEqual([
    ['west', 'spec.clusterSelectors: on cluster east, label region is east, the selector wants west'],
    ['near', 'spec.downsync[0]: label app is web, the selector wants Web'],
    ['far', 'spec.downsync[0]: its resource is secrets, the clause wants pods'],
  ]);
  expect(stops(found)).toEqual({ east: 'policy' });
  expect(stdout).not.toMatch(/hunter2|aHVudGVyMg/);
  expect(
    proxy.requests.filter(({ isWrite, isWatch, path }) => isWrite || isWatch || /(secrets|pods)$/.test(path)),
  ).toEqual([]);
});

test('it says why an object that a clause matches is skipped all the same', async () => {
  await scene.policy('all', [{ resources: ['*'], namespaces: [scene.namespace] }]);
  const create = (name: string, metadata: Json = {}) =>
    scene.api.create(scene.path('configmaps'), { metadata: { name, ...metadata } });
  const ownedBy = (name: string, uid: string) => ({
    ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid, controller: true }],
  });
  await create('child', ownedBy('owner', (await create('owner')).metadata.uid));
  await create('orphan', ownedBy('gone', 'none'));
  await create('kube-root-ca.crt');
  await create('going', { finalizers: ['example.com/hold'] });
  await scene.api.delete(scene.path('configmaps', 'going'));

  const expected = {
    'cm/child': /its owner configmaps \S+\/owner is selected too/,
    'cm/orphan': /its owner configmaps \S+\/gone is missing/,
    'cm/kube-root-ca.crt': /each cluster makes its own/,
    'cm/going': /being deleted/,
    'bp/all': /describe the hub itself/,
  };
  for (const [what, reason] of Object.entries(expected)) {
    const [policy] = (await explain(what)).policies;
    expect(policy).toMatchObject({ selected: false, reasons: expect.arrayContaining([expect.stringMatching(reason)]) });
  }
});

test('a missing object or type is an error, and what cannot be listed is not known', async () => {
  expect(await run('explain', 'cm/none')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/default\/none does not exist/),
  });
  expect(await run('explain', 'configmop/a')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Did you mean "configmaps"/),
  });

  await scene.cluster('east');
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()]);
  const proxy = await scene.proxy();
  proxy.answer(({ path }) => path.endsWith('/manifestworks'), 403);
  const { clusters } = await explain('cm/a', `--kubeconfig=${proxy.kubeconfig}`);
  expect(clusters[0].stages.at(-1)).toMatchObject({ stage: 'manifestWork', state: 'unknown' });
  expect((await run('status', `--kubeconfig=${proxy.kubeconfig}`)).stdout).toMatch(/^web +1 +east +not known/m);
});

test("status puts problems first, shows each unwell condition, and keeps a member's text harmless", async () => {
  for (const name of ['east', 'west']) await scene.cluster(name, { name });
  await scene.configMap('a');
  await scene.policy('a-good', [scene.clause()], { clusterSelectors: [{ matchLabels: { name: 'east' } }] });
  await scene.policy('b-failing', [scene.clause()]);
  await scene.policy('c-misspelt', [{ resources: ['secrts'] }]);
  const controller = await scene.start();
  for (const work of await scene.expectMailbox('east', ['a', 'a'])) await reportApplied(scene, work);
  const [work] = await scene.expectMailbox('west', ['a']);
  const { status } = await reportApplied(scene, work, 'False');
  await scene.api.patch(`${workPath(work)}/status`, {
    status: { conditions: [{ ...status.conditions[0], message: 'no\u001b[2J\nroom' }] },
  });
  await scene.expectCondition('b-failing', { type: 'Ready', reason: 'ApplyFailed' });
  await scene.expectCondition('a-good', { type: 'Ready', status: 'True' });
  await controller.stop();

  const { code, stdout } = await run('status');
  expect(code).toBe(0);
  expect([...new Set(stdout.match(/^\S+/gm))]).toEqual(['POLICY', 'c-misspelt', 'b-failing', 'a-good']);
  expect(stdout).toMatch(/^c-misspelt +0 +- +error +.*Did you mean "secrets"/m);
  expect(stdout).toMatch(/^b-failing +1 +west +failing +no\\u001b\[2J\\nroom/m);
  expect(stdout).toMatch(/^b-failing .* Ready is False \(ApplyFailed\)/m);
  expect(stdout).toMatch(/\na-good +1 +east +up to date\n$/);
  expect(stdout).not.toContain('\u001b');
  const terminal = { NODE_OPTIONS: '--import=data:text/javascript,process.stdout.isTTY=true' };
  const shownWith = async (env: Record<string, string>) => (await binderyOn(scene, ['status'], { env }).ended).stdout;
  expect(await shownWith(terminal)).toContain('\u001b[32ma-good');
  expect(await shownWith({ ...terminal, NO_COLOR: '1' })).toBe(stdout);

  const conditions = [
    { type: 'Suspended', status: 'True', reason: 'Asked', message: 'frozen' },
    { type: 'RemovalsHeld', status: 'False', reason: 'None', message: '' },
    { type: 'StatusReturned', status: 'False', reason: 'Count', message: 'two' },
  ];
  await scene.api.patch(`${POLICIES}/a-good/status`, { status: { conditions, errors: ['too large'] } });
  const { items } = JSON.parse((await run('status', 'a-good', '-o', 'json')).stdout);
  expect(items).toMatchObject([
    {
      name: 'a-good',
      reported: ['Suspended is True (Asked): frozen', 'StatusReturned is False (Count): two', 'too large'],
    },
  ]);
  expect(await run('status', 'none')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no BindingPolicy "none"/),
  });
});

test('status --watch follows new policies and their types, and ends quietly when its reader has gone', async () => {
  await scene.cluster('east');
  await scene.configMap('a');
  const watching = binderyOn(scene, ['status', '--watch']);
  await watching.prints(/There are no BindingPolicies/);
  await scene.policy('web', [scene.clause()]);
  await watching.prints(/web +1 +east +pending/);
  await scene.start();
  await reportApplied(scene, (await scene.expectMailbox('east', ['a']))[0]);
  await watching.prints(/web +1 +east +up to date/);
  watching.child.stdout.destroy();
  await scene.configMap('b');
  expect(await watching.ended).toMatchObject({ code: 0, stderr: '' });
});

test('the names of policies are completed', async () => {
  for (const name of ['web', 'db']) await scene.policy(name, [scene.clause()]);
  expect((await run('__complete', 'wait', '--timeout', '1m', 'w')).stdout).toBe('web\n:4\n');
});
