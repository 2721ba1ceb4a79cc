import { expect, onTestFinished, test, vi } from 'vitest';
import { NAMESPACES } from '../../src/api/well-known.js';
import { Reader } from '../../src/cache/reader.js';
import { KubeClient } from '../../src/kube/client.js';
import { until } from '../support/api.js';
import { readOf } from '../support/mailbox-history.js';
import { POLICIES, useScene } from '../support/scene.js';
import { useCluster } from '../support/servers.js';

const scene = useScene(useCluster());

test('a long list of policies waits for the other reads, and serves whoever asks meanwhile', async () => {
  const proxy = await scene.proxy();
  const client = await KubeClient.connect({ path: proxy.kubeconfig });
  onTestFinished(() => client.close());
  const reader = new Reader(client);
  const lists = () => proxy.requests.filter(({ path }) => path === POLICIES).length;
  const held = proxy.hold(readOf('namespaces', 'default'));
  const slow = reader.get(NAMESPACES, { name: 'default' });
  await until(() => held.hits.length > 0);

  // The wait has a limit in time, which a slow machine must not reach.
  const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  onTestFinished(() => clock.mockRestore());
  const first = reader.policies(100_000);
  await scene.policy('late', [scene.clause()]);
  const second = reader.policies(100_000);
  expect(lists()).toBe(0);
  held.remove();
  const [, ...answers] = await Promise.all([slow, first, second]);
  expect(answers.map((found) => found.map(({ name }) => name))).toEqual([['late'], ['late']]);
  expect(lists()).toBe(1);
});
