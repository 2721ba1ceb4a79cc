import { describe, expect, onTestFinished, test } from 'vitest';
import { binderyOn } from '../../../cli/command.js';
import { WEB } from '../../../support/mailbox-history.js';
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
  whileApplying,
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
    await expectText(page.locator('[role=rowheader] .badge'), /^RolledBack$/);
    await expectText(stage(0), 'Failed · 0 of 1 cluster');
    expect(await page.locator('main img').count()).toBe(0);

    await annotate({ [ROLLOUT]: 'none' });
    await page.locator('#rollout-section').waitFor({ state: 'hidden' });
  });

  test('a policy that shares an object with a staged one is not green, nor ready, where the rollout holds it back', async () => {
    const { controller } = await startStable();
    await hub.api.patch(`${STRATEGIES}/careful`, { spec: { stages: stages({}, { approval: true }) } });
    await scene.policy('plain', [scene.clause(WEB)]);
    const { page } = await visit(await consoleUrl(controller));
    const shows = (text: string, ...applied: string[]) =>
      whileApplying(applied, async () => expect(await cell(page, `plain on ${text}`).count()).toBe(1));
    const wait = (...flags: string[]) => binderyOn(scene, ['wait', 'plain', '--timeout=0', ...flags]).ended;
    await shows('east: Up to date', 'canary', 'east');

    for (const change of [() => edit('a', '2'), () => scene.configMap('b', WEB)]) {
      await change();
      await whileApplying(['canary', 'east'], async () => {
        expect((await rollout()).reason).toBe('AwaitingApproval');
        expect((await wait('--cluster=canary')).code).toBe(0);
      });
      await shows('canary: Up to date', 'canary', 'east');
      await scene.expectCondition('plain', { type: 'Ready', reason: 'Waiting' });
      await shows('east: Pending');
      expect(await wait()).toMatchObject({ code: 1, stderr: expect.stringContaining('the rollout of policy web') });
      await approve();
      await complete('canary', 'east');
      await shows('east: Up to date', 'east');
      expect((await wait()).code).toBe(0);
    }
  });
});
