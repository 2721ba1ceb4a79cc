import { describe, expect, test } from 'vitest';
import { until } from '../../../support/api.js';
import { about } from '../../../support/mailbox-history.js';
import { CLUSTERS } from '../../../support/scene.js';
import {
  edit,
  expectRolledOut,
  GROUP,
  hub,
  pass,
  rollout,
  stages,
  startStable,
  STRATEGIES,
  valuesOn,
} from './setting.js';

const setSoak = (soak: string) =>
  hub.api.patch(`${STRATEGIES}/careful`, { spec: { stages: stages({ soak }, { approval: true }) } });

describe('a late watch', () => {
  test('of the clusters or of the Approvals opens no gate', async () => {
    const { proxy } = await startStable();
    await setSoak('1h');
    await edit('a', '2');
    await pass('canary', '2');
    await expectRolledOut('Progressing', 'soaks');
    const spec = { policy: 'web', revision: (await rollout()).revision, stage: 'production' };
    const approval = { apiVersion: 'bindery.dev/v1alpha1', kind: 'Approval', metadata: { name: 'early' }, spec };
    await hub.api.create(`${GROUP}/approvals`, approval);
    const setAvailable = (status: string) => {
      const when = { lastTransitionTime: '2030-01-01T00:00:00Z' };
      const conditions = [{ type: 'ManagedClusterConditionAvailable', status, reason: 'Lease', message: '', ...when }];
      return hub.api.patch(`${CLUSTERS}/canary/status`, { status: { conditions } });
    };

    const ofClusters = proxy.pauseWatches(about('managedclusters'));
    await setAvailable('Unknown');
    await setSoak('1ms');
    await expectRolledOut('Frozen', 'ManagedCluster canary');
    ofClusters.remove();
    await expectRolledOut('Progressing', 'cannot reach canary');
    expect(await valuesOn('east')).toEqual(['1']);

    proxy.pauseWatches(about('approvals'));
    await hub.api.delete(`${GROUP}/approvals/early`);
    await setAvailable('True');
    await until(async () => (await rollout()).stage === 'production');
    expect(await rollout()).toMatchObject({ reason: 'AwaitingApproval' });
  });
});
