import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { BINDINGS, CLUSTERS, manifestsOf, POLICIES, useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import {
  BINDING_LABEL,
  copiesOf,
  expectNeverAbsent,
  expectValue,
  namesIn,
  recordWorks,
  reportApplied,
  workWrites,
} from '../../support/works.js';

const scene = useScene(useCluster());

const edit = (name: string, labels: Json, data?: Json) =>
  scene.api.patch(scene.path('configmaps', name), { metadata: { labels }, data });
const editPolicy = (name: string, spec: Json) => scene.api.patch(`${POLICIES}/${name}`, { spec });
const inRegion = (region: string) => ({ clusterSelectors: [{ matchLabels: { region } }] });
const workOf = async (policy: string) =>
  (await scene.works('east')).find(({ metadata }) => metadata.labels[BINDING_LABEL] === policy);

/** Waits until each policy's works hold exactly these names. */
function expectCarried(wanted: Record<string, string[]>) {
  return eventually(async () => {
    const carried: Record<string, string[]> = {};
    for (const work of await scene.works('east')) {
      const policy = work.metadata.labels[BINDING_LABEL];
      carried[policy] = [...(carried[policy] ?? []), ...namesIn(work)].sort();
    }
    expect(carried).toEqual(wanted);
  });
}

/** Policy `red` carries `a`, and `blue` carries `b`. */
async function twoPolicies(options = {}, blue: Json = {}) {
  await Promise.all([
    scene.cluster('east', { region: 'old' }),
    scene.configMap('a', { team: 'red' }),
    scene.configMap('b', { team: 'blue' }),
    scene.policy('red', [scene.clause({ team: 'red' })], inRegion('old')),
    scene.policy('blue', [scene.clause({ team: 'blue' })], blue),
  ]);
  await scene.start(options);
  await Promise.all([scene.expectSynced('red'), scene.expectSynced('blue')]);
}

describe('an object that moves between policies', () => {
  const both = () => ({ downsync: [scene.clause()] });

  test.each<[string, () => Promise<unknown>, Record<string, string[]>]>([
    ['its label changes', () => edit('a', { team: 'blue' }), { blue: ['a', 'b'] }],
    [
      'another moves the other way',
      () => Promise.all([edit('a', { team: 'blue' }), edit('b', { team: 'red' })]),
      { red: ['b'], blue: ['a'] },
    ],
    [
      'the policies are edited',
      () => editPolicy('blue', both()).then(() => editPolicy('red', { downsync: [scene.clause({ team: 'none' })] })),
      { blue: ['a', 'b'] },
    ],
    [
      'its policy is deleted',
      () => editPolicy('blue', both()).then(() => scene.api.delete(`${POLICIES}/red`)),
      { blue: ['a', 'b'] },
    ],
  ])('is in some work at every moment when %s, even if the new work is slow', async (_how, move, carried) => {
    const proxy = await scene.proxy();
    await twoPolicies({ wds: proxy.kubeconfig });
    const history = await recordWorks(scene);
    const slow = proxy.answer(({ body }) => body.includes(`"${BINDING_LABEL}":"blue"`), 500);
    await move();
    await until(() => slow.hits.length >= 4);
    slow.remove();
    await expectCarried(carried);
    expectNeverAbsent(await history(), 'east', ['a', 'b']);
  });

  test('is in some work at every moment when its cluster is relabelled', async () => {
    const proxy = await scene.proxy();
    await twoPolicies({ wds: proxy.kubeconfig }, { ...inRegion('new'), ...both() });
    const history = await recordWorks(scene);
    const slow = proxy.answer(({ method, path }) => method === 'POST' && path.endsWith('/manifestworks'), 500);
    await scene.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { region: 'new' } } });
    await until(() => slow.hits.length >= 4);
    slow.remove();
    await expectCarried({ blue: ['a', 'b'] });
    expectNeverAbsent(await history(), 'east', ['a']);
  });

  test('is kept for a policy that the watch has not shown yet', async () => {
    const proxy = await scene.proxy();
    await twoPolicies({ wds: proxy.kubeconfig });
    const history = await recordWorks(scene);
    const pause = proxy.pauseWatches(({ path }) => path === POLICIES);
    await scene.policy('green', [scene.clause({ team: 'green' })]);
    await edit('a', { team: 'green' });
    await until(() => proxy.requests.filter(({ path }) => path === `${POLICIES}/green`).length >= 4);
    pause.remove();
    await expectCarried({ green: ['a'], blue: ['b'] });
    expectNeverAbsent(await history(), 'east', ['a']);
  });

  test('stays in a work that an agent has taken up, and up to date, until the new work is applied', async () => {
    await twoPolicies();
    await Promise.all([reportApplied(scene, await workOf('red')), reportApplied(scene, await workOf('blue'))]);
    await edit('a', { team: 'blue' }, { value: '2' });
    await expectValue(scene, 'east', 'a', '2');
    await reportApplied(scene, await workOf('blue'), 'False');
    await edit('a', {}, { value: '3' });
    await expectValue(scene, 'east', 'a', '3');
    await expectCarried({ red: ['a'], blue: ['a', 'b'] });

    await reportApplied(scene, await workOf('blue'));
    await expectCarried({ blue: ['a', 'b'] });
  });

  test('holds its deleted policy back until the new work is applied', async () => {
    await twoPolicies();
    await reportApplied(scene, await workOf('red'));
    await editPolicy('blue', both());
    await scene.api.delete(`${POLICIES}/red`);
    await edit('a', {}, { value: '2' });
    await expectValue(scene, 'east', 'a', '2');
    await expectCarried({ red: ['a'], blue: ['a', 'b'] });
    await scene.expectCondition('red', {
      type: 'Synced',
      reason: 'Deleting',
      message: expect.stringContaining('east'),
    });

    await reportApplied(scene, await workOf('blue'));
    await until(async () => (await scene.api.find(`${POLICIES}/red`)) === undefined);
    await expectCarried({ blue: ['a', 'b'] });
  });
});

describe('a body goes only where that version is selected', () => {
  test('an edit that changes data and deselects in one step never reaches the old destination', async () => {
    await scene.cluster('west', { region: 'west' });
    await twoPolicies({}, inRegion('west'));
    const history = await recordWorks(scene);
    await edit('a', { team: 'blue' }, { value: 'private' });
    await expectValue(scene, 'west', 'a', 'private');
    await scene.expectMailbox('east', []);
    const values = (await history()).flatMap((moment) => copiesOf(moment, 'east', 'a')).map(({ data }) => data.value);
    expect(new Set(values)).toEqual(new Set(['1']));
  });

  test('nor does it when it happens while the body of the version before is being read', async () => {
    await Promise.all([scene.cluster('east'), scene.configMap('a', { team: 'red' })]);
    const proxy = await scene.proxy();
    const history = await recordWorks(scene);
    const read = proxy.hold(({ path }) => path === scene.path('configmaps', 'a'));
    const pause = proxy.pauseWatches(({ path }) => path.endsWith('/configmaps'));
    await scene.policy('red', [scene.clause({ team: 'red' })]);
    await scene.start({ wds: proxy.kubeconfig });
    await until(() => read.hits.length > 0);
    await edit('a', { team: 'none' }, { value: 'private' });
    read.remove();
    await until(() => proxy.requests.filter(({ path }) => path === read.hits[0]?.path).length >= 4);
    pause.remove();
    await scene.configMap('later', { team: 'red' });
    await scene.expectMailbox('east', ['later']);
    expect(JSON.stringify(await history())).not.toContain('private');
  });

  test('a policy edit that swaps objects and clusters at once mixes none of them', async () => {
    await scene.cluster('west', { region: 'west' });
    await twoPolicies({}, inRegion('nowhere'));
    const history = await recordWorks(scene);
    await editPolicy('red', { ...inRegion('west'), downsync: [scene.clause({ team: 'blue' })] });
    await scene.expectMailbox('west', ['b']);
    await scene.expectMailbox('east', []);
    const seen = (await history()).flat().map((work) => `${work.metadata.namespace} ${namesIn(work).join()}`);
    expect(new Set(seen)).toEqual(new Set(['east a', 'west b']));
  });

  test.each<[string, string, () => Promise<unknown>]>([
    ['policy', POLICIES, () => editPolicy('keys', inRegion('nowhere'))],
    ['cluster', CLUSTERS, () => scene.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { region: 'new' } } })],
  ])('a changed Secret does not follow a %s cache that is behind, or show in logs', async (_of, watched, deselect) => {
    const [first, second] = ['first-password', 'second-password'].map((text) => Buffer.from(text).toString('base64'));
    const secret = scene.path('secrets', 'key');
    await scene.cluster('east', { region: 'old' });
    await scene.api.create(scene.path('secrets'), { metadata: { name: 'key' }, data: { value: 'AA==' } });
    await scene.policy('keys', [scene.clause({}, { resources: ['secrets'] })], inRegion('old'));
    const proxy = await scene.proxy();
    await scene.start({ wds: proxy.kubeconfig });
    await scene.expectSynced('keys');
    const refusal = proxy.answer(({ body }) => body.includes(first!), 422, { message: `bad value ${first}` });
    await scene.api.patch(secret, { data: { value: first } });
    const statuses = [await scene.expectError('keys', /Cannot deliver to cluster east/)];
    statuses.push(await scene.api.get(`${BINDINGS}/keys`));
    await until(() => refusal.hits.length >= 6);
    // Five pauses that double from 25 ms, even at their shortest.
    expect(refusal.hits[5]!.time - refusal.hits[0]!.time).toBeGreaterThan(350);
    refusal.remove();
    await expectValue(scene, 'east', 'key', first!);
    await scene.expectSynced('keys');

    const history = await recordWorks(scene);
    const pause = proxy.pauseWatches(({ path }) => path === watched);
    await deselect();
    proxy.requests.length = 0;
    await scene.api.patch(secret, { data: { value: second } });
    const reads = () => proxy.requests.filter(({ path }) => path === secret).length;
    await until(() => reads() >= 4 || workWrites(proxy).length > 0);
    pause.remove();
    await scene.expectMailbox('east', []);
    expect(JSON.stringify(await history())).not.toContain(second);
    expect(JSON.stringify([scene.logs, statuses])).not.toMatch(new RegExp(`${first}|${second}|password`));
  });
});

// For a longer run, set CHURN_SEEDS=1,2,3 and CHURN_STEPS=2000, and pass --testTimeout=0.
const SEEDS = (process.env.CHURN_SEEDS ?? '1').split(',').map(Number);
const STEPS = Number(process.env.CHURN_STEPS ?? 60);

test.each(SEEDS)('random churn ends as selected, and never drops what stays wanted (seed %i)', async (seed) => {
  const draws = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: STEPS * 4 + 100 });
  const pick = <T>(choices: readonly T[]) => choices[draws.pop()! % choices.length]!;
  const options = { maxSizeWrapped: 3000, maxNumWrapped: pick([1, 3, 10]) };
  const [teams, regions] = [
    ['red', 'blue', 'green'],
    ['north', 'south'],
  ];
  // Each team has a policy for each region, so `kept-` objects are always wanted on east and west.
  const objects = new Map<string, { team: string; value: string }>();
  const clusters = new Map<string, string>();
  const policies = new Map<string, { team: string; region: string }>();
  const kept = ['kept-0', 'kept-1', 'kept-2', 'kept-3'];
  const loose = ['loose-0', 'loose-1', 'loose-2', 'loose-3'];
  let serial = 0;

  const putObject = async (name: string, team: string) => {
    const value = `${team} ${++serial} ${'x'.repeat(pick([0, 0, 700, 1400, 2500]))}`;
    await (objects.has(name) ? edit(name, { team }, { value }) : scene.configMap(name, { team }, { value }));
    objects.set(name, { team, value });
  };
  const putCluster = async (name: string, region: string) => {
    const metadata = { labels: { region } };
    await (clusters.has(name) ? scene.api.patch(`${CLUSTERS}/${name}`, { metadata }) : scene.cluster(name, { region }));
    clusters.set(name, region);
  };
  const putPolicy = async (name: string, team: string, region: string) => {
    const downsync = [scene.clause({ team })];
    const spec = { ...inRegion(region), downsync };
    await (policies.has(name) ? editPolicy(name, spec) : scene.policy(name, downsync, spec));
    policies.set(name, { team, region });
  };
  const extras = () => [...policies.keys()].filter((name) => name.startsWith('extra'));
  const playAgent = async () => {
    // A work may go between the list and the write.
    await Promise.allSettled((await scene.works()).map((work) => reportApplied(scene, work)));
  };
  const expectAsSelected = () =>
    eventually(async () => {
      await playAgent();
      const wanted = [...policies].flatMap(([policy, { team, region }]) =>
        [...clusters].flatMap(([cluster, inside]) =>
          [...objects].flatMap(([name, object]) =>
            inside === region && object.team === team
              ? [`${cluster} ${policy} ${name} ${object.value.length} ${object.value.slice(0, 12)}`]
              : [],
          ),
        ),
      );
      const found = (await scene.works()).flatMap((work) => {
        expect(work.metadata.annotations['bindery.dev/removing']).toBeUndefined();
        const where = `${work.metadata.namespace} ${work.metadata.labels[BINDING_LABEL]}`;
        return manifestsOf(work).map(
          ({ metadata, data }) => `${where} ${metadata.name} ${data.value.length} ${data.value.slice(0, 12)}`,
        );
      });
      expect(found.sort()).toEqual(wanted.sort());
      expect((await scene.api.list(POLICIES)).map(({ metadata }) => metadata.name)).toEqual(
        [...policies.keys()].sort(),
      );
    });

  for (const team of teams) for (const region of regions) await putPolicy(`${team}-${region}`, team, region);
  for (const name of ['east', 'west']) await putCluster(name, pick(regions));
  for (const name of kept) await putObject(name, pick(teams));
  let controller = await scene.start(options);
  await expectAsSelected();
  const history = await recordWorks(scene);

  const moveKept = () => putObject(pick(kept), pick(teams));
  const moveLoose = () => putObject(pick(loose), pick([...teams, 'none']));
  const actions: (() => Promise<unknown>)[] = [
    ...[moveKept, moveKept, moveKept, moveKept, moveLoose, moveLoose, playAgent, playAgent],
    () => putCluster(pick(['east', 'west']), pick(regions)),
    () => putCluster('roaming', pick([...regions, 'nowhere'])),
    () => putPolicy(extras().length < 2 ? `extra-${++serial}` : pick(extras()), pick(teams), pick(regions)),
    async () => {
      const name = pick(loose);
      if (objects.delete(name)) await scene.api.delete(scene.path('configmaps', name));
    },
    async () => {
      const name = pick(extras());
      if (policies.delete(name)) await scene.api.delete(`${POLICIES}/${name}`);
    },
  ];
  for (let step = 1; step <= STEPS; step += 1) {
    await pick(actions)();
    if (step % 50 === 0) await expectAsSelected();
    if (step % 100 !== 30) continue;
    await controller.stop();
    controller = await scene.start(options);
  }
  await expectAsSelected();
  for (const name of policies.keys()) await scene.expectSynced(name);

  const moments = await history();
  for (const cluster of ['east', 'west']) expectNeverAbsent(moments, cluster, kept);
  for (const work of new Set(moments.flat())) {
    const manifests = manifestsOf(work);
    expect(manifests.length).toBeLessThanOrEqual(options.maxNumWrapped);
    expect(manifests.map((each) => JSON.stringify(each)).join('').length).toBeLessThanOrEqual(options.maxSizeWrapped);
    expect(manifests.filter(({ data }) => data.value.startsWith('none'))).toEqual([]);
  }
});
