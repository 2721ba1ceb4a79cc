import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { writeKubeconfig } from '../../../../src/tools/sandbox/api-server.js';
import { binderyOn, tempDir } from '../../../cli/command.js';
import { until, type Json } from '../../../support/api.js';
import { WEB } from '../../../support/mailbox-history.js';
import { POLICIES } from '../../../support/scene.js';
import { expectValue } from '../../../support/works.js';
import {
  annotate,
  CANARY,
  complete,
  edit,
  expectEvents,
  expectRolledOut,
  GROUP,
  hub,
  rollout,
  ROLLOUT,
  scene,
  stages,
  startStable,
  STRATEGIES,
  strategy,
  valuesOn,
  whileApplying,
} from './setting.js';

const start = (line: string) => binderyOn(scene, line.split(' '));
const run = (line: string) => start(line).ended;
const json = async (line: string): Promise<Json> => JSON.parse((await run(`${line} -o json`)).stdout);
const fails = (pattern: RegExp, code = 1) => ({ code, stderr: expect.stringMatching(pattern) });
const prints = (pattern: RegExp, code = 0) => ({ code, stdout: expect.stringMatching(pattern) });
const setStrategy = (spec: Json) => hub.api.patch(`${STRATEGIES}/careful`, { spec });
const reaches = (like: Json) =>
  until(
    async () =>
      Object.entries(await rollout()).filter(([key, value]) => like[key] === value).length === Object.keys(like).length,
  );

function plan(objects: Json[], ...flags: string[]) {
  const input = objects.map((object) => JSON.stringify(object)).join('\n---\n');
  return binderyOn(scene, ['plan', '-n', scene.namespace, '-f', '-', ...flags], { input }).ended;
}

test('a release is planned, watched, approved, paused, compared and undone', { timeout: 300_000 }, async () => {
  const { controller } = await startStable();
  await setStrategy({ stages: stages({}, { approval: true }) });
  const first = (await rollout()).revision;
  const configMap = `configmaps ${scene.namespace}/a`;
  expect(await run('rollout status bp/web --watch')).toMatchObject(prints(/^Complete: /m));
  expect(await run('rollout approve web')).toMatchObject(fails(/No stage of policy web waits for approval/));
  expect(await run('rollout undo web')).toMatchObject(fails(/No earlier revision has completed/));
  expect(await run('rollout retry web')).toMatchObject(fails(/nothing to retry/));

  const edited = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', labels: WEB }, data: { value: '2' } };
  expect(await plan([edited])).toMatchObject(
    prints(/careful; a failure halts it:\n {2}1\. canary: canary\n {2}2\. production: east \(approval\)\n/, 1),
  );
  const reordered = { apiVersion: 'bindery.dev/v1alpha1', kind: 'RolloutStrategy', metadata: { name: 'careful' } };
  const others = [{ matchExpressions: [{ key: 'ring', operator: 'DoesNotExist' }] }];
  const { stdout } = await plan(
    [{ ...reordered, spec: { stages: stages({ clusterSelectors: others }) } }],
    '-o',
    'json',
  );
  expect(JSON.parse(stdout).rollouts[0].stages.map(({ clusters }: Json) => clusters)).toEqual([['east'], ['canary']]);
  const twice = { ...reordered, spec: { stages: stages({}, { name: 'canary' }) } };
  expect(await plan([twice])).toMatchObject(fails(/RolloutStrategy careful.*spec\.stages\[1\]/, 2));

  // With no controller the stored state stays Complete, and is older than the hub's content.
  await controller.stop();
  await scene.api.create(scene.path('secrets'), {
    metadata: { name: 's', labels: WEB },
    stringData: { key: 'hunter2' },
  });
  await scene.api.patch(`${POLICIES}/web`, {
    spec: { downsync: [scene.clause(WEB, { resources: ['configmaps', 'secrets'] })] },
  });
  await edit('a', '2');
  const watching = start('rollout status web -w');
  await watching.prints(/Complete: .*\nNot every cluster has the hub's present objects/);
  await scene.start();
  await whileApplying(['canary'], async () => expect((await rollout()).reason).toBe('AwaitingApproval'));
  await watching.prints(/^canary +\[#{20}\] +1\/1 +passed\nproduction +\[\.{20}\] +0\/1 +waits for approval/m);
  const second = (await rollout()).revision;

  const ungated = await plan([{ ...reordered, spec: { stages: stages() } }]);
  expect(ungated.stderr).toContain(`is rolling out revision ${second}`);

  const about = `cm/a -n ${scene.namespace} --cluster=east`;
  const standing = `holds revision ${first}, and waits for the approval of stage production`;
  const [path] = (await json(`explain ${about}`)).clusters;
  expect(path.stopsAt).toBe('rollout');
  expect(path.stages).toContainEqual({
    stage: 'rollout',
    state: 'waiting',
    message: expect.stringContaining(standing),
  });
  expect(await run(`render ${about}`)).toMatchObject({
    ...prints(/value: "2"/),
    stderr: expect.stringContaining(standing),
  });
  expect((await run('status web')).stdout).toMatch(new RegExp(`east +pending +it ${standing}`));
  expect((await run('wait web --timeout=0')).code).toBe(1);
  expect((await run('wait web --timeout=0 --cluster=canary')).code).toBe(0);

  const diff = await run('rollout diff web');
  expect(diff).toMatchObject({ code: 1, stderr: '' });
  expect(diff.stdout).toBe(
    `From ${first} to ${second}:\n  ~ ${configMap}\n      data.value: "1" -> "2"\n  + secrets ${scene.namespace}/s\n`,
  );
  expect(JSON.stringify(await json('rollout diff web --from=2 --to=1'))).not.toMatch(/hunter2|aHVudGVy/);
  expect((await run('rollout diff web --from=2')).code).toBe(0);
  expect(await run('rollout diff web --to=9')).toMatchObject(fails(/has no revision "9"/, 2));

  expect(await run('rollout approve web --revision=1')).toMatchObject(fails(/Nothing is approved/));
  expect(await run('rollout approve web --dry-run')).toMatchObject(prints(/dry run/));
  expect(await hub.api.list(`${GROUP}/approvals`)).toEqual([]);
  expect(await run('rollout pause web')).toMatchObject(prints(/^bindingpolicy\/web paused\n$/));
  await watching.prints(/^Paused: /m);
  expect(await json('rollout pause web')).toMatchObject({ action: 'pause', changed: false });
  expect(await run('rollout resume web')).toMatchObject(prints(/resumed/));
  await reaches({ reason: 'AwaitingApproval' });
  expect(await valuesOn('east')).toEqual(['1']);
  expect(await json('rollout approve web --revision=2 --stage=production')).toMatchObject({ revision: second });
  await expectValue(scene, 'east', 'a', '2');
  expect(watching.child.exitCode).toBeNull();
  await complete('east');
  expect(await watching.ended).toMatchObject({ code: 0, stderr: '' });

  expect((await json('rollout history web')).items).toMatchObject([
    { number: 1, outcome: 'Complete', stable: false, changes: [{ action: 'add', object: configMap }] },
    {
      number: 2,
      outcome: 'Complete',
      stable: true,
      changes: [{ action: 'update', object: configMap }, { action: 'add' }],
    },
  ]);
  expect(await run('rollout history web')).toMatchObject(
    prints(/^2 +web-2-\w+ +20\S+Z +Complete \(current, stable\) +~ configmaps/m),
  );
  expect((await run('__complete rollout undo web --to=')).stdout).toBe('--to=1\n--to=2\n:4\n');
  expect((await run('__complete rollout pause w')).stdout).toBe('web\n:4\n');

  await setStrategy({ stages: stages() });
  expect(await run('rollout undo web --to-revision=1')).toMatchObject(
    prints(new RegExp(`returns to revision ${first}`)),
  );
  const undoing = start('rollout status web --watch');
  await whileApplying(['canary', 'east'], async () => expect(undoing.child.exitCode).toBe(0));
  expect([await valuesOn('canary'), await valuesOn('east')]).toEqual([['1'], ['1']]);
  expect(await run('wait web')).toMatchObject(fails(/An undo has pinned revision/));

  await setStrategy({ settle: '1h' });
  await edit('a', '3');
  await expectRolledOut('Pending');
  expect((await run('rollout undo web --to=2')).stderr).toContain('not answered yet');
  await setStrategy({ settle: '50ms' });
  await expectEvents('RequestRefused');
  await expectValue(scene, 'canary', 'a', '3');
  const events = await hub.api.list('/api/v1/events?fieldSelector=reason%3DStageStarted');
  const ofSecond = events.filter(({ message }) => message.includes(second));
  expect(ofSecond.length).toBeGreaterThanOrEqual(2);
});

test('a failed release ends every wait at once, and none that starts after its fix or a retry', async () => {
  const { controller } = await startStable({ onFailure: 'Rollback' });
  const [watching, waiting] = [() => start('rollout status web --watch'), () => start('wait web')];
  await edit('a', 'bad');
  await expectValue(scene, 'canary', 'a', 'bad');
  const early = [watching(), waiting()];
  await Promise.all(early.map((each) => each.prints(/canary/)));
  await setStrategy({ progressDeadline: '1s' });
  for (const { ended } of early)
    expect(await ended).toMatchObject(fails(/stopped at stage canary: cluster canary was not healthy/));
  await reaches({ phase: 'RolledBack' });
  await setStrategy({ progressDeadline: '10m' });
  expect(await waiting().ended).toMatchObject(
    fails(/^bindery: Policy web has failed:\n.*It was rolled back to web-1-/),
  );
  expect(await run('rollout status web')).toMatchObject(prints(/^canary +\[x{20}\] +0\/1 +failed/m));
  expect((await json('status web')).items).toMatchObject([{ ready: false, rollout: { phase: 'RolledBack' } }]);
  expect(await run('rollout history web --revision=2')).toMatchObject(
    prints(/RolledBack\. Revision web-2-\w+ stopped/),
  );
  const [path] = (await json(`explain cm/a -n ${scene.namespace} --cluster=east`)).clusters;
  expect(path.stages).toContainEqual(expect.objectContaining({ stage: 'rollout', state: 'stopped' }));

  await controller.stop();
  await edit('a', 'mended');
  expect(await run('wait web --timeout=3s')).toMatchObject(fails(/^bindery: Timed out/));
  expect(await run('rollout status web --timeout=3s')).toMatchObject(fails(/^bindery: Timed out/));
  await edit('a', 'bad');
  expect(await run('rollout retry web')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('not answered yet'),
  });
  const late = [watching(), waiting()];
  await Promise.all(late.map((each) => each.prints(/canary/)));
  await scene.start();
  await complete('canary', 'east');
  for (const { ended } of late) expect((await ended).code).toBe(0);
});

test('a rolled-back release with dependencies, an Override and a transform ends a wait, and a plan of none shows it', async () => {
  const deployment = `/apis/apps/v1/namespaces/${scene.namespace}/deployments`;
  const using = (image: string, configMap: string) => {
    const envFrom = [{ configMapRef: { name: configMap } }, { secretRef: { name: 'login' } }];
    return { metadata: { labels: { a: 'b' } }, spec: { containers: [{ name: 'web', image, envFrom }] } };
  };
  const transforms = '/apis/control.kubestellar.io/v1alpha1/customtransforms';
  const objects = [{ resources: ['configmaps'], namespaceSelectors: [{}] }];
  onTestFinished(async () => {
    for (const path of [`${GROUP}/overrides`, transforms]) await hub.api.raw('DELETE', path);
  });
  await Promise.all([
    ...[scene.cluster('canary', CANARY), scene.cluster('east'), strategy({ onFailure: 'Rollback' })],
    ...['old', 'new'].map((name) => scene.configMap(name, {}, { value: '1', private: 'x' })),
    scene.configMap('both', WEB),
    scene.api.create(scene.path('secrets'), { metadata: { name: 'login' }, stringData: { key: 'hunter2' } }),
    hub.api.create(`${GROUP}/overrides`, {
      apiVersion: 'bindery.dev/v1alpha1',
      kind: 'Override',
      metadata: { name: 'site' },
      spec: { rules: [{ objects, merge: { data: { site: 'here' } } }] },
    }),
    hub.api.create(transforms, {
      apiVersion: 'control.kubestellar.io/v1alpha1',
      kind: 'CustomTransform',
      metadata: { name: 'private' },
      spec: { apiGroup: '', resource: 'configmaps', remove: ['$.data.private'] },
    }),
    hub.api.create(deployment, {
      metadata: { name: 'web', labels: WEB },
      spec: { selector: { matchLabels: { a: 'b' } }, template: using('one', 'old') },
    }),
  ]);
  const annotations = { 'bindery.dev/overrides': 'site', 'bindery.dev/dependencies': 'configmaps,secrets' };
  await scene.policy('web', [scene.clause(WEB, { resources: ['deployments', 'configmaps'] })], {}, { annotations });
  await scene.start();
  for (const cluster of ['canary', 'east']) await scene.expectMailbox(cluster, ['web', 'both', 'old', 'login']);
  await annotate({ [ROLLOUT]: 'careful' });
  await expectRolledOut('CatchingUp');
  const planNone = async () => {
    const { apiVersion, kind, spec } = await hub.api.get(`${POLICIES}/web`);
    const metadata = { name: 'web', annotations: { ...annotations, [ROLLOUT]: 'none' } };
    const { code, stdout } = await plan([{ apiVersion, kind, metadata, spec }], '-o', 'json');
    const { changes } = JSON.parse(stdout);
    return { code, changes, lines: changes.map(({ cluster, action, name }: Json) => `${cluster} ${action} ${name}`) };
  };
  expect(await planNone()).toMatchObject({ code: 0, lines: [] });

  // The canary's work is never applied, so it is still Progressing at its deadline.
  await setStrategy({ progressDeadline: '1s' });
  const template = using('two', 'new');
  template.spec.containers[0]!.envFrom.push({ configMapRef: { name: 'both' } });
  await hub.api.patch(`${deployment}/web`, { spec: { template } });
  await until(async () => (await rollout()).phase.startsWith('Roll'));
  await hub.api.patch(`${deployment}/web`, { spec: { replicas: 3 } });
  for (const line of ['wait web', 'rollout status web -w'])
    expect(await run(`${line} --timeout=1m`)).toMatchObject(
      fails(/^bindery: (?!Timed out)[^]*stopped at stage canary/),
    );

  await whileApplying(['canary'], async () => expect((await rollout()).phase).toBe('RolledBack'));
  // The canary keeps the failed release's dependency, since nothing reports that its Deployment has rolled out.
  await scene.expectMailbox('canary', ['web', 'both', 'old', 'new', 'login']);
  const { code, changes, lines } = await planNone();
  expect(code).toBe(1);
  expect(lines).toEqual([
    'canary remove old',
    'canary update web',
    'east add new',
    'east remove old',
    'east update web',
  ]);
  expect(changes.at(-1).diff).toContainEqual(expect.objectContaining({ before: 'one', after: 'two' }));
});

test('each command names the right that it lacks, and what else keeps a policy from rolling out', async () => {
  await startStable();
  await setStrategy({ stages: stages({ approval: true }) });
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const metadata = { name: scene.namespace };
  const reading = (...resources: string[]) => ({ apiGroups: ['*'], resources, verbs: ['get', 'list', 'watch'] });
  const rules = [
    reading(
      'configmaps',
      'bindingpolicies',
      'bindings',
      'customtransforms',
      'managedclusters',
      'manifestworks',
      'envelopes',
      'overrides',
      'kindprofiles',
    ),
  ];
  const subjects = [{ kind: 'ServiceAccount', namespace: scene.namespace, name: metadata.name }];
  await hub.api.create(`${rbac}/clusterroles`, { metadata, rules });
  await hub.api.create(`${rbac}/clusterrolebindings`, {
    metadata,
    subjects,
    roleRef: { kind: 'ClusterRole', ...metadata },
  });
  onTestFinished(async () => {
    for (const resource of ['clusterroles', 'clusterrolebindings'])
      await hub.api.delete(`${rbac}/${resource}/${metadata.name}`);
  });
  await hub.api.create(scene.path('serviceaccounts'), { metadata });
  const { status } = await hub.api.create(`${scene.path('serviceaccounts', metadata.name)}/token`, { spec: {} });
  const kubeconfig = join(tempDir(), 'config');
  writeKubeconfig(kubeconfig, 'reader', { url: hub.server.url, ca: hub.server.ca, token: status.token });
  const limited = (line: string) => run(`${line} --kubeconfig=${kubeconfig}`);
  const grant = (resource: string) => {
    rules.push(reading(resource));
    return hub.api.patch(`${rbac}/clusterroles/${metadata.name}`, { rules });
  };
  const lacks = (line: string, right: string) =>
    until(async () => (await limited(line)).stderr.includes(`Grant ${right}`));

  await until(async () => (await limited('wait web --timeout=0')).code === 0);
  expect(await limited('wait web')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Rollouts are left out'),
  });
  expect(await limited('rollout status web -w')).toMatchObject(fails(/policystates\.bindery\.dev.*"list" and "watch"/));
  await lacks('rollout pause web', '"get" on policystates.bindery.dev');
  await edit('a', '2');
  await reaches({ reason: 'AwaitingApproval' });
  await grant('policystates');
  await lacks('rollout approve web', '"create" on approvals.bindery.dev');
  await lacks('rollout undo web', '"patch" on policystates.bindery.dev');
  await lacks('rollout history web', '"list" on revisions.bindery.dev');
  await grant('revisions');
  await lacks('rollout diff web', '"get" on revisionchunks.bindery.dev');

  await annotate({ [ROLLOUT]: 'carefull' });
  expect(await run('rollout status web -w')).toMatchObject(
    fails(/cannot go on\. Waiting for RolloutStrategy carefull/),
  );
  await annotate({ [ROLLOUT]: 'none' });
  for (const verb of ['status', 'pause']) {
    expect(await run(`rollout ${verb} web`)).toMatchObject(fails(/names no RolloutStrategy/));
    expect(await run(`rollout ${verb} nope`)).toMatchObject(fails(/no BindingPolicy "nope"/));
  }
});
