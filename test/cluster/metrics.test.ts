import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import type { Controller } from '../../cluster/controller.js';
import { PolicyController } from '../../src/controllers/policy/controller.js';
import { packagePath } from '../../src/util/package-root.js';
import { eventually, until, type Json } from '../support/api.js';
import { editThrough, expectWeb, stageWeb, WEB } from '../support/mailbox-history.js';
import { addMember } from '../support/members.js';
import { POLICIES, useScene } from '../support/scene.js';
import { useCluster } from '../support/servers.js';
import { reportApplied } from '../support/works.js';
import { parseSamples, unknownIn, valueOf } from './prometheus.js';

const scene = useScene(useCluster());
const read = (path: string) => readFileSync(packagePath(path), 'utf8');
const reaches = (controller: Controller, name: string, labels: Record<string, string>, value: number) =>
  eventually(async () => expect(await valueOf(controller, name, labels)).toBe(value));
const annotate = (key: string, value: string | null) =>
  scene.api.patch(`${POLICIES}/web`, { metadata: { annotations: { [`bindery.dev/${key}`]: value } } });

test('a delivery moves the counters, the timings and the gauges', async () => {
  const proxy = await scene.proxy();
  const controller = await scene.create({ wds: proxy.kubeconfig });
  expect(await valueOf(controller, 'bindery_ready')).toBe(0);
  await controller.start();
  const value = (name: string, labels = {}) => valueOf(controller, `bindery_${name}`, labels);
  expect(await value('stage_duration_seconds_count')).toBe(0);

  await stageWeb(scene, ['a', 'b']);
  await expectWeb(scene, ['a', 'b']);
  await scene.api.delete(scene.path('configmaps', 'b'));
  await reaches(controller, 'bindery_deliveries_total', { action: 'remove' }, 1);
  expect(await value('deliveries_total', { action: 'add' })).toBe(2);
  for (const stage of ['resolve', 'wrap']) {
    expect(await value('stage_duration_seconds_sum', { stage })).toBeGreaterThan(0);
  }
  const gauges = ['ready', 'registry_up', 'replicas', 'shards_owned', 'shards_unowned'];
  expect(await Promise.all(gauges.map((name) => value(name)))).toEqual([1, 1, 1, 256, 0]);
  expect(await value('actors', { kind: 'policy' })).toBe(1);
  await eventually(async () => {
    const puts = proxy.requests.filter(({ method, status }) => method === 'PUT' && status === 200);
    expect(puts).not.toEqual([]);
    expect(await value('api_requests_total', { server: 'wds', method: 'PUT', code: '200' })).toBe(puts.length);
  });
});

test('a new cluster matches no object again, and an edit matches one', async () => {
  await stageWeb(scene, ['a', 'b']);
  const controller = await scene.start();
  await expectWeb(scene, ['a', 'b']);
  const matched = () => valueOf(controller, 'bindery_objects_matched_total');
  const before = await matched();
  await scene.cluster('west');
  await scene.expectMailbox('west', ['a', 'b']);
  expect(await matched()).toBe(before);
  await editThrough(scene, 'a');
  expect((await matched()) - before).toBe(1);
});

test('a policy is counted in exactly one state', async () => {
  await stageWeb(scene, ['a', 'b', 'c']);
  const controller = await scene.start();
  const is = async (state: string) => {
    await reaches(controller, 'bindery_policies', { state }, 1);
    expect(await valueOf(controller, 'bindery_policies')).toBe(1);
  };
  await expectWeb(scene, ['a', 'b', 'c']);
  await is('pending');
  await reportApplied(scene, (await scene.works())[0]);
  await is('ready');
  await annotate('suspend', 'true');
  await is('suspended');
  await annotate('suspend', null);
  await annotate('max-removals', '1');
  await scene.api.patch(`${POLICIES}/web`, { spec: { clusterSelectors: [] } });
  await is('held');
  await scene.policy('broken', [{ resources: ['configmap'] }]);
  await reaches(controller, 'bindery_policies', { state: 'failing' }, 1);
});

test('a watch shows its silence and its failure, and a member that is down shows', async () => {
  await stageWeb(scene, ['a']);
  const [proxy, dead] = [await scene.proxy(), await scene.proxy()];
  const controller = await scene.start({ wds: proxy.kubeconfig });
  await expectWeb(scene, ['a']);
  const resource = { resource: 'configmaps' };
  const ageOf = async () => (await valueOf(controller, 'bindery_watch_age_seconds', resource))!;
  await until(async () => (await ageOf()) > 0.1);
  const changedAt = performance.now();
  await scene.configMap('unselected');
  await until(async () => (await ageOf()) * 1000 < performance.now() - changedAt);

  const refusal = proxy.answer(({ path }) => path.endsWith('/configmaps'), 403);
  proxy.dropConnections();
  await reaches(controller, 'bindery_watch_failing', resource, 1);
  refusal.remove();
  await reaches(controller, 'bindery_watch_failing', {}, 0);

  dead.refuse();
  await addMember(scene, 'west', dead);
  await reaches(controller, 'bindery_members', { state: 'unreachable' }, 1);
  await reaches(controller, 'bindery_clusters_unreachable', {}, 1);
});

test('a crash is counted, and every kind of actor has a series before its first', async () => {
  await stageWeb(scene, ['a']);
  const controller = await scene.start();
  await expectWeb(scene, ['a']);
  for (const { name, labels } of parseSamples(await controller.metrics())) {
    if (name === 'bindery_actors') expect(await valueOf(controller, 'bindery_actor_restarts_total', labels)).toBe(0);
  }
  const crash = vi.spyOn(PolicyController.prototype, 'reconcile').mockImplementationOnce(() => {
    throw new Error('A planted crash');
  });
  onTestFinished(() => crash.mockRestore());
  await scene.configMap('b', WEB);
  await reaches(controller, 'bindery_actor_restarts_total', { kind: 'policy' }, 1);
  await expectWeb(scene, ['a', 'b']);
  scene.logs = scene.logs.filter((line) => !JSON.stringify(line).includes('A planted crash'));
});

test('a message counts towards its inbox until it is taken', async () => {
  await stageWeb(scene, ['a']);
  const controller = await scene.start();
  await expectWeb(scene, ['a']);
  const depth = () => valueOf(controller, 'bindery_inbox_depth', { kind: 'transport' });
  const depths: unknown[] = [];
  // Scrapes just after the policy's turn, before its transport has had one.
  const { reconcile } = PolicyController.prototype;
  const spy = vi.spyOn(PolicyController.prototype, 'reconcile').mockImplementation(function (this: PolicyController) {
    reconcile.call(this);
    void depth().then((value) => depths.push(value));
  });
  onTestFinished(() => spy.mockRestore());
  await scene.configMap('b', WEB);
  await expectWeb(scene, ['a', 'b']);
  expect(depths).toContain(1);
  await reaches(controller, 'bindery_inbox_depth', {}, 0);
});

test('50 policies have the series that one has', async () => {
  await stageWeb(scene, ['a']);
  const controller = await scene.start();
  await expectWeb(scene, ['a']);
  // Which methods meet which codes depends on races, so those two are checked for their form.
  const series = async () => {
    const keys = parseSamples(await controller.metrics()).map(({ name, labels: { method, code, ...rest } }) => {
      if (method) expect(`${method} ${code}`).toMatch(/^(GET|WATCH|POST|PUT|PATCH|DELETE) (0|\d{3})$/);
      return name + JSON.stringify(rest);
    });
    return [...new Set(keys)].sort();
  };
  const ofOne = await series();
  await Promise.all(Array.from({ length: 49 }, (_, index) => scene.policy(`web-${index}`, [scene.clause(WEB)])));
  await reaches(controller, 'bindery_deliveries_total', { action: 'add' }, 50);
  expect(await series()).toEqual(ofOne);
});

test('the alerts, the dashboard and the manual name only what a controller serves', async () => {
  const proxy = await scene.proxy();
  const controller = await scene.start({ wds: proxy.kubeconfig });
  const createsBinding = ({ method, path }: Json) => method === 'POST' && path.endsWith('/bindings');
  for (const code of [401, 403, 429, 503]) proxy.answer(createsBinding, code, { times: 1, retryAfterSeconds: 0 });
  proxy.dropReply(createsBinding, { times: 1 });
  await stageWeb(scene, ['a']);
  await expectWeb(scene, ['a']);
  await until(() => valueOf(controller, 'bindery_api_requests_total', { code: '0' }));
  const samples = parseSamples(await controller.metrics());

  const rules: Json[] = parse(read('k8s/monitoring/alerts.yaml')).groups.flatMap(({ rules }: Json) => rules);
  const targets: Json[] = JSON.parse(read('k8s/monitoring/dashboard.json')).panels.flatMap(
    ({ targets }: Json) => targets,
  );
  expect(rules.flatMap(({ expr, annotations }) => unknownIn(samples, expr, annotations.summary))).toEqual([]);
  expect(targets.flatMap(({ expr, legendFormat }) => unknownIn(samples, expr, legendFormat))).toEqual([]);

  const served = [...(await controller.metrics()).matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name!);
  expect(served.filter((name) => !targets.some(({ expr }) => expr.includes(name)))).toEqual([]);
  const documented = [...read('docs/monitoring.md').matchAll(/^\| `((?:bindery|process)_\w+)/gm)];
  expect(documented.map(([, name]) => name).sort()).toEqual(served.sort());

  expect(unknownIn(samples, 'sum(rate(bindery_requests_total[5m]))')).toEqual(['bindery_requests_total']);
  expect(unknownIn(samples, 'bindery_policies{state=~"held|broken"}')).toEqual(['state=broken']);
  expect(unknownIn(samples, 'bindery_policies{phase="held"}')).toEqual(['phase=held']);
  expect(unknownIn(samples, 'max by (kind) (bindery_policies)', '{{state}}')).toEqual(['kind', 'state']);
});
