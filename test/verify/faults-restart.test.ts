import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Snapshot } from '../../src/tools/sandbox/etcd.js';
import { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { eventually, until, type Json } from '../support/api.js';
import {
  editThrough,
  expectAlwaysHeld,
  expectWeb,
  recordManifests,
  stageWeb,
  WEB,
  writesOf,
} from '../support/mailbox-history.js';
import { NAMESPACES, useScene } from '../support/scene.js';
import { startCluster, useCluster, type TestCluster } from '../support/servers.js';
import { expectWatched, watchedFor, watchScopes } from '../support/watches.js';

// The WDS has an etcd of its own, so that it can go back while the ITS does not.
const wds = {} as TestCluster;
let sandbox: Sandbox | undefined;
let empty: Snapshot;
beforeAll(async () => {
  sandbox = await Sandbox.start();
  empty = await sandbox.etcd.snapshot();
  Object.assign(wds, await startCluster(sandbox, 'wds'));
});
afterAll(() => sandbox?.close());
const its = useCluster({ exclusive: true });
const scene = useScene(wds, its);

test('restarts of the WDS and the ITS remove and rewrite nothing', async () => {
  await stageWeb(scene, ['a', 'b']);
  const proxies = [await scene.proxy(wds), await scene.proxy(its)];
  await scene.start({ wds: proxies[0]!.kubeconfig, its: proxies[1]!.kubeconfig });
  await expectWeb(scene, ['a', 'b']);
  const watches = () => proxies.flatMap((proxy) => proxy.openWatches);
  await expectWatched(watchedFor('configmaps'), ...proxies);
  const before = watchScopes(...proxies);
  for (const proxy of proxies) proxy.requests.length = 0;

  for (const { server } of [wds, its]) {
    const since = Date.now();
    await server.stop();
    await server.start();
    await until(() => watches().some(({ time }) => time > since));
    await eventually(() => expect(watchScopes(...proxies)).toEqual(before));
  }
  await editThrough(scene, 'a');
  await expectWeb(scene, ['a', 'b']);
  const writes = () => proxies.flatMap(writesOf).filter((write) => !write.endsWith('/status'));
  await eventually(() =>
    expect(writes()).toEqual([expect.stringMatching(/^PUT .*bindings/), expect.stringMatching(/^PUT .*manifestworks/)]),
  );
});

test('a restored WDS is followed, and its mass removal is held until released as the condition says', async () => {
  await stageWeb(scene, ['a']);
  await scene.start();
  await expectWeb(scene, ['a']);
  const snapshot = await wds.sandbox.etcd.snapshot();
  const later = Array.from({ length: 55 }, (_, index) => `later-${index}`);
  await Promise.all(later.map((name) => scene.configMap(name, WEB)));
  await editThrough(scene, 'a');
  await expectWeb(scene, ['a', ...later]);
  const states = await recordManifests(scene);

  await wds.sandbox.restore(snapshot);
  const held = await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'True', reason: 'MassRemoval' });
  await eventually(async () =>
    expect((await scene.manifests('east')).find(({ metadata }) => metadata.name === 'a').data).toEqual({ value: '1' }),
  );
  await editThrough(scene, 'a');
  expectAlwaysHeld(await states(), ['a', ...later]);

  const { message } = held.status.conditions.find(({ type }: Json) => type === 'RemovalsHeld');
  const [, namespace, key, token] = /kubectl annotate namespace (\S+) --overwrite (\S+)=(\S+)/.exec(message)!;
  await scene.api.patch(`${NAMESPACES}/${namespace}`, { metadata: { annotations: { [key!]: token } } });
  await expectWeb(scene, ['a']);
  await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'False' });
});

test('an empty WDS, swapped in or met at start, leaves the works alone until it is told to adopt them', async () => {
  await stageWeb(scene, ['a', 'b']);
  const running = await scene.start({ adopt: true });
  await expectWeb(scene, ['a', 'b']);
  const before = await scene.works();

  await wds.sandbox.restore(empty);
  const saysSo = { ready: true, notes: [expect.stringContaining("The hub's identity differs")] };
  await eventually(() => expect(running.readiness()).toEqual(saysSo));
  await running.stop();
  const restarted = await scene.start();
  await eventually(() => expect(restarted.readiness()).toEqual(saysSo));
  await scene.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
  await scene.policy('web', [scene.clause(WEB)]);
  await scene.expectError('web', /identity differs/);
  expect(await scene.works()).toEqual(before);
  await restarted.stop();

  const states = await recordManifests(scene);
  await scene.configMap('a', WEB);
  await scene.start({ adopt: true });
  await expectWeb(scene, ['a']);
  const { metadata } = await scene.api.get(`${NAMESPACES}/kube-system`);
  expect((await scene.works()).map((work) => work.metadata.annotations['bindery.dev/hub'])).toEqual([metadata.uid]);
  expectAlwaysHeld(await states(), ['a']);
});
