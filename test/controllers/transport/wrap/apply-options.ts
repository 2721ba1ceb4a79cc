import { describe, expect, test } from 'vitest';
import { eventually, type Json } from '../../../support/api.js';
import { BINDINGS, POLICIES } from '../../../support/scene.js';
import { deliver, scene } from './setting.js';

const OPTIONS = {
  'bindery.dev/drift': 'strict',
  'bindery.dev/ignore-fields': 'spec.replicas',
  'bindery.dev/recreate': 'true',
};

const annotate = (path: string, annotations: Json) => scene.api.patch(path, { metadata: { annotations } });
const expectOptions = (expected: Json) =>
  eventually(async () => {
    const options = (await scene.works()).map(({ metadata }) =>
      Object.fromEntries(Object.entries(metadata.annotations).filter(([key]) => key in OPTIONS)),
    );
    expect(options).toEqual([expected]);
  });

describe('the options that tell a direct member how to apply', () => {
  test("go from a policy to its works, and follow the policy's edits", async () => {
    await deliver(['a']);
    await expectOptions({});
    await annotate(`${POLICIES}/web`, OPTIONS);
    await expectOptions(OPTIONS);

    await annotate(`${POLICIES}/web`, { 'bindery.dev/drift': 'stict', 'bindery.dev/ignore-fields': null });
    await expectOptions({ 'bindery.dev/drift': 'stict', 'bindery.dev/recreate': 'true' });
    await scene.expectError('web', /bindery.dev\/drift is "stict": write "strict" or "default"/);
    await annotate(`${POLICIES}/web`, { 'bindery.dev/ignore-fields': 'spec.replicas, spec[' });
    await scene.expectError('web', /bindery.dev\/ignore-fields is .*"spec\[" is not a path/);
  });

  test('go from a hand-written Binding to its works', async () => {
    await scene.configMap('a');
    const object = { group: '', version: 'v1', resource: 'configmaps', namespace: scene.namespace, name: 'a' };
    const workload = { namespaceScope: [{ ...object, resourceVersion: '' }] };
    await scene.binding('manual', { workload, destinations: [{ clusterId: 'east' }] }, { annotations: OPTIONS });
    await scene.start();
    await expectOptions(OPTIONS);

    await annotate(`${BINDINGS}/manual`, { 'bindery.dev/recreate': 'false', 'bindery.dev/drfit': 'strict' });
    await expectOptions({ ...OPTIONS, 'bindery.dev/recreate': 'false' });
    await eventually(async () => {
      const { status } = await scene.api.get(`${BINDINGS}/manual`);
      expect(status.errors).toEqual([expect.stringContaining('Did you mean bindery.dev/drift?')]);
    });
  });
});
