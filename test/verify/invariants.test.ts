import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, until, type Json } from '../support/api.js';
import {
  about,
  editThrough,
  expectAlwaysHeld,
  expectWeb,
  namesIn,
  readOf,
  recordManifests,
  stageWeb,
  WEB,
  writesOf,
  writeTo,
} from '../support/mailbox-history.js';
import type { FaultProxy, Match } from '../support/proxy.js';
import { BINDINGS, CLUSTERS, entriesOf, NAMESPACES, POLICIES, useScene, WORKS } from '../support/scene.js';
import { useCluster } from '../support/servers.js';
import { expectWatched, WATCHED_FROM_START, watchedFor, watchScopes } from '../support/watches.js';

const scene = useScene(useCluster());
const OPEN = { open: 'yes' };

async function startProxied() {
  const proxy = await scene.proxy();
  return { proxy, controller: await scene.start({ wds: proxy.kubeconfig }) };
}

async function record(collection: string) {
  const history = await scene.api.watch(collection);
  onTestFinished(() => history.stop());
  return () => history.events.map(({ object }) => object);
}

/** Waits for several more such requests: a controller that asks again has acted on the earlier answers. */
function askedAgain(proxy: FaultProxy, match: Match) {
  const from = proxy.requests.length;
  return until(() => proxy.requests.slice(from).filter(match).length >= 5);
}

const gates = () => [
  scene.clause(WEB, { objectNames: ['a'] }),
  scene.clause({ ...WEB, ...OPEN }, { namespaceSelectors: [{ matchLabels: OPEN }] }),
];
const relabel = (path: string, open: boolean) =>
  scene.api.patch(path, { metadata: { labels: { open: open ? 'yes' : 'no' } } });

/** Each thing that the delivery of `b` rests on, and how to withdraw and restore it. */
const GROUNDS = {
  configmaps: { name: () => 'b', set: (open: boolean) => relabel(scene.path('configmaps', 'b'), open) },
  namespaces: {
    name: () => scene.namespace,
    set: (open: boolean) => relabel(`${NAMESPACES}/${scene.namespace}`, open),
  },
  managedclusters: { name: () => 'east', set: (open: boolean) => relabel(`${CLUSTERS}/east`, open) },
  bindingpolicies: {
    name: () => 'web',
    set: (open: boolean) => scene.api.patch(`${POLICIES}/web`, { spec: { downsync: gates().slice(0, open ? 2 : 1) } }),
  },
};
const RESOURCES = Object.keys(GROUNDS) as (keyof typeof GROUNDS)[];

async function stageGated() {
  await scene.cluster('east', OPEN);
  await GROUNDS.namespaces.set(true);
  await scene.configMap('a', WEB);
  await scene.configMap('b', { ...WEB, ...OPEN });
  await scene.policy('web', gates(), { clusterSelectors: [{ matchLabels: OPEN }] });
}

const bindsB = (binding: Json) =>
  entriesOf(binding).some(({ name }) => name === 'b') && binding.spec.destinations?.length === 1;

test.each(['managedclusters', 'namespaces', 'configmaps'])(
  'not knowing is not absence: with %s unlisted, nothing is even marked for removal',
  async (resource) => {
    await stageGated();
    const first = await scene.start();
    await expectWeb(scene, ['a', 'b']);
    await first.stop();
    const proxy = await scene.proxy();
    const fault = proxy.answer(({ path }) => path.endsWith(`/${resource}`), 403);
    await scene.start({ wds: proxy.kubeconfig });
    await scene.expectError('web', new RegExp(resource));
    fault.remove();
    await scene.expectSynced('web');
    expect(writesOf(proxy).filter((write) => !/\/(status|events)\b/.test(write))).toEqual([]);
  },
);

test.each(RESOURCES)('a removal is confirmed: none is made while a read of %s fails or disagrees', async (resource) => {
  const { name, set } = GROUNDS[resource];
  await stageGated();
  const { proxy } = await startProxied();
  await expectWeb(scene, ['a', 'b']);
  const [states, bindings] = [await recordManifests(scene), await record(BINDINGS)];
  const read = readOf(resource, name());

  const failure = proxy.answer(read, 500);
  await set(false);
  await askedAgain(proxy, read);
  await scene.expectError('web', /until it can be confirmed/);
  // A status write that conflicted would bring the cache up to date.
  const pauses = [proxy.pauseWatches(about(resource)), proxy.hold(writeTo('bindingpolicies'))];
  await set(true);
  failure.remove();
  await askedAgain(proxy, read);

  for (const pause of pauses) pause.remove();
  await editThrough(scene, 'a');
  await expectWeb(scene, ['a', 'b']);
  expectAlwaysHeld(await states(), ['a', 'b']);
  expect(bindings().filter((binding) => !bindsB(binding))).toEqual([]);
});

describe('every write is conditional', () => {
  test('each update carries a resourceVersion, and each delete a UID too', async () => {
    await stageWeb(scene, ['a', 'b']);
    const { proxy } = await startProxied();
    await expectWeb(scene, ['a', 'b']);
    await editThrough(scene, 'a');
    await scene.api.delete(scene.path('configmaps', 'b'));
    await expectWeb(scene, ['a']);
    await scene.api.delete(`${POLICIES}/web`);
    await until(async () => (await scene.api.list(POLICIES)).length === 0);

    const changes = proxy.requests.filter(({ isWrite, method }) => isWrite && method !== 'POST');
    expect(changes.map(({ method, path }) => `${method} ${/\/(\w+)\/web/.exec(path)?.[1]}`)).toEqual(
      expect.arrayContaining(['PUT manifestworks', 'DELETE manifestworks', 'PUT bindings', 'DELETE bindings']),
    );
    const resourceVersion = expect.stringMatching(/^\d+$/);
    for (const { method, body } of changes) {
      const condition =
        method === 'DELETE'
          ? { preconditions: { resourceVersion, uid: expect.any(String) } }
          : { metadata: { resourceVersion } };
      expect(JSON.parse(body)).toMatchObject(condition);
    }
  });

  test.each(['namespaces', 'managedclusters'] as const)(
    "a frozen owner's removal conflicts once a relabel of %s has made the object wanted again",
    async (resource) => {
      await stageGated();
      const { proxy, controller } = await startProxied();
      await expectWeb(scene, ['a', 'b']);
      const [states, bindings] = [await recordManifests(scene), await record(BINDINGS)];
      const removals = [
        proxy.hold((request) => writeTo('manifestworks')(request) && !request.body.includes('"name":"b"')),
        proxy.hold(
          (request) => request.method === 'PUT' && about('bindings')(request) && !bindsB(JSON.parse(request.body)),
        ),
      ];
      await GROUNDS[resource].set(false);
      await until(() => removals.every(({ hits }) => hits.length > 0));
      await controller.stop();

      await GROUNDS[resource].set(true);
      await scene.start();
      await expectWeb(scene, ['a', 'b']);
      await eventually(async () =>
        expect((await scene.api.get(`${BINDINGS}/web`)).metadata.annotations['bindery.dev/removing']).toBeUndefined(),
      );
      for (const removal of removals) removal.remove();
      await until(() => removals.every(({ hits }) => hits[0]?.status));
      expect(removals.map(({ hits }) => hits[0]?.status)).toEqual([409, 409]);
      expectAlwaysHeld(await states(), ['a', 'b']);
      expect(bindings().filter((binding) => !bindsB(binding))).toEqual([]);
    },
  );

  test('a work and a Binding that are created late are removed again', async () => {
    await stageWeb(scene, ['a']);
    const proxy = await scene.proxy();
    const late = proxy.hold(({ method, path }) => method === 'POST' && /(bindings|manifestworks)$/.test(path));
    const frozen = await scene.start({ wds: proxy.kubeconfig });
    await until(() => late.hits.length === 2);
    await frozen.stop();
    await scene.start();
    await expectWeb(scene, ['a']);
    await scene.api.delete(`${POLICIES}/web`);
    await until(async () => (await scene.api.list(POLICIES)).length === 0);
    late.remove();
    await eventually(() => expect(late.hits.map(({ status }) => status)).toEqual([201, 201]));
    await eventually(async () => expect([...(await scene.api.list(BINDINGS)), ...(await scene.works())]).toEqual([]));
  });
});

describe('nothing goes back in time', () => {
  const expectRising = (numbers: number[]) => expect(numbers).toEqual(numbers.toSorted((a, b) => a - b));
  const generationOf = ({ metadata }: Json) => Number(metadata.annotations['bindery.dev/source'].split('/')[1]);

  test.each<[string, keyof typeof GROUNDS, string[]]>([
    ['objects', 'configmaps', []],
    ['namespaces', 'namespaces', []],
    ['policies', 'bindingpolicies', []],
    ['objects, works and Bindings', 'configmaps', ['manifestworks', 'bindings']],
  ])('a second controller that hears late of %s undoes nothing, and both go quiet', async (_what, ground, records) => {
    await stageGated();
    await scene.start();
    const behind = await startProxied();
    await expectWeb(scene, ['a', 'b']);
    const [states, works, bindings] = [await recordManifests(scene), await record(WORKS), await record(BINDINGS)];
    const setValue = (value: number) => scene.api.patch(scene.path('configmaps', 'a'), { data: { value: `${value}` } });
    const valueIn = (manifests: Json[]) => Number(manifests.find(({ metadata }) => metadata.name === 'a').data.value);

    // Whatever it writes of version 2 lands only after version 3.
    const pauses = records.map((resource) => behind.proxy.pauseWatches(about(resource)));
    const slow = behind.proxy.hold(writeTo('manifestworks'));
    await scene.api.patch(scene.path('configmaps', 'b'), { data: { value: '2' } });
    await setValue(2);
    if (records.length > 0) await until(() => slow.hits.length > 0);
    await until(async () => valueIn(await scene.manifests('east')) === 2);
    pauses.push(behind.proxy.pauseWatches(about(ground)));
    await setValue(3);
    await GROUNDS[ground].set(false);
    await scene.expectMailbox('east', ['a']);
    slow.remove();
    await askedAgain(behind.proxy, readOf('namespaces', 'kube-system'));
    for (const pause of pauses) pause.remove();
    await setValue(4);
    await until(async () => valueIn(await scene.manifests('east')) === 4);
    await expectWeb(scene, ['a']);

    const history = await states();
    expectRising(history.map(valueIn));
    expectRising(history.map((manifests) => Number(!namesIn(manifests).includes('b'))));
    expectRising(bindings().map((binding) => Number(!bindsB(binding))));
    expectRising(
      bindings().map((binding) => Number(entriesOf(binding).find(({ name }) => name === 'a').resourceVersion)),
    );
    for (const versions of [works(), bindings()]) expectRising(versions.map(generationOf));

    await editThrough(scene, 'a');
    const quiet = await recordManifests(scene);
    for (let edit = 0; edit < 3; edit += 1) await editThrough(scene, 'a');
    expect(await quiet()).toHaveLength(4);
  });

  test("a controller that first hears of a policy through another's writes does not trust its own caches", async () => {
    await scene.cluster('east');
    await scene.cluster('west');
    await scene.configMap('a', WEB);
    const { proxy, controller } = await startProxied();
    await expectWatched(WATCHED_FROM_START, proxy);
    const works = await record(WORKS);
    proxy.pauseWatches(about('managedclusters'));
    const pauses = ['manifestworks', 'bindings', 'bindingpolicies'].map((resource) =>
      proxy.pauseWatches(about(resource)),
    );
    await scene.api.delete(`${CLUSTERS}/west`);
    await scene.start();
    await scene.policy('web', [scene.clause(WEB)]);
    await expectWeb(scene, ['a']);
    pauses[0]!.remove();
    await until(() => proxy.requests.some(readOf('bindingpolicies', 'web')));
    for (const pause of pauses) pause.remove();
    await askedAgain(proxy, readOf('managedclusters', 'west'));
    await controller.stop();
    await editThrough(scene, 'a');
    expect(works().filter(({ metadata }) => metadata.namespace === 'west')).toEqual([]);
  });
});

test('rest is silent: a restart and a relist write nothing', async () => {
  await stageWeb(scene, ['a', 'b']);
  const first = await scene.start();
  await expectWeb(scene, ['a', 'b']);
  await scene.expectCondition('web', { type: 'Ready', reason: 'NotApplied' });
  await until(async () => (await scene.api.get(`${BINDINGS}/web`)).status);
  await first.stop();
  const { proxy } = await startProxied();
  await expectWatched(watchedFor('configmaps'), proxy);
  const before = watchScopes(proxy);
  proxy.expireWatches();
  await eventually(() => expect(watchScopes(proxy)).toEqual(before));
  await scene.policy('sentinel', [scene.clause({ app: 'none' })]);
  await scene.expectSynced('sentinel');
  expect(writesOf(proxy).filter((write) => !write.includes('sentinel'))).toEqual([`POST ${BINDINGS}`]);
});
