import { expect, onTestFinished, test } from 'vitest';
import { rolledOut, useStatus } from '../../features/status/return-support.js';
import { eventually, type Json } from '../../support/api.js';
import { POLICIES, useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import { report, reportUnavailable } from './agent.js';
import { smallFleet } from './fleet.js';
import { cell, consoleUrl, expectFocus, expectRows, expectText, press, useBrowser } from './page.js';

const hub = useCluster();
const scene = useScene(hub);
const status = useStatus(scene);
const visit = useBrowser();

const { start, workOf } = smallFleet(scene);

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
  await page.locator('#objects button').click();
  await expectText(page.locator('#explanation-summary'), name);
  await expectText(page.locator('#explanation-body'), '<script>alert(2)</script>');
  expect(await page.locator('main img, main script').count()).toBe(0);
  await page.goto(`${url}/#policy=${encodeURIComponent('<img src=address>')}`);
  await expectText(page.locator('#policy-notice'), 'There is no policy named <img src=address>.');
  expect(await page.locator('main img, main script').count()).toBe(0);
});

test('a cluster that is up to date is green only while it is healthy, and the cause stays text', async () => {
  const profiles = '/apis/bindery.dev/v1alpha1/kindprofiles';
  const health = [
    { healthy: 'obj.status.readyReplicas > 0', failed: 'has(obj.status.why)', message: 'obj.status.why' },
  ];
  const metadata = { name: 'deployments.apps' };
  await hub.api.create(profiles, {
    apiVersion: 'bindery.dev/v1alpha1',
    kind: 'KindProfile',
    metadata,
    spec: { health },
  });
  onTestFinished(() => hub.api.delete(`${profiles}/${metadata.name}`));
  const clusters = ['crashing', 'fine', 'silent', 'starting'];
  for (const name of clusters) await scene.cluster(name);
  const path = await status.deployment('shop');
  await hub.api.patch(path, {
    spec: { template: { spec: { volumes: [{ name: 'v', configMap: { name: 'absent' } }] } } },
  });
  await scene.policy('shop', [status.clause({})], {}, { annotations: { 'bindery.dev/dependencies': 'configmaps' } });
  const url = await consoleUrl(await scene.start());
  const { page } = await visit(url);
  for (const name of clusters) await status.agentApplies(name, 'absent');
  const markup = '<img src=x onerror=alert(1)> & <script>alert(2)</script>';
  await status.addOn('crashing', 'shop', { observedGeneration: 1, why: markup });
  await status.addOn('fine', 'shop', rolledOut(1));
  await status.addOn('starting', 'shop', { observedGeneration: 1, readyReplicas: 0 });

  const looks = new Set();
  for (const name of ['crashing: Unhealthy', 'fine: Up to date', 'silent: Health unknown', 'starting: Progressing']) {
    const mark = cell(page, `shop on ${name}`).locator('.mark');
    looks.add(await mark.evaluate((element) => getComputedStyle(element, '::before').clipPath));
  }
  expect(looks.size).toBe(4);
  await expectText(page.locator('[role=rowheader] .badge'), /^DependenciesMissing$/);
  await page.getByRole('button', { name: 'Unhealthy 1' }).waitFor();
  await cell(page, 'shop on crashing: Unhealthy').click();
  await expectText(page.locator('#clusters li').first(), `deployments.apps ${scene.namespace}/shop: ${markup}`);
  await expectText(page.locator('#conditions'), /Healthy\s+False · Failed/);
  await page.locator('#objects button').click();
  await expectText(page.locator('.journey'), /^crashing\s+Applied · Unhealthy[^]*Health\s+stopped\s+Failed: <img/);
  expect(await page.locator('main img, main script').count()).toBe(0);
  const read = async (route: string): Promise<Json> => (await fetch(`${url}/api/v1/${route}`)).json();
  expect((await read('policies')).items).toMatchObject([{ cells: '4u', health: 'fh?p' }]);
  expect((await read('policies/shop')).clusters).toEqual(clusters.map((name) => ({ name, state: 'upToDate' })));

  // Two clusters trade places, which changes no work and none of the policy's counts.
  await status.addOn('fine', 'shop', { observedGeneration: 1, readyReplicas: 0 });
  await status.addOn('starting', 'shop', rolledOut(1));
  await cell(page, 'shop on fine: Progressing').waitFor();
  await cell(page, 'shop on starting: Up to date').waitFor();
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

test('the explain box says where an object stops, or which test it fails, and what was mistyped', async () => {
  const { page } = await visit(await start());
  await scene.configMap('stray', { app: 'Web' });
  await report(scene, await workOf('web', 'east'));
  await report(scene, await workOf('web', 'west'), 'over quota');
  await cell(page, 'web on west: Failing').waitFor();
  const ask = async (object: string) => {
    await press(page, 'e', 'Control+a');
    await page.keyboard.type(object);
    await press(page, 'Tab');
    await page.keyboard.type(`${scene.namespace}\n`);
    await expectFocus(page, object);
  };
  await ask('cm/web');
  await expectText(page.locator('.journey'), /^west\s+Stops at Member[^]*over quota[^]*east\s+Applied/);
  await ask('cm/stray');
  await expectText(page.locator('#explanation-body'), /web\s+Does not select it\s+.*app.*Web/);
  await ask('confgmap/web');
  await expectText(page.locator('#explanation-summary'), 'Did you mean "configmaps"?');
  await ask('web');
  await expectText(page.locator('#explanation-summary'), 'KIND/NAME');
  await press(page, 'Tab', 'Enter');
  await expectFocus(page, 'Its namespace');
  await page.getByText('Choose a policy').waitFor();
});
