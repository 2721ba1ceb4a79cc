import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { binderyOn, tempDir } from '../../cli/command.js';
import { eventually, until, type Json } from '../../support/api.js';
import { crdOf } from '../../support/crds.js';
import { addMember, expectGoneFrom, expectOn } from '../../support/members.js';
import { CLUSTERS, NAMESPACES, POLICIES, useScene, workPath } from '../../support/scene.js';
import { useClusters } from '../../support/servers.js';
import { reportApplied } from '../../support/works.js';
import { CHART_YAML, configMap, pack } from './charts.js';
import { startRegistry } from './registry.js';
import { DEPLOYMENTS, makeHealthy, REGISTRATIONS, runExample, useStage } from './stage.js';

const { wds, its, east } = useClusters({ wds: {}, its: {}, east: {} });
const scene = useScene(wds, its);
const stage = useStage(scene);

const ALWAYS = { policy: 'Always' };
const FIRST = { lifecycle: { reconcile: 'BeforeKubeAPIServer' } };
const PASSWORD = { 'templates/password.yaml': configMap('password: {{ randAlphaNum 20 | quote }}', 'password') };
const on = (...clusters: string[]) => clusters.map((cluster) => `${stage.name} on ${cluster}`);
const only = (site: string) => ({ clusterSelectors: [{ matchLabels: { site } }] });
const relabel = (name: string, labels: Json) => its.api.patch(`${CLUSTERS}/${name}`, { metadata: { labels } });
const web = () => scene.path('configmaps', 'web');
const renderings = () => scene.logs.filter((line) => JSON.stringify(line).includes(`chart of add-on ${stage.name}`));

async function install(files = {}, values?: Json, options = {}) {
  await addMember(scene, 'east', east);
  await stage.chart(files, values);
  await stage.register([stage.extension(FIRST)]);
  await stage.workload();
  const controller = await stage.start(options);
  await stage.expectHealthy();
  await stage.expectReady();
  return controller;
}

test("a KindProfile decides the health of an add-on's objects, also of a kind that Gardener does not check", async () => {
  const profiles = '/apis/bindery.dev/v1alpha1/kindprofiles';
  const rule = (healthy: string) => ({ spec: { health: [{ healthy, message: "'it is not marked'" }] } });
  const type = { apiVersion: 'bindery.dev/v1alpha1', kind: 'KindProfile' };
  await wds.api.create(profiles, { ...type, metadata: { name: 'configmaps' }, ...rule('has(obj.data.mark)') });
  onTestFinished(() => wds.api.delete(profiles));
  await addMember(scene, 'east', east);
  await stage.chart();
  await stage.register([], ALWAYS);
  await stage.start();
  await stage.expectCondition('Healthy', {
    status: 'False',
    message: expect.stringMatching(/marker: it is not marked/),
  });
  await wds.api.patch(`${profiles}/configmaps`, rule('1 +'));
  await stage.expectCondition('Healthy', { status: 'False', message: expect.stringMatching(/is not valid/) });
  await wds.api.patch(`${profiles}/configmaps`, rule('has(obj.data.seed)'));
  await stage.expectHealthy();
});

describe('where an add-on goes', () => {
  test('under a rollout, it comes with the revision that needs it', async () => {
    const [apiVersion, roles] = ['bindery.dev/v1alpha1', 'rbac.authorization.k8s.io'];
    const strategies = `/apis/${apiVersion}/rolloutstrategies`;
    const stages = [
      { name: 'canary', ...only('canary') },
      { name: 'rest', ...only('rest'), approval: true },
    ];
    for (const site of ['canary', 'rest']) await scene.cluster(site, { site });
    await stage.chart();
    await stage.register([{ kind: 'Role', type: roles }]);
    await stage.start();
    onTestFinished(async () => {
      for (const resource of ['rolloutstrategies', 'policystates', 'revisions', 'revisionchunks'])
        await wds.api.raw('DELETE', `/apis/${apiVersion}/${resource}`);
    });
    const spec = { settle: '50ms', stages };
    await wds.api.create(strategies, { apiVersion, kind: 'RolloutStrategy', metadata: { name: 'careful' }, spec });
    await wds.api.create(`/apis/${roles}/v1/namespaces/${scene.namespace}/roles`, {
      metadata: { name: 'r', labels: { app: 'web' } },
    });
    const annotations = { 'bindery.dev/rollout': 'careful' };
    await scene.policy('web', [scene.clause({ app: 'web' }, { resources: ['roles'] })], {}, { annotations });
    await stage.expectCondition('Required', { status: 'True' }, 'canary');
    await until(async () => (await stage.works('canary')).length > 0);
    await stage.expectInstallations(on('canary'));

    await wds.api.patch(`${strategies}/careful`, { spec: { stages: [{ name: 'all', clusterSelectors: [{}] }] } });
    await stage.expectInstallations(on('canary', 'rest'));
  });

  test.each([
    ['OnDemand', ['asks'], []],
    ['AlwaysExceptNoShoots', ['asks', 'busy'], ['busy']],
    ['Always', ['asks', 'busy', 'idle'], ['asks', 'busy', 'idle']],
  ])('%s installs on %j, and leaves %j once nothing asks', async (policy, before, after) => {
    for (const site of ['asks', 'busy', 'idle']) await scene.cluster(site, { site });
    await stage.chart();
    await stage.register([stage.extension()], { policy });
    await scene.policy('busy', [scene.clause({ app: 'none' })], only('busy'));
    await stage.workload(only('asks'));
    await stage.start();
    await stage.expectInstallations(on(...before));
    await wds.api.delete(`${POLICIES}/web`);
    await until(async () => !(await wds.api.find(`${POLICIES}/web`)));
    await stage.expectInstallations(on(...after));
  });

  test('a non-primary controller installs alongside, where its seedSelector allows', async () => {
    await scene.cluster('a', { site: 'a' });
    await scene.cluster('b');
    await stage.chart();
    await stage.register([stage.extension()]);
    await stage.register(
      [stage.extension({ primary: false })],
      { seedSelector: { matchLabels: { site: 'a' } } },
      'spy',
    );
    await stage.workload();
    await stage.start();
    await stage.expectInstallations([...on('a', 'b'), 'spy on a']);
    await Promise.all([relabel('a', { site: null }), relabel('b', { site: 'a' })]);
    await stage.expectInstallations([...on('a', 'b'), 'spy on b']);
  });

  test('a globallyEnabled extension follows each policy that does not opt out, but to no workerless member', async () => {
    await scene.cluster('a');
    await scene.cluster('bare', { 'bindery.dev/workerless': 'true' });
    await stage.chart();
    await stage.register([stage.extension({ globallyEnabled: true })]);
    await stage.register(
      [stage.extension({ type: 'light', globallyEnabled: true, workerlessSupported: true })],
      {},
      'light',
    );
    await stage.workload({}, { 'bindery.dev/extensions': undefined });
    await stage.start();
    await stage.expectInstallations([...on('a'), 'light on a', 'light on bare']);
    await wds.api.patch(`${POLICIES}/web`, { metadata: { annotations: { 'bindery.dev/extensions': '-light' } } });
    await stage.expectInstallations(on('a'));
  });

  test('a second primary is reported and changes nothing, even if it is the older registration', async () => {
    await stage.register([], {}, 'older');
    await install();
    const errorsOf = async (name: string) => (await wds.api.get(`${REGISTRATIONS}/${name}`)).status.errors;
    await eventually(async () => expect(await errorsOf(stage.name)).toBeUndefined());
    await wds.api.patch(`${REGISTRATIONS}/older`, { spec: { resources: [stage.extension()] } });
    await stage.register([stage.extension()], ALWAYS, 'younger');
    for (const name of ['older', 'younger']) {
      await eventually(async () => expect((await errorsOf(name))[0]).toMatch(`"${stage.name}" is already primary`));
    }
    await stage.passSentinel();
    await stage.expectInstallations(on('east'));
    await stage.expectReady();
  });

  test("a pull member's workload waits for its agent's word, and its CRDs are to outlast the add-on", async () => {
    await scene.cluster('east');
    await stage.chart({ 'crds/a.yaml': JSON.stringify(crdOf('pull.test', 'Thing')) });
    await stage.register([stage.extension(FIRST)]);
    await stage.workload();
    await stage.start();
    await stage.expectReady('Waiting', /not ready/);
    const crds = await until(async () => (await stage.works())[0]);
    expect(crds.spec.deleteOption.selectivelyOrphans.orphaningRules).toMatchObject([{ name: 'things.pull.test' }]);
    await stage.expectCondition('CRDsApplied', { status: 'False' });
    await scene.expectMailbox('east', ['things.pull.test']);
    await reportApplied(scene, crds);
    const ofAddon = ['things.pull.test', `extension-${stage.name}`, 'marker'];
    const works = await scene.expectMailbox('east', ofAddon);
    for (const work of works) await reportApplied(scene, work);
    await scene.expectMailbox('east', [...ofAddon, 'web']);
    await wds.api.delete(`${POLICIES}/web`);
    await scene.expectMailbox('east', []);
  });
});

describe('its chart', () => {
  test('is rendered once through a relabel, a restart and a second replica, and a restart writes nothing', async () => {
    const { url: redisUrl } = await wds.sandbox.startRedis();
    const first = await install(PASSWORD);
    const password = await expectOn(east, stage.path('configmaps', 'password'));
    await expectOn(east, stage.marker, { data: { seed: 'east' } });
    await relabel('east', { tier: 'gold' });
    await stage.passSentinel();
    await first.stop();

    const proxies = [await scene.proxy(wds), await scene.proxy(its)];
    const options = { wds: proxies[0].kubeconfig, its: proxies[1].kubeconfig, redisUrl };
    const late = proxies[1].hold(({ path }) => path.endsWith('/workstatuses'));
    const starting = stage.start({ ...options, replicaId: 'a' });
    await until(() => late.hits.length > 0 && proxies[0].openWatches.some(({ path }) => path.endsWith('/configmaps')));
    late.remove();
    const second = await starting;
    await stage.start({ ...options, replicaId: 'b' });
    await stage.passSentinel();
    await second.stop();
    await stage.passSentinel();
    const writes = proxies.flatMap(({ requests }) => requests).filter(({ isWrite }) => isWrite);
    expect(writes.map(({ path }) => path).filter((path) => /scene-|\/web\b/.test(path))).toEqual([]);
    expect(await east.api.get(stage.path('configmaps', 'password'))).toEqual(password);
    expect(renderings()).toHaveLength(1);
  });

  test('is upgraded in place, what it drops is pruned, and the audit log tells of both', async () => {
    const auditLog = join(tempDir(), 'audit');
    const kept = { 'templates/kept.yaml': configMap('size: "{{ .Values.size }}"', 'kept') };
    await install({ ...kept, 'templates/old.yaml': configMap('a: b', 'old') }, { size: 1 }, { auditLog });
    const { metadata } = await expectOn(east, stage.path('configmaps', 'kept'), { data: { size: '1' } });
    await stage.changeChart(stage.helm(kept, { size: 2 }));
    await expectGoneFrom(east, stage.path('configmaps', 'old'));
    await expectOn(east, stage.path('configmaps', 'kept'), { metadata: { uid: metadata.uid }, data: { size: '2' } });
    await until(async () => (await stage.works()).length === 1);
    const entries = readFileSync(auditLog, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(
      entries
        .filter(({ addon }) => addon)
        .map(({ action, name }) => `${action} ${name}`)
        .sort(),
    ).toEqual([`add extension-${stage.name}`, 'add kept', 'add marker', 'add old', 'remove old']);
  });

  test('keeps what runs when an upgrade cannot be rendered, says so each time, and restarts silently', async () => {
    const controller = await install();
    const { metadata } = await expectOn(east, stage.marker);
    const { helm: good } = await wds.api.get(`${DEPLOYMENTS}/${stage.name}`);
    const broken = stage.helm({ 'templates/bad.yaml': '{{ nonsense }}' });
    await stage.changeChart(broken);
    await stage.expectReady('WaitFailed', /bad\.yaml/);
    await stage.changeChart(good);
    await stage.expectReady();
    await stage.changeChart(broken);
    const policy = await stage.expectReady('WaitFailed', /bad\.yaml/);
    const installation = await stage.expectCondition('Valid', { reason: 'RenderFailed' });
    const waited = await binderyOn(scene, ['wait', 'web', '--timeout=0']).ended;
    expect(waited).toMatchObject({ code: 1, stderr: expect.stringContaining('bad.yaml') });
    await controller.stop();
    await stage.start();
    await stage.passSentinel();
    expect(await stage.expectHealthy()).toEqual(installation);
    expect(await wds.api.get(`${POLICIES}/web`)).toEqual(policy);
    await scene.configMap('later', { app: 'web' });
    await expectOn(east, scene.path('configmaps', 'later'));
    await expectOn(east, stage.marker, { metadata });
  });

  test('that cannot be pulled at a restart leaves a healthy add-on and its policy as they are', async () => {
    const registry = await startRegistry();
    onTestFinished(() => registry.close());
    registry.push('1.0.0', pack({ 'templates/a.yaml': configMap('a: b') }));
    await addMember(scene, 'east', east);
    await stage.chart();
    await stage.changeChart({ rawChart: null, ociRepository: { repository: registry.repository, tag: '1.0.0' } });
    await stage.register([stage.extension(FIRST)]);
    await stage.workload();
    const controller = await stage.start();
    await stage.expectReady();
    await controller.stop();
    registry.close();
    await stage.start();
    await stage.expectCondition('Valid', { status: 'False', reason: 'PullFailed' });
    await scene.configMap('later', { app: 'later' });
    await wds.api.patch(`${POLICIES}/web`, { spec: { downsync: [scene.clause()] } });
    await expectOn(east, scene.path('configmaps', 'later'));
    expect((await stage.expectReady()).status.errors).toBeUndefined();
    await stage.expectHealthy();
  });

  test('whose kubeVersion excludes the member is rendered again once the member is upgraded', async () => {
    const runs = (kubernetes: string) =>
      its.api.patch(`${CLUSTERS}/east/status`, { status: { version: { kubernetes } } });
    await scene.cluster('east');
    await runs('v1.29.0');
    await stage.chart({ 'Chart.yaml': `${CHART_YAML}kubeVersion: '>=1.30.0'\n` });
    await stage.register([], ALWAYS);
    await stage.start();
    await stage.expectCondition('Valid', { reason: 'RenderFailed', message: expect.stringMatching(/kubeVersion/) });
    await runs('v1.30.0');
    await scene.expectMailbox('east', [`extension-${stage.name}`, 'marker']);
  });

  test('that the hub refuses is named in its installation', async () => {
    const labelled = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', labels: { a: 'not a value' } } };
    await addMember(scene, 'east', east);
    await stage.chart({ 'templates/a.yaml': JSON.stringify(labelled, null, 1) });
    await stage.register([stage.extension(FIRST)]);
    await stage.workload();
    await stage.start();
    await stage.expectCondition('Installed', {
      reason: 'ApplyFailed',
      message: expect.stringMatching(/hub refuses.*labels/),
    });
  });

  test('can be rolled back from an upgrade that the member refuses', async () => {
    const files = { 'templates/a.yaml': configMap('"{{ .Values.key }}": b') };
    await install(files, { key: 'good' });
    const { metadata } = await expectOn(east, stage.path('configmaps', 'a'));
    await stage.changeChart({ values: { key: 'not a key' } });
    await stage.expectCondition('Installed', { reason: 'ApplyFailed' });
    await stage.changeChart({ values: { key: 'good' } });
    await until(async () => (await stage.works()).length === 1);
    await stage.expectHealthy();
    await expectOn(east, stage.path('configmaps', 'a'), { metadata: { uid: metadata.uid }, data: { good: 'b' } });
  });

  test('is named in the policy, an Event and the commands while missing, and installed when it comes', async () => {
    await addMember(scene, 'east', east);
    await stage.register([stage.extension(FIRST)]);
    await stage.workload();
    await stage.start();
    const missing = /There is no ControllerDeployment/;
    expect((await stage.expectReady('WaitFailed', missing)).status.errors).toEqual([expect.stringMatching(missing)]);
    await until(async () => (await wds.api.list(`${NAMESPACES}/default/events`)).some((e) => missing.test(e.message)));
    expect(await east.api.find(web())).toBeUndefined();
    const [explained, status, waited] = await Promise.all(
      [['explain', 'cm/web', '-n', scene.namespace], ['status'], ['wait', 'web', '--timeout=0']].map(
        (args) => binderyOn(scene, args).ended,
      ),
    );
    expect(explained.stdout).toMatch(/held back\. Add-on .* has failed\. There is no ControllerDeployment/);
    expect(status.stdout).toMatch(missing);
    expect(waited).toMatchObject({ code: 1, stderr: expect.stringMatching(missing) });
    await stage.chart();
    await expectOn(east, web());
  });
});

describe('its removal', () => {
  test('does not follow from a work that is deleted by hand, even while Bindery is down', async () => {
    const controller = await install(PASSWORD);
    const password = await expectOn(east, stage.path('configmaps', 'password'));
    await controller.stop();
    const [work] = await stage.works();
    await its.api.delete(workPath(work));
    await stage.start();
    await expectGoneFrom(its, workPath(work));
    await stage.passSentinel();
    expect(await east.api.get(stage.path('configmaps', 'password'))).toEqual(password);
    await wds.api.delete(`${POLICIES}/web`);
    await expectGoneFrom(east, stage.marker);
  });

  test('waits, when its registration is deleted, until nothing needs it', async () => {
    await install();
    await wds.api.delete(`${REGISTRATIONS}/${stage.name}`);
    await stage.passSentinel();
    await expectOn(east, stage.marker);
    await wds.api.patch(`${POLICIES}/web`, { metadata: { annotations: { 'bindery.dev/extensions': null } } });
    await expectGoneFrom(wds, `${REGISTRATIONS}/${stage.name}`);
    expect(await east.api.find(stage.marker)).toBeUndefined();
    await expectOn(east, web());
  });

  test('is held by --hold-removals', async () => {
    const controller = await install({}, undefined, { holdRemovals: true });
    await wds.api.delete(`${POLICIES}/web`);
    await stage.expectStays(/--hold-removals/);
    await expectOn(east, stage.marker);
    await controller.stop();
    await stage.start();
    await expectGoneFrom(east, stage.marker);
    await expectGoneFrom(east, web());
  });
});

test("the manual's example installs the operator, and then the database", async () => {
  await addMember(scene, 'east', east, { env: 'prod' });
  await stage.start();
  await runExample('addons.md', wds);
  const operator = '/apis/apps/v1/namespaces/extension-postgres/deployments/operator';
  const database = '/apis/db.example.com/v1/namespaces/shop/postgreses/orders';
  await scene.expectCondition('databases', { reason: 'Waiting', message: expect.stringMatching(/operator/) });
  expect(await east.api.find(database)).toBeUndefined();
  await makeHealthy(east, operator);
  await expectOn(east, database);
});
