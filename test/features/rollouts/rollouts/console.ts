import { describe, expect, onTestFinished, test } from 'vitest';
import { POLICIES } from '../../../support/scene.js';
import { cell, consoleUrl, expectText, useBrowser } from '../../../cluster/console/page.js';
import {
  annotate,
  approve,
  complete,
  edit,
  hub,
  pass,
  rollout,
  ROLLOUT,
  scene,
  stages,
  startStable,
  STRATEGIES,
} from './setting.js';

describe('in the console', () => {
  const visit = useBrowser();

  test('a rollout is shown as it goes, no cluster is green before its turn, and names stay text', async () => {
    const { controller } = await startStable({ onFailure: 'Rollback' });
    const setStrategy = (spec: object) => hub.api.patch(`${STRATEGIES}/careful`, { spec });
    await setStrategy({ stages: stages({}, { approval: true }) });
    const first = (await rollout()).revision;
    const { page } = await visit(`${await consoleUrl(controller)}/#policy=web`);
    const [summary, stage] = [page.locator('#rollout'), (at: number) => page.locator('#rollout-stages > li').nth(at)];
    await expectText(summary, new RegExp(`${first}\\s+Complete`));
    await cell(page, 'web on east: Up to date').waitFor();

    await edit('a', '2');
    await expectText(stage(0), /canary\s+Under way · 0 of 1 cluster\s+canary\s+web-2-/);
    await expectText(stage(1), new RegExp(`Not started[^]*east\\s+${first}\\s+It waits for stage canary to pass`));
    await cell(page, 'web on east: Pending').waitFor();
    await pass('canary', '2');
    await expectText(stage(0), 'Passed · 1 of 1 cluster');
    await expectText(stage(1), 'Waits for approval');
    await cell(page, 'web on canary: Up to date').waitFor();
    await approve();
    await complete('east');
    await expectText(summary, /web-2-\w+\s+Complete/);
    await cell(page, 'web on east: Up to date').waitFor();

    const name = '<img src=x onerror=alert(1)>';
    const roles = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
    await hub.api.create(roles, { metadata: { name, labels: { marked: scene.namespace } } });
    onTestFinished(() => hub.api.delete(`${roles}/${encodeURIComponent(name)}`));
    const marked = { resources: ['clusterroles'], objectSelectors: [{ matchLabels: { marked: scene.namespace } }] };
    await hub.api.patch(`${POLICIES}/web`, { spec: { downsync: [marked] } });
    await expectText(stage(0), name);
    await setStrategy({ progressDeadline: '1s' });
    await expectText(summary, /Rolled back/);
    await expectText(summary, name);
    await expectText(stage(0), 'Failed · 0 of 1 cluster');
    expect(await page.locator('main img').count()).toBe(0);

    await annotate({ [ROLLOUT]: 'none' });
    await page.locator('#rollout-section').waitFor({ state: 'hidden' });
  });
});
