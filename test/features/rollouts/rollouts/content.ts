import { brotliDecompressSync } from 'node:zlib';
import { afterEach, describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { about, WEB, writeTo } from '../../../support/mailbox-history.js';
import { addMember, expectOn } from '../../../support/members.js';
import { useReplicas } from '../../../support/replica-pair.js';
import { POLICIES } from '../../../support/scene.js';
import { copiesOf, expectValue, recordWorks } from '../../../support/works.js';
import { podTemplate, rolledOut } from '../../status/return-support.js';
import * as the from './setting.js';

const { scene, hub, member, edit, complete, rollout, valuesOn, CANARY, GROUP, ROLLOUT, STATE } = the;
const TRANSFORMS = '/apis/control.kubestellar.io/v1alpha1/customtransforms';
const gated = { stages: the.stages({}, { approval: true }) };

const copy = async (cluster: string, name: string) => copiesOf(await scene.works(), cluster, name)[0];
const expectCopy = (cluster: string, name: string, like: Json) =>
  eventually(async () => expect(await copy(cluster, name)).toMatchObject(like));
const undo = (revision: string) =>
  hub.api.patch(STATE, { spec: { rollout: { request: { action: 'undo', revision } } } });
const requireApproval = () => hub.api.patch(`${the.STRATEGIES}/careful`, { spec: gated });
const base64 = (text: string) => Buffer.from(text).toString('base64');

describe('content', () => {
  const replicas = useReplicas(scene);

  async function stableOnTwoReplicas() {
    await Promise.all([
      scene.cluster('canary', CANARY),
      scene.cluster('east'),
      scene.configMap('a', WEB),
      the.strategy(),
    ]);
    const pair = await replicas.pair();
    await the.stagedPolicy();
    await complete('canary', 'east');
    return pair;
  }
  afterEach(() => Promise.all([`${GROUP}/overrides`, TRANSFORMS].map((path) => hub.api.raw('DELETE', path))));

  test('a cluster behind its gate keeps its objects, Overrides, transforms and dependencies, and scales and rotates at once', async () => {
    const deployments = `/apis/apps/v1/namespaces/${scene.namespace}/deployments`;
    const using = (configMap: string, secret: string) => {
      const envFrom = [{ configMapRef: { name: configMap } }, { secretRef: { name: secret } }];
      return { ...podTemplate('one'), spec: { containers: [{ name: 'web', image: 'one', envFrom }] } };
    };
    const rules = (site: string) => [{ objects: [{ resources: ['configmaps'] }], merge: { data: { site } } }];
    await Promise.all([
      ...[scene.cluster('canary', CANARY), scene.cluster('east'), the.strategy({ settle: '1s', ...gated })],
      ...['old', 'new'].map((name) => scene.configMap(name, {}, { value: '1', extra: 'x' })),
      ...['login', 'key'].map((name) =>
        hub.api.create(scene.path('secrets'), { metadata: { name }, stringData: { value: 'hunter1' } }),
      ),
      hub.api.create(`${GROUP}/overrides`, {
        apiVersion: 'bindery.dev/v1alpha1',
        kind: 'Override',
        metadata: { name: 'site' },
        spec: { rules: rules('s1') },
      }),
      hub.api.create(deployments, {
        metadata: { name: 'web', labels: WEB },
        spec: { selector: { matchLabels: { a: 'b' } }, template: using('old', 'login') },
      }),
    ]);
    const annotations = { 'bindery.dev/overrides': 'site', 'bindery.dev/dependencies': 'configmaps,secrets' };
    await scene.policy('web', [scene.clause(WEB, { resources: ['deployments'] })], {}, { annotations });
    await scene.start();
    await scene.expectMailbox('east', ['web', 'old', 'login']);
    await scene.expectMailbox('canary', ['web', 'old', 'login']);
    await the.annotate({ [ROLLOUT]: 'careful' });
    await eventually(async () =>
      expect(await rollout()).toMatchObject({ phase: 'Complete', stable: expect.stringMatching(/^web-1-/) }),
    );

    const spec = { apiGroup: '', resource: 'configmaps', remove: ['$.data.extra'] };
    await Promise.all([
      hub.api.patch(`${deployments}/web`, { spec: { template: using('new', 'key') } }),
      hub.api.patch(`${GROUP}/overrides/site`, { spec: { rules: rules('s2') } }),
      hub.api.create(TRANSFORMS, {
        apiVersion: 'control.kubestellar.io/v1alpha1',
        kind: 'CustomTransform',
        metadata: { name: 't' },
        spec,
      }),
      edit('old', '2'),
    ]);
    await eventually(async () => expect((await copy('canary', 'new'))?.data).toEqual({ value: '1', site: 's2' }));
    const { latest } = await rollout();

    await hub.api.patch(`${deployments}/web`, { spec: { replicas: 7 } });
    await hub.api.patch(scene.path('secrets', 'login'), { stringData: { value: 'hunter2' } });
    await scene.cluster('north');
    for (const cluster of ['east', 'north']) {
      await expectCopy(cluster, 'web', { spec: { replicas: 7, template: using('old', 'login') } });
      await expectCopy(cluster, 'login', { data: { value: base64('hunter2') } });
      await scene.expectMailbox(cluster, ['web', 'old', 'login']);
      expect((await copy(cluster, 'old')).data).toEqual({ value: '1', extra: 'x', site: 's1' });
    }
    await expectCopy('canary', 'web', { spec: { replicas: 7, template: using('new', 'key') } });
    expect((await rollout()).latest).toBe(latest);
    const chunks = await hub.api.list(`${GROUP}/revisionchunks`);
    const stored = chunks
      .map((chunk) => brotliDecompressSync(Buffer.from(chunk.spec.data, 'base64')).toString())
      .join();
    expect(stored).toContain('login');
    for (const value of ['hunter1', 'hunter2']) expect(stored).not.toContain(base64(value));
  });

  test('an edit that comes with the annotation is staged, and what was delivered is stable', async () => {
    await Promise.all([
      scene.cluster('canary', CANARY),
      scene.cluster('east'),
      scene.configMap('a', WEB),
      the.strategy(gated),
    ]);
    await scene.policy('web', [scene.clause(WEB)]);
    const controller = await scene.start();
    for (const cluster of ['canary', 'east']) await expectValue(scene, cluster, 'a', '1');
    await controller.stop();
    await Promise.all([the.annotate({ [ROLLOUT]: 'careful' }), edit('a', '2')]);
    await scene.start();
    await the.pass('canary', '2');
    await the.expectRolledOut('AwaitingApproval');
    await scene.cluster('north');
    await expectValue(scene, 'north', 'a', '1');
    expect(await valuesOn('east')).toEqual(['1']);
  });

  test('an undo takes a direct member back, but reverts no claim, runs no Job again and revives no Secret', async () => {
    await Promise.all([
      addMember(scene, 'canary', member, CANARY),
      the.strategy({ settle: '1s' }),
      scene.configMap('a', WEB),
    ]);
    const jobs = `/apis/batch/v1/namespaces/${scene.namespace}/jobs`;
    const claim = scene.path('persistentvolumeclaims', 'data');
    const job = (name: string) => {
      const spec = { template: { spec: { restartPolicy: 'Never', containers: [{ name, image: 'one' }] } } };
      return hub.api.create(jobs, { metadata: { name, labels: WEB }, spec });
    };
    const finish = async (name: string, unlike?: string) => {
      const { metadata } = await until(async () => {
        const found = await member.api.find(`${jobs}/${name}`);
        return found?.metadata.uid !== unlike && found;
      });
      const now = new Date().toISOString();
      const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' }));
      await member.api.patch(`${jobs}/${name}/status`, {
        status: { conditions, succeeded: 1, startTime: now, completionTime: now },
      });
      return metadata.uid;
    };
    const storage = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await Promise.all([
      ...['migrate', 'seed'].map(job),
      hub.api.create(scene.path('secrets'), {
        metadata: { name: 'login', labels: WEB },
        stringData: { value: 'hunter1' },
      }),
      hub.api.create(scene.path('persistentvolumeclaims'), { metadata: { name: 'data', labels: WEB }, spec: storage }),
    ]);
    await the.stagedPolicy([
      scene.clause(WEB, { resources: ['configmaps', 'secrets', 'jobs', 'persistentvolumeclaims'] }),
    ]);
    await scene.start();
    const [firstRun] = await Promise.all([finish('migrate'), finish('seed'), expectOn(member, claim)]);
    await member.api.patch(`${claim}/status`, { status: { phase: 'Bound' } });
    await the.expectRolledOut('Complete');
    const { stable } = await rollout();

    await Promise.all([
      edit('a', '2'),
      hub.api.patch(claim, { metadata: { annotations: { tier: 'fast' } } }),
      hub.api.patch(scene.path('secrets', 'login'), { metadata: { labels: { app: 'none' } } }),
      hub.api.delete(`${jobs}/seed`, { propagationPolicy: 'Background' }),
      hub.api.delete(`${jobs}/migrate`, { propagationPolicy: 'Background' }).then(() => job('migrate')),
    ]);
    const secondRun = await finish('migrate', firstRun);
    await scene.expectMailbox('canary', ['a', 'data', 'migrate']);

    await undo(stable);
    await the.expectRolledOut('Pinned');
    await expectOn(member, scene.path('configmaps', 'a'), { data: { value: '1' } });
    await scene.expectMailbox('canary', ['a', 'data', 'migrate']);
    await expectOn(member, claim, { metadata: { annotations: { tier: 'fast' } } });
    await member.api.patch(scene.path('configmaps', 'a'), { data: { value: 'by hand' } });
    await expectOn(member, scene.path('configmaps', 'a'), { data: { value: '1' } });
    expect((await member.api.get(`${jobs}/migrate`)).metadata.uid).toBe(secondRun);
  });

  test('a workload that restarts on change holds its revision only once it is stamped with the new data', async () => {
    await Promise.all([addMember(scene, 'canary', member, CANARY), the.strategy(), scene.configMap('a', WEB)]);
    const deployments = `/apis/apps/v1/namespaces/${scene.namespace}/deployments`;
    const template = {
      ...podTemplate('one'),
      spec: { containers: [{ name: 'web', image: 'one', envFrom: [{ configMapRef: { name: 'a' } }] }] },
    };
    const metadata = { name: 'web', labels: WEB, annotations: { 'bindery.dev/restart-on-change': 'true' } };
    await hub.api.create(deployments, { metadata, spec: { selector: { matchLabels: { a: 'b' } }, template } });
    await the.stagedPolicy([scene.clause(WEB, { resources: ['configmaps', 'deployments'] })]);
    await scene.start();
    const runs = async (generation: number) => {
      await expectOn(member, `${deployments}/web`, { metadata: { generation } });
      await member.api.patch(`${deployments}/web/status`, { status: rolledOut(generation) });
    };
    await runs(1);
    await the.expectRolledOut('Complete');
    const { stable } = await rollout();
    await edit('a', '2');
    await expectOn(member, `${deployments}/web`, { metadata: { generation: 2 } });
    expect(await rollout()).toMatchObject({ phase: 'Progressing', stable });
    await runs(2);
    await the.expectRolledOut('Complete');
  });

  test('an edit that moves an object to a policy on another replica waits for the gates', async () => {
    const pair = await stableOnTwoReplicas();
    await requireApproval();
    const plain = pair.find((replica) => !replica.cached().includes('web'))!.name('plain');
    await scene.policy(plain, [scene.clause({ app: 'plain' })]);
    await scene.expectSynced(plain);
    const moments = await recordWorks(scene);

    await hub.api.patch(scene.path('configmaps', 'a'), {
      metadata: { labels: { app: 'plain' } },
      data: { value: '2' },
    });
    await the.whileApplying(['canary', 'east'], async () => {
      expect([await valuesOn('canary'), await valuesOn('east')]).toEqual([['2'], ['1', '1']]);
    });
    const onEast = (await moments()).flatMap((works) => copiesOf(works, 'east', 'a'));
    expect(onEast.filter(({ data }) => data.value !== '1')).toEqual([]);
    await the.approve();
    await the.whileApplying(['canary', 'east'], async () => expect(await valuesOn('east')).toEqual(['2']));
  });

  test("a policy on another replica carries no edit past the gates, and follows the staged one's undo", async () => {
    const pair = await stableOnTwoReplicas();
    const { stable } = await rollout();
    const plain = pair.find((replica) => !replica.cached().includes('web'))!.name('plain');
    await scene.policy(plain, [scene.clause(WEB)], {}, { annotations: { 'bindery.dev/priority': '100' } });
    const expectBoth = (cluster: string, value: string) =>
      eventually(async () => expect(await valuesOn(cluster)).toEqual([value, value]));
    await expectBoth('east', '1');
    const moments = await recordWorks(scene);

    await requireApproval();
    await edit('a', '2');
    await expectBoth('canary', '2');
    await scene.expectCondition(plain, {
      type: 'Conflict',
      status: 'True',
      message: expect.stringContaining('rollout of policy web'),
    });
    await the.whileApplying(['canary', 'east'], async () => expect((await rollout()).reason).toBe('AwaitingApproval'));
    await scene.expectCondition(plain, { type: 'Ready', status: 'False' });
    await undo(stable);
    await expectBoth('canary', '1');
    expect(
      (await moments()).flatMap((works) => copiesOf(works, 'east', 'a')).filter(({ data }) => data.value !== '1'),
    ).toEqual([]);

    await hub.api.delete(`${POLICIES}/web`);
    await the.whileApplying(['canary', 'east'], async () => expect(await valuesOn('east')).toEqual(['2']));
  });
});

describe('revisions', () => {
  const numbers = async () => (await hub.api.list(`${GROUP}/revisions`)).map(({ spec }) => spec.number).sort();

  test('old ones are collected, but none that a cluster holds, and all go with their policy', async () => {
    await the.startStable({ history: 1 });
    await requireApproval();
    for (const value of ['2', '3', '4', '5']) {
      await edit('a', value);
      await expectValue(scene, 'canary', 'a', value);
    }
    await eventually(async () => {
      expect(await numbers()).toEqual([1, 5]);
      const named = (await hub.api.list(`${GROUP}/revisions`)).flatMap(({ spec }) =>
        spec.chunks.map((id: string) => `web-${id}`),
      );
      expect(new Set((await hub.api.list(`${GROUP}/revisionchunks`)).map(({ metadata }) => metadata.name))).toEqual(
        new Set(named),
      );
    });
    const { stable } = await rollout();
    await expect(hub.api.patch(`${GROUP}/revisions/${stable}`, { spec: { number: 9 } })).rejects.toThrow(
      'cannot be changed',
    );
    await hub.api.delete(`${POLICIES}/web`);
    await eventually(async () =>
      expect([await numbers(), await hub.api.list(`${GROUP}/revisionchunks`)]).toEqual([[], []]),
    );
  });

  test('a damaged one leaves its clusters as they are and says so, until it is restored', async () => {
    await the.startStable();
    await requireApproval();
    const { stable } = await rollout();
    const id = (await hub.api.get(`${GROUP}/revisions/${stable}`)).spec.chunks.at(-1);
    const { metadata, ...chunk } = await hub.api.get(`${GROUP}/revisionchunks/web-${id}`);
    await edit('a', '2');
    await the.pass('canary', '2');
    await the.expectRolledOut('AwaitingApproval');

    await hub.api.delete(`${GROUP}/revisionchunks/web-${id}`);
    await scene.expectError(
      'web',
      new RegExp(`Revision ${stable} is damaged: its RevisionChunk web-${id} does not exist`),
    );
    expect([await valuesOn('canary'), await valuesOn('east')]).toEqual([['2'], ['1']]);
    await hub.api.create(`${GROUP}/revisionchunks`, {
      ...chunk,
      metadata: { ...metadata, resourceVersion: undefined },
    });
    await scene.expectSynced('web');
    await scene.cluster('north');
    await expectValue(scene, 'north', 'a', '1');
  });

  test('one that cannot be written is finished later under its number, and a late cache cuts none', async () => {
    const { proxy } = await the.startStable();
    const refusal = proxy.answer(writeTo('revisionchunks'), 403);
    await edit('a', '2');
    await scene.expectError('web', /Cannot record a revision, so edits are not rolled out/);
    expect(await valuesOn('canary')).toEqual(['1']);
    refusal.remove();
    await expectValue(scene, 'canary', 'a', '2');
    expect(await numbers()).toEqual([1, 2]);

    // Another replica records the next edit, which this one's watch of ConfigMaps does not show.
    const pause = proxy.pauseWatches(about('configmaps'));
    await edit('a', '3');
    const other = await scene.start();
    await until(async () => (await numbers()).includes(3));
    await other.stop();
    const reads = () => proxy.requests.filter(({ path }) => path.endsWith('/configmaps/a')).length;
    const earlier = reads();
    await until(() => reads() > earlier + 1);
    expect(await numbers()).toEqual([1, 2, 3]);
    pause.remove();
    await expectValue(scene, 'canary', 'a', '3');
    await complete('canary', 'east');
    expect(await numbers()).toEqual([1, 2, 3]);
  });
});
