import { describe, expect, test } from 'vitest';
import type { Json } from '../../../support/api.js';
import {
  cluster,
  configMap,
  deployment,
  everything,
  expectComesTrue,
  kubectlApply,
  object,
  planned,
  policy,
  run,
  scene,
  yamlOf,
} from './setting.js';

const following = (types: string) => ({
  ...policy('web', [everything('deployments')]),
  metadata: { name: 'web', annotations: { 'bindery.dev/dependencies': types } },
});
const web = (...volumes: Json[]) => ({
  ...deployment('web', 'web:1', {}, { volumes }),
  metadata: { name: 'web', annotations: { 'bindery.dev/restart-on-change': 'true' } },
});
const mount = (name: string) => ({ name, configMap: { name } });

describe('dependencies', () => {
  test('arrive, change and leave with the references to them, and data stays', async () => {
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const claim = object('v1', 'PersistentVolumeClaim', { name: 'disk' }, { spec });
    const disk = { name: 'disk', persistentVolumeClaim: { claimName: 'disk' } };
    await kubectlApply([cluster('east', {}), claim, configMap('a', {}), configMap('b', {}), web(mount('a'), disk)]);
    await scene.start();
    const user = `deployments.apps ${scene.namespace}/web`;
    await expectComesTrue(
      [following('configmaps,persistentvolumeclaims')],
      ['east add a', 'east add disk', 'east add web'],
    );

    expect((await planned([configMap('b', {}, { value: '2' })])).changes).toEqual([]);
    const edit = await planned([configMap('a', {}, { value: '2' })]);
    expect(edit.changes).toMatchObject([{ action: 'update', name: 'a', dependencyOf: [user] }]);
    expect(edit.warnings).toEqual([expect.stringMatching(/web has .* would change, so it would restart on east/)]);

    const { stdout, stderr } = await run(['-f', '-'], yamlOf([web(mount('b'), mount('absent'))]));
    expect(stdout).toContain(`- configmaps ${scene.namespace}/a (no longer needed by ${user})`);
    expect(stdout).toContain(`+ configmaps ${scene.namespace}/b (needed by ${user})`);
    expect(stdout).toContain(`/disk (no longer needed by ${user}; stays on the cluster)`);
    expect(stderr).toContain(`/absent is not on the hub, and ${user} refers to it`);
  });
});
