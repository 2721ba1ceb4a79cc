import { get } from 'node:http';
import type { Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, until, type Json } from '../support/api.js';
import { POLICIES, useScene } from '../support/scene.js';
import { useCluster } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { BINDING_LABEL } from '../support/works.js';
import { report, reportUnavailable } from './agent.js';
import { consoleUrl, expectFocus, expectRows, expectText, press, useBrowser } from './page.js';

const hub = useCluster();
const scene = useScene(hub);
const visit = useBrowser();

const on = (region: string) => ({ clusterSelectors: [{ matchLabels: { region } }] });
const cell = (page: Page, name: string) => page.getByRole('gridcell', { name, exact: true });
const workOf = (policy: string, cluster: string) =>
  until(async () => (await scene.works(cluster)).find(({ metadata }) => metadata.labels[BINDING_LABEL] === policy));

/** `api` and `web` go to both clusters and `db` to the west. No agent has reported. */
async function start(token?: string) {
  for (const region of ['east', 'west']) await scene.cluster(region, { region });
  for (const app of ['api', 'db', 'web']) {
    await scene.configMap(app, { app });
    await scene.policy(app, [scene.clause({ app })], app === 'db' ? on('west') : {});
  }
  return consoleUrl(await scene.start({ replicaId: 'a' }), token);
}

test('the grid follows the hub, puts problems first, gives each state its own shape, and filters', async () => {
  const { page } = await visit(await start());
  await scene.cluster('south', { region: 'south' });
  await cell(page, 'api on south: Pending').waitFor();
  await expectRows(page, ['api', 'db', 'web']);
  await report(scene, await workOf('db', 'west'));
  await report(scene, await workOf('web', 'west'), 'over quota');
  await reportUnavailable(scene, 'south', 'no heartbeat');

  const looks = [];
  for (const name of [
    'web on west: Failing',
    'api on south: Unreachable',
    'api on east: Pending',
    'db on west: Up to date',
    'db on east: Not selected',
  ]) {
    looks.push(
      await cell(page, name)
        .locator('.mark')
        .evaluate((mark) => {
          const { clipPath, width } = getComputedStyle(mark, '::before');
          return { shape: `${clipPath} ${width}`, colour: getComputedStyle(mark).backgroundColor };
        }),
    );
  }
  expect(new Set(looks.map(({ shape }) => shape)).size).toBe(5);
  expect(new Set(looks.map(({ colour }) => colour)).size).toBe(5);
  await expectRows(page, ['web', 'api', 'db']);
  expect((await page.getByRole('columnheader').allTextContents()).slice(1)).toEqual(['west', 'south', 'east']);

  await cell(page, 'web on west: Failing').click();
  await expectText(page.locator('#clusters li').first(), /west\s+Failing\s+.*over quota/);
  await expectText(page.locator('#conditions'), /Ready\s+False · ApplyFailed/);
  await expectText(page.locator('#decisions'), 'Wrote the Binding: 1 object');
  await expectText(page.locator('#decisions'), 'west/');

  await page.getByRole('button', { name: 'Up to date 1' }).click();
  await expectRows(page, ['db']);
  await page.getByRole('button', { pressed: true }).click();
  await page.getByLabel('Filter policies').fill('B');
  await expectRows(page, ['web', 'db']);
  await page.getByLabel('Filter clusters').fill('eas');
  await expectText(page.locator('#totals'), '2 of 3 policies · 1 of 3 clusters');
  await page.getByLabel('Filter policies').fill('nothing');
  await expectText(page.locator('#grid-empty'), 'No policy matches');
});

test('names, errors and conditions of any type stay text, whatever markup they hold', async () => {
  const name = '<img src=x onerror=alert(1)> & "é"?#';
  await hub.api.create('/apis/rbac.authorization.k8s.io/v1/clusterroles', {
    metadata: { name, labels: { marked: 'up' } },
  });
  await scene.cluster('east');
  await scene.policy('roles', [
    { resources: ['clusterroles'], objectSelectors: [{ matchLabels: { marked: 'up' } }] },
    scene.clause({ '<img src=selector>': 'x' }),
  ]);
  const url = await consoleUrl(await scene.start());
  await report(scene, await workOf('roles', 'east'), '<script>alert(2)</script>');
  await eventually(async () => {
    const { metadata, status } = await scene.expectError('roles', /<script>/);
    const added = { ...status.conditions[0], type: 'Quarantined', status: 'True', message: '<img src=condition>' };
    await hub.api.patch(`${POLICIES}/roles/status`, {
      metadata,
      status: { conditions: [...status.conditions, added] },
    });
  });

  const { page } = await visit(`${url}/#policy=roles`);
  await expectText(page.locator('#objects'), name);
  await expectText(page.locator('#errors'), '<img src=selector>');
  await expectText(page.locator('#clusters'), '<script>alert(2)</script>');
  await expectText(page.locator('#conditions'), /Quarantined[^]*<img src=condition>/);
  await expectText(page.getByRole('rowheader'), 'Quarantined');
  await page.goto(`${url}/#policy=${encodeURIComponent('<img src=address>')}`);
  await expectText(page.locator('#policy-notice'), 'There is no policy named <img src=address>.');
  expect(await page.locator('main img, main script').count()).toBe(0);
});

test('the keyboard reaches everything, and the focus stays with its cell when rows and columns move', async () => {
  const { page } = await visit(await start());
  await cell(page, 'web on west: Pending').waitFor();
  await cell(page, 'db on west: Pending').waitFor();
  await expectRows(page, ['api', 'db', 'web']);
  await press(page, '/', 'Tab', 'Tab', 'Tab', 'Tab', 'Tab', 'Tab');
  await expectFocus(page, /^api: Pending/);
  await press(page, 'ArrowDown', 'ArrowRight');
  await expectFocus(page, 'db on east: Not selected');
  await press(page, 'PageDown', 'End', 'ArrowRight');
  await expectFocus(page, 'web on west: Pending');

  const focused = await page.evaluateHandle(() => document.activeElement);
  await report(scene, await workOf('web', 'west'), 'over quota');
  await expectRows(page, ['web', 'api', 'db']);
  await expectFocus(page, 'web on west: Failing');
  expect(await focused.evaluate((element) => element === document.activeElement && element?.ariaColIndex)).toBe('2');
  expect(await page.locator('#grid [tabindex="0"]').count()).toBe(1);

  await press(page, 'Enter');
  await expectFocus(page, /^web$/);
  await expectText(page.getByRole('row', { selected: true }), 'web');
  await press(page, 'Escape');
  await expectFocus(page, 'web on west: Failing');
  await hub.api.delete(`${POLICIES}/web`);
  await expectFocus(page, 'api on west: Pending');
  await expectText(page.locator('#policy-notice'), 'There is no policy named web.');
  await press(page, '/', 'd', 'Enter');
  await expectFocus(page, /^db: Pending/);
});

test("a policy's objects come a page at a time, in order, and can be filtered", async () => {
  const names = Array.from({ length: 45 }, (_, index) => `item-${String(index).padStart(2, '0')}`);
  await scene.policy('many', [scene.clause()]);
  const url = await consoleUrl(await scene.start());
  await Promise.all(names.toReversed().map((name) => scene.configMap(name)));
  const { page } = await visit(`${url}/#policy=many`);
  const shown = () => page.locator('#objects .text').allTextContents();
  await expectText(page.locator('#range'), '1–20 of 45');
  await page.getByLabel('Next page').focus();
  await press(page, 'Enter', 'Enter', 'Enter');
  await eventually(async () =>
    expect(await shown()).toEqual(names.slice(40).map((name) => `${scene.namespace}/${name}`)),
  );
  await expectText(page.locator('#range'), '41–45 of 45');
  await page.getByLabel('Filter objects').fill('ITEM-1');
  await expectText(page.locator('#range'), '1–10 of 10');

  const ask = (query: string) => fetch(`${url}/api/v1/actors/policy/many${query}`);
  expect(await (await ask('?limit=1&offset=3')).json()).toMatchObject({
    matching: 45,
    state: { objects: [{ name: 'item-03' }] },
  });
  expect(((await (await ask('')).json()) as Json).state.objects).toHaveLength(45);
  expect((await ask('?offset=-1')).status).toBe(400);
});

test("it takes the system's theme, keeps a chosen one, and its text has contrast in both", async () => {
  const { page } = await visit(await start(), 'dark');
  const luminance = async (selector: string, property: 'color' | 'backgroundColor') => {
    const colour = await page
      .locator(selector)
      .first()
      .evaluate((element, name) => getComputedStyle(element)[name], property);
    const [red, green, blue] = colour.match(/\d+/g)!.map((part) => ((Number(part) / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red! + 0.7152 * green! + 0.0722 * blue!;
  };
  const expectTheme = async (dark: boolean) => {
    await expectText(page.locator('#health'), 'Live');
    const paper = await luminance('.card', 'backgroundColor');
    expect(paper < 0.5).toBe(dark);
    for (const selector of ['[role=rowheader]', '[role=columnheader]', '#totals', '#health']) {
      const ink = await luminance(selector, 'color');
      expect((Math.max(ink, paper) + 0.05) / (Math.min(ink, paper) + 0.05)).toBeGreaterThan(4.5);
    }
  };
  await expectTheme(true);
  await page.getByRole('button', { name: 'Dark theme', pressed: true }).press('Enter');
  await expectTheme(false);
  await page.reload();
  await expectTheme(false);
});

test('with a token the page loads empty, asks for it, and never puts it in an address', async () => {
  const url = await start('sesame');
  const { page, requests } = await visit(url);
  await expectFocus(page, 'Inspection token');
  expect(await page.content()).not.toMatch(/\b(east|west|wds1)\b/);
  for (const path of ['policies', 'policies/web', 'replicas'])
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
  for (const path of ['policies', 'policies/web', 'actors/policy/web?limit=5', 'actors/transport/web']) {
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
