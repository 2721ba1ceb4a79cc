import { get } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import { TcpProxy } from '../../support/tcp-proxy.js';
import { report } from './agent.js';
import { smallFleet } from './fleet.js';
import { cell, consoleUrl, expectFocus, expectText, press, useBrowser } from './page.js';

const hub = useCluster();
const scene = useScene(hub);
const visit = useBrowser();
const { start, workOf } = smallFleet(scene);

test('with a token the page loads empty, asks for it, and never puts it in an address', async () => {
  const url = await start('sesame');
  const { page, requests } = await visit(url);
  await expectFocus(page, 'Inspection token');
  expect(await page.content()).not.toMatch(/\b(east|west|wds1)\b/);
  for (const path of ['policies', 'policies/web', 'replicas', 'explain?type=cm&name=web'])
    expect((await fetch(`${url}/api/v1/${path}`)).status).toBe(401);
  for (const token of ['wrong', 'сезам']) {
    await page.getByLabel('Inspection token').fill(token);
    await press(page, 'Enter');
    await expectText(page.locator('#token-error'), 'refused');
  }
  await page.keyboard.type('sesame\n');
  await page.getByRole('dialog').waitFor({ state: 'hidden' });
  await cell(page, 'web on east: Pending').waitFor();
  await page.reload();
  await cell(page, 'web on east: Pending').waitFor();
  expect([page.url(), ...requests].filter((each) => each.includes('sesame'))).toEqual([]);
});

test('it says when it has lost its replica, keeps what it knew, and recovers', async () => {
  const line = await TcpProxy.start(Number(new URL(await start()).port));
  onTestFinished(() => line.close());
  const { page } = await visit(`http://127.0.0.1:${line.port}`);
  await expectText(page.locator('#health'), 'Live');
  line.refuse();
  await expectText(page.locator('#health'), 'Disconnected');
  await expectText(page.locator('#notices'), /Lost replica a\..*What is shown is from \d/);
  expect(await page.getByRole('rowheader').count()).toBe(3);
  await report(scene, await workOf('web', 'east'));
  line.heal();
  await cell(page, 'web on east: Up to date').waitFor();
  await expectText(page.locator('#health'), 'Live');
  expect(await page.locator('#notices').textContent()).toBe('');
});

test('it says when its replica has not joined, or cannot list something', async () => {
  const proxy = await scene.proxy();
  const refusal = proxy.answer(({ path }) => path.endsWith('/manifestworks'), 403);
  const controller = await scene.create({ wds: proxy.kubeconfig });
  const { page } = await visit(await consoleUrl(controller));
  await expectText(page.locator('#notices'), 'has not joined yet');
  await controller.start();
  await expectText(page.locator('#notices'), 'Cannot follow manifestworks');
  await expectText(page.locator('#health'), 'Partial');
  refusal.remove();
  await expectText(page.locator('#health'), 'Live');
  await expectText(page.locator('#grid-empty'), 'no BindingPolicies yet');
});

test("a silent replica is named, and when it dies its shards slide to the other's lane", async () => {
  const redis = await hub.sandbox.startRedis();
  const line = await TcpProxy.start(redis.port);
  onTestFinished(() => line.close());
  const names = Array.from({ length: 12 }, (_, index) => `policy-${index}`);
  await Promise.all(names.map((name) => scene.policy(name, [])));
  const [first] = await Promise.all([
    scene.start({ replicaId: 'a', redisUrl: redis.url }),
    scene.start({ replicaId: 'b', redisUrl: `redis://127.0.0.1:${line.port}`, leaseMs: 600_000, renewMs: 500 }),
  ]);
  const url = await consoleUrl(first);
  const { page } = await visit(url);
  const expectDrawn = (amounts: number[]) =>
    eventually(async () => {
      const drawn = await page.evaluate(() => {
        const top = (element: Element) => Math.round(element.getBoundingClientRect().top);
        const shards = [...document.querySelectorAll('#shards i')].map(top);
        return [...document.querySelectorAll('.track')].map((lane) => shards.filter((at) => at === top(lane)).length);
      });
      expect(drawn).toEqual(amounts);
    });
  await expectDrawn([128, 128, 0]);
  const theirs = await until(async () => {
    const { items } = (await (await fetch(`${url}/api/v1/actors?kind=policy`)).json()) as Json;
    return items.find(({ replica }: Json) => replica === 'b')?.name;
  });
  await page.goto(`${url}/#policy=${theirs}`);
  await expectText(page.locator('#policy-owner'), / on b$/);

  line.silence();
  await expectText(page.locator('#notices'), 'Replica b is missing');
  await expectText(page.locator('#policy-notice'), 'replica b runs it');
  await expectText(page.locator('#lanes'), /b\s+not answering/);
  await page.evaluate(() =>
    addEventListener(
      'transitionend',
      ({ propertyName }) => (document.body.dataset[propertyName.replace('-', '')] = 'moved'),
    ),
  );
  line.refuse();
  await page.locator('body[data-transform=moved]').waitFor();
  await expectText(page.locator('#lanes li').first(), '256 shards');
  await eventually(async () => {
    const top = async (selector: string) =>
      await page.locator(selector).evaluateAll((all) => all.map((each) => each.getBoundingClientRect().top));
    expect([...new Set(await top('#shards i'))]).toEqual((await top('.track')).slice(0, 1));
  });
  await expectText(page.locator('#moves'), /shards moved from .* to a at/);
  await expectText(page.locator('#policy-owner'), / on a$/);
  await expectText(page.locator('#health'), 'Live');
});

test('the routes check Host, serve only the console, hold no data of objects, and answer 304 when nothing changed', async () => {
  const url = await start();
  const status = (path: string, headers = {}) =>
    new Promise((resolve) => get(url, { path, headers }, (reply) => resolve(reply.resume().statusCode)));
  for (const path of ['/', '/console/main.js', '/api/v1/policies']) {
    expect([await status(path), await status(path, { host: 'example.test' })]).toEqual([200, 403]);
  }
  for (const path of ['/console/../index.js', '/console/..%2Findex.js', '/console/absent.js'])
    expect(await status(path)).toBe(404);
  const policy = (await fetch(url)).headers.get('content-security-policy');
  expect(policy).toMatch(/^default-src 'none';.*trusted-types 'none'/);
  expect(policy).not.toMatch(/unsafe|\*|:/);

  await scene.api.patch(scene.path('configmaps', 'web'), { data: { value: 'private-words' } });
  await eventually(async () => expect(JSON.stringify(await scene.manifests('east'))).toContain('private-words'));
  for (const path of [
    'policies',
    'policies/web',
    'actors/policy/web?limit=5',
    'actors/transport/web',
    `explain?type=cm&name=web&namespace=${scene.namespace}`,
  ]) {
    const text = await (await fetch(`${url}/api/v1/${path}`)).text();
    expect(text).toContain('"web"');
    expect(text).not.toContain('private-words');
  }
  const etag = await eventually(async () => {
    const reply = await fetch(`${url}/api/v1/policies`);
    const { clusters, items } = (await reply.json()) as Json;
    expect([clusters, items.map(({ cells }: Json) => cells)]).toEqual([
      ['east', 'west'],
      ['2p', '-p', '2p'],
    ]);
    const tag = reply.headers.get('etag');
    expect(await status('/api/v1/policies', { 'if-none-match': tag })).toBe(304);
    return tag;
  });
  await report(scene, await workOf('web', 'east'));
  await until(async () => (await status('/api/v1/policies', { 'if-none-match': etag })) === 200);
});

test('explain refuses bad questions and long queues, and says when the hub cannot be read', async () => {
  const proxy = await scene.proxy();
  const url = await consoleUrl(await scene.start({ wds: proxy.kubeconfig }));
  const ask = async (query: string) => (await fetch(`${url}/api/v1/explain?${query}`)).status;
  for (const query of ['type=cm', 'type=nothing&name=a', 'type=cm&name=..', 'type=cm&name=a&namespace=a/b']) {
    expect(await ask(query)).toBe(400);
  }
  proxy.answer(({ path }) => path.endsWith('/hidden'), 403);
  expect(await ask('type=cm&name=hidden')).toBe(502);

  const slow = proxy.hold(({ path }) => path.endsWith('/slow'));
  const asked = Array.from({ length: 10 }, () => ask('type=cm&name=slow'));
  expect(await Promise.race(asked)).toBe(429);
  slow.remove();
  expect((await Promise.all(asked)).filter((status) => status === 200)).toHaveLength(9);
});

test('the grid follows an edit of an Override that has written nothing yet', async () => {
  const overrides = '/apis/bindery.dev/v1alpha1/overrides';
  const specOf = (value: string) => ({
    rules: [{ objects: [{ resources: ['configmaps'] }], merge: { data: { value } } }],
  });
  const type = { apiVersion: 'bindery.dev/v1alpha1', kind: 'Override' };
  await scene.api.create(overrides, { ...type, metadata: { name: 'sizes' }, spec: specOf('small') });
  onTestFinished(() => scene.api.delete(`${overrides}/sizes`));
  await scene.cluster('east');
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()], {}, { annotations: { 'bindery.dev/overrides': 'sizes' } });
  const proxy = await scene.proxy();
  const url = await consoleUrl(await scene.start({ wds: proxy.kubeconfig }));
  const expectRow = (cells: string, health: string) =>
    eventually(async () =>
      expect(await (await fetch(`${url}/api/v1/policies`)).json()).toMatchObject({ items: [{ cells, health }] }),
    );
  await report(scene, await workOf('web', 'east'));
  await scene.expectCondition('web', { type: 'Healthy', status: 'True' });
  await expectRow('u', 'h');

  const writes = proxy.hold(({ isWrite }) => isWrite);
  await scene.api.patch(`${overrides}/sizes`, { spec: specOf('large') });
  await expectRow('p', 'p');
  writes.remove();
});
