import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { addMember, expectGoneFrom, expectOn } from '../../support/members.js';
import { workPath, type Scene } from '../../support/scene.js';
import type { TestCluster } from '../../support/servers.js';
import { reportApplied } from '../../support/works.js';
import { DEPLOYMENTS, type Stage } from './stage.js';

const KEEP = { 'helm.sh/resource-policy': 'keep' };

function claim(name: string, annotations: Json = {}) {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name, annotations }, spec };
}

const secret = (annotations: Json = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'key', annotations },
});
const filesOf = (...objects: Json[]) =>
  Object.fromEntries(
    objects.map((object) => [`templates/${object.metadata.name}.yaml`, JSON.stringify(object, null, 1)]),
  );

export function keepingTests(scene: Scene, stage: Stage, east: TestCluster) {
  const upgrade = (files: Record<string, string>) =>
    scene.api.patch(`${DEPLOYMENTS}/${stage.name}`, { helm: stage.helm(files) });

  describe('keep marks in a chart', () => {
    test('a direct member keeps a marked claim that an upgrade drops', async () => {
      await addMember(scene, 'east', east);
      await stage.chart(filesOf(claim('disk', KEEP), secret()));
      await stage.register([], { policy: 'Always' });
      await stage.start();
      await expectOn(east, stage.path('persistentvolumeclaims', 'disk'));
      await stage.expectCondition('Installed', { status: 'True' });
      await upgrade({});
      await expectGoneFrom(east, stage.path('secrets', 'key'));
      await until(async () => (await stage.works()).length === 1);
      const { metadata } = await east.api.get(stage.path('persistentvolumeclaims', 'disk'));
      expect(metadata.deletionTimestamp).toBeUndefined();
    });

    test("a pull member's old work lets go of what only the new version marks, before it is deleted", async () => {
      await scene.cluster('east');
      await stage.chart(filesOf(secret()));
      await stage.register([], { policy: 'Always' });
      await stage.start();
      const old = await until(async () => (await stage.works())[0]);
      await reportApplied(scene, old);
      await upgrade(filesOf(secret(KEEP)));
      const next = await until(async () => (await stage.works()).find((work) => workPath(work) !== workPath(old)));
      const rule = expect.objectContaining({ resource: 'secrets', name: 'key' });
      expect(next.spec.deleteOption.selectivelyOrphans.orphaningRules).toContainEqual(rule);
      await reportApplied(scene, next);

      const ruled = await eventually(async () => {
        const work = await scene.api.get(workPath(old));
        expect(work.spec.deleteOption.selectivelyOrphans.orphaningRules).toContainEqual(rule);
        return work;
      });
      expect(ruled.spec.manifestConfigs).toContainEqual({
        resourceIdentifier: rule,
        updateStrategy: { type: 'CreateOnly' },
      });
      await reportApplied(scene, ruled);
      await expectGoneFrom(scene.its, workPath(old));
    });
  });
}
