import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { pino } from 'pino';
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { POLICIES as POLICY_TYPE } from '../../../src/api/well-known.js';
import { KubeClient } from '../../../src/kube/client.js';
import { AuditLog } from '../../../src/runtime/telemetry/audit.js';
import { EventRecorder } from '../../../src/runtime/telemetry/events.js';
import { ensureBinaries } from '../../../src/tools/sandbox/binaries.js';
import { eventually, until, type Json } from '../../support/api.js';
import { editThrough, expectWeb, stageWeb, WEB } from '../../support/mailbox-history.js';
import { expectGoneFrom, expectOn } from '../../support/members.js';
import { CLUSTERS, POLICIES, useScene, workPath } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import { AGENT_FINALIZER } from '../../support/works.js';

const hub = useCluster();
const scene = useScene(hub);
const folder = mkdtempSync(join(tmpdir(), 'bindery-audit-'));
afterAll(() => rmSync(folder, { recursive: true }));

const POLICY = `${POLICIES}/web`;
const cm = (name: string) => scene.path('configmaps', name);
const annotate = (key: string, value: string | null) =>
  hub.api.patch(POLICY, { metadata: { annotations: { [`bindery.dev/${key}`]: value } } });

describe('Events', () => {
  const eventsOf = ({ metadata }: Json) =>
    hub.api.list(`/api/v1/events?fieldSelector=involvedObject.uid=${metadata.uid}`);
  const expectEvents = (object: Json, lines: string[]) =>
    eventually(async () => {
      const events = await eventsOf(object);
      expect(events.map(({ type, reason, count }) => `${type} ${reason} x${count}`).sort()).toEqual(lines.toSorted());
      return events;
    });
  const select = (resource: string) =>
    hub.api.patch(POLICY, { spec: { downsync: [scene.clause(WEB, { resources: [resource] })] } });
  const broken = () => scene.policy('web', [scene.clause(WEB, { resources: ['configmap'] })]);

  test('an error shows in kubectl describe, a restart repeats nothing, and a relapse raises the count', async () => {
    const policy = await broken();
    const first = await scene.start();
    await expectEvents(policy, ['Warning ReconcileError x1']);
    const { kubectl } = await ensureBinaries(['kubectl']);
    const flags = ['--kubeconfig', hub.kubeconfig, '--cache-dir', folder];
    const { stdout } = await promisify(execFile)(kubectl, [...flags, 'describe', 'bindingpolicy/web']);
    expect(stdout).toMatch(/Events:[^]*Warning +ReconcileError .* bindery .*configmaps/);

    await first.stop();
    await scene.start();
    await expectEvents(await scene.policy('sentinel', [{}]), ['Warning ReconcileError x1']);
    await select('configmaps');
    await expectEvents(policy, ['Warning ReconcileError x1', 'Normal Recovered x1']);
    await select('secret');
    const events = await expectEvents(policy, ['Warning ReconcileError x2', 'Normal Recovered x1']);
    expect(events.find(({ count }) => count === 2).message).toContain('secrets');
  });

  test('suspending, resuming, holding and releasing are told', async () => {
    await stageWeb(scene, ['a', 'b']);
    await scene.start();
    await expectWeb(scene, ['a', 'b']);
    const policy = await annotate('suspend', 'true');
    const told: string[] = [];
    const tells = (line: string) => expectEvents(policy, (told.push(`${line} x1`), told));
    await tells('Normal Suspended');
    await annotate('suspend', null);
    await tells('Normal Resumed');
    await annotate('max-removals', '1');
    await hub.api.patch(POLICY, { spec: { clusterSelectors: [] } });
    await tells('Warning RemovalsHeld');
    await annotate('max-removals', null);
    await tells('Normal RemovalsReleased');
  });

  test('a Binding has Events only if it is written by hand', async () => {
    const policy = await broken();
    await scene.start();
    await expectEvents(policy, ['Warning ReconcileError x1']);
    const missing = { group: '', version: 'v1', resource: 'configmaps', namespace: scene.namespace, name: 'none' };
    const workload = { namespaceScope: [{ ...missing, resourceVersion: '1' }] };
    const [event] = await expectEvents(await scene.binding('by.hand', { workload }), ['Warning ReconcileError x1']);
    expect(event.involvedObject).toMatchObject({ kind: 'Binding', name: 'by.hand' });
    expect(await eventsOf(await scene.expectBinding('web', []))).toEqual([]);
  });

  test('a burst is one Event with the last message, in two writes', async () => {
    const [policy, proxy] = [await broken(), await scene.proxy()];
    const client = await KubeClient.connect({ path: proxy.kubeconfig });
    onTestFinished(() => client.close());
    const recorder = new EventRecorder('one', pino({ level: 'silent' }), 50);
    const notice = { client, of: POLICY_TYPE, object: policy.metadata, type: 'Warning', reason: 'Burst' } as const;
    recorder.record({ ...notice, message: 'first' });
    await expectEvents(policy, ['Warning Burst x1']);
    for (let count = 2; count <= 100; count += 1) recorder.record({ ...notice, message: `number ${count}` });
    expect(await expectEvents(policy, ['Warning Burst x100'])).toMatchObject([{ message: 'number 100' }]);
    expect(proxy.requests.filter(({ isWrite, status = 0 }) => isWrite && status < 300)).toHaveLength(2);
  });

  test('without the right to write them, delivery goes on and the log says so once', async () => {
    const proxy = await scene.proxy();
    const refusal = proxy.answer(({ path }) => path.includes('/events'), 403);
    await stageWeb(scene, ['a']);
    for (const name of ['x', 'y', 'z']) await scene.policy(name, [{}]);
    const controller = await scene.start({ wds: proxy.kubeconfig });
    await until(() => refusal.hits.length >= 3);
    await expectWeb(scene, ['a']);
    await editThrough(scene, 'a');
    expect(controller.readiness()).toEqual({ ready: true, notes: [] });
    expect(refusal.hits).toHaveLength(3);
    expect(scene.logs.filter(({ msg }) => msg.startsWith('An Event is lost'))).toHaveLength(1);
  });
});

describe('the audit log', () => {
  let auditLog = '';
  let seen = 0;
  beforeEach(() => void ([auditLog, seen] = [join(folder, `${scene.namespace}.jsonl`), 0]));
  const entries = (path = auditLog): Json[] =>
    existsSync(path)
      ? readFileSync(path, 'utf8')
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line))
      : [];
  /** Waits until exactly these lines have come since the last call, so a stray line fails the next. */
  const expectNew = async (...lines: string[]) => {
    const brief = ({ action, name, cluster, policy, cause }: Json) =>
      [action, name, cluster, policy, cause].filter(Boolean).join(' ');
    await eventually(() => expect(entries().slice(seen).map(brief).sort()).toEqual(lines.sort()));
    seen += lines.length;
  };
  const expectNoMore = async () => {
    await scene.cluster('last', { last: 'yes' });
    await scene.configMap('last', { last: 'yes' });
    const clusterSelectors = [{ matchLabels: { last: 'yes' } }];
    await scene.policy('last', [scene.clause({ last: 'yes' })], { clusterSelectors });
    await until(() => entries().some(({ policy }) => policy === 'last'));
    expect(
      entries()
        .slice(seen)
        .filter(({ cluster }) => cluster !== 'last'),
    ).toEqual([]);
  };

  test('each addition and removal is one line with its cause; an update or a restart is none', async () => {
    for (const name of ['east', 'west', 'north']) await scene.cluster(name, WEB);
    await scene.configMap('a', WEB, { value: 'private-data' });
    await scene.policy('web', [scene.clause(WEB)], { clusterSelectors: [{ matchLabels: WEB }] });
    const first = await scene.start({ auditLog, replicaId: 'one' });
    await expectNew('add a east web Selected', 'add a west web Selected', 'add a north web Selected');
    expect(entries().find(({ cluster }) => cluster === 'east')).toEqual({
      ...{ time: expect.stringMatching(/^\d{4}-.*Z$/), action: 'add', cause: 'Selected', cluster: 'east' },
      ...{ group: '', resource: 'configmaps', namespace: scene.namespace, name: 'a' },
      ...{ policy: 'web', generation: 1, replica: 'one' },
    });
    await hub.api.patch(`${CLUSTERS}/west`, { metadata: { labels: null } });
    await expectNew('remove a west web ClusterDeselected');
    await hub.api.delete(`${CLUSTERS}/north`);
    await expectNew('remove a north web ClusterDeleted');
    await editThrough(scene, 'a');
    await first.stop();
    await scene.start({ auditLog });
    for (const name of ['b', 'c']) await scene.configMap(name, WEB);
    await expectNew('add b east web Selected', 'add c east web Selected');
    await hub.api.delete(cm('b'));
    await expectNew('remove b east web ObjectDeleted');
    await hub.api.patch(cm('c'), { metadata: { labels: null } });
    await expectNew('remove c east web ObjectDeselected');
    await hub.api.delete(POLICY);
    await expectNew('remove a east web PolicyDeleted');
    await expectNoMore();
    expect(readFileSync(auditLog, 'utf8')).not.toContain('private-data');
  });

  test('what changed while Bindery was down has its cause too', async () => {
    await stageWeb(scene, ['a', 'b', 'c']);
    const first = await scene.start();
    await expectWeb(scene, ['a', 'b', 'c']);
    await first.stop();
    await hub.api.delete(cm('b'));
    await hub.api.patch(cm('c'), { metadata: { labels: null } });
    await scene.start({ auditLog });
    await expectNew('remove b east web ObjectDeleted', 'remove c east web ObjectDeselected');
    await hub.api.patch(POLICY, { spec: { downsync: [{ resources: ['secrets'], objectNames: ['none'] }] } });
    await expectNew('remove a east web ObjectDeselected');
  });

  test('repacking is no line, and a held removal is one only when it is approved', async () => {
    await stageWeb(scene, ['a', 'b']);
    const first = await scene.start();
    await expectWeb(scene, ['a', 'b']);
    await first.stop();
    await scene.start({ auditLog, maxNumWrapped: 1 });
    await until(async () => (await scene.works()).length === 2);
    await expectWeb(scene, ['a', 'b']);
    await annotate('max-removals', '1');
    await hub.api.patch(POLICY, { spec: { clusterSelectors: [] } });
    await scene.expectCondition('web', { reason: 'MaxRemovals' });
    expect(entries()).toEqual([]);
    await promisify(execFile)('node', ['dist/cli/main.js', 'approve', 'web', '--kubeconfig', hub.kubeconfig]);
    await expectNew('remove a east web ClusterDeselected', 'remove b east web ClusterDeselected');
    expect(entries()).toMatchObject([{ approved: true }, { approved: true }]);
  });

  test('a move is a transfer, and what is left behind is an orphan', async () => {
    await stageWeb(scene, ['a', 'b']);
    await scene.policy('db', [scene.clause({ app: 'db' })]);
    await scene.start({ auditLog });
    await expectNew('add a east web Selected', 'add b east web Selected');
    await hub.api.patch(cm('b'), { metadata: { labels: { app: 'db' } } });
    await expectNew('add b east db Selected', 'transfer b east web SelectedByAnotherPolicy');
    await annotate('on-delete', 'orphan');
    await hub.api.delete(POLICY);
    await expectNew('orphan a east web PolicyDeleted');
    await expectNoMore();
  });

  test('a write that is refused, or whose reply is lost, is still one line', async () => {
    const proxy = await scene.proxy();
    await stageWeb(scene, ['a']);
    const carrying = (method: string, wanted: (body: string) => boolean) => (request: Json) =>
      request.method === method && request.path.includes('/manifestworks') && wanted(request.body);
    const faults = [
      proxy.answer(
        carrying('POST', () => true),
        500,
        { times: 1 },
      ),
      proxy.dropReply(
        carrying('PUT', (body) => body.includes('"name":"b"')),
        { times: 1 },
      ),
      proxy.dropReply(
        carrying('PUT', (body) => !body.includes('"name":"a"')),
        { times: 1 },
      ),
      proxy.dropReply(
        carrying('DELETE', () => true),
        { times: 1 },
      ),
    ];
    await scene.start({ auditLog, wds: proxy.kubeconfig });
    await expectNew('add a east web Selected');
    await scene.configMap('b', WEB);
    await expectNew('add b east web Selected');
    await hub.api.delete(cm('a'));
    await expectNew('remove a east web ObjectDeleted');
    await hub.api.delete(POLICY);
    await expectNew('remove b east web PolicyDeleted');
    await expectNoMore();
    expect(faults.map(({ hits }) => hits.length)).toEqual([1, 1, 1, 1]);
  });

  test("a work that its agent's finalizer keeps is one removal", async () => {
    await stageWeb(scene, ['a']);
    await scene.start({ auditLog });
    await expectNew('add a east web Selected');
    const work = workPath((await scene.works())[0]);
    await hub.api.patch(work, { metadata: { finalizers: [AGENT_FINALIZER] } });
    await hub.api.delete(POLICY);
    await expectOn(hub, work, { metadata: { deletionTimestamp: expect.any(String) } });
    await hub.api.patch(work, { metadata: { finalizers: null } });
    await expectNew('remove a east web PolicyDeleted');
    await expectNoMore();
  });

  test("a ManagedResource's creations and deletions are lines, and its updates are not", async () => {
    const objects = (value: string, ...names: string[]) => {
      const manifest = (name: string) => ({
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { name, namespace: scene.namespace },
        data: { value },
      });
      return { stringData: { objects: names.map((name) => JSON.stringify(manifest(name))).join('\n---\n') } };
    };
    const proxy = await scene.proxy();
    for (const lost of ['PATCH', 'DELETE'])
      proxy.dropReply(({ method, path }) => method === lost && path === cm('b'), { times: 1 });
    await scene.start({
      auditLog,
      wds: proxy.kubeconfig,
      controllers: ['resources'],
      resources: { namespaces: [scene.namespace] },
    });
    const apiVersion = 'resources.gardener.cloud/v1alpha1';
    const resources = `/apis/${apiVersion}/namespaces/${scene.namespace}/managedresources`;
    await hub.api.create(scene.path('secrets'), { metadata: { name: 'app' }, ...objects('private-1', 'a', 'b') });
    const spec = { secretRefs: [{ name: 'app' }] };
    await hub.api.create(resources, { apiVersion, kind: 'ManagedResource', metadata: { name: 'app' }, spec });
    await expectNew('add a Listed', 'add b Listed');
    await hub.api.patch(scene.path('secrets', 'app'), objects('private-2', 'a'));
    await expectOn(hub, cm('a'), { data: { value: 'private-2' } });
    await expectNew('remove b NoLongerListed');
    await hub.api.delete(`${resources}/app`);
    await expectGoneFrom(hub, `${resources}/app`);
    await expectNew('remove a NoLongerListed');
    expect(entries()[0]).toMatchObject({ managedResource: `${scene.namespace}/app`, resource: 'configmaps' });
    expect(readFileSync(auditLog, 'utf8')).not.toContain('private-');
  });

  test('it follows a rotation, and while it cannot be written its lines go to the log', async () => {
    const logged: Json[] = [];
    const audit = new AuditLog(auditLog, 'one', pino({}, { write: (line) => void logged.push(JSON.parse(line)) }));
    const entry = { action: 'add', cause: 'Selected', group: '', resource: 'configmaps', namespace: '' } as const;
    audit.write({ ...entry, name: 'a' });
    await expectNew('add a Selected');
    renameSync(auditLog, `${auditLog}.1`);
    mkdirSync(auditLog);
    audit.write({ ...entry, name: 'b' });
    await eventually(() => expect(logged).toMatchObject([{ level: 50 }, { audit: { name: 'b' } }]));
    rmSync(auditLog, { recursive: true });
    audit.write({ ...entry, name: 'c\nd' });
    await eventually(() => expect(entries()).toMatchObject([{ name: 'c\nd' }]));
    expect(entries(`${auditLog}.1`)).toMatchObject([{ name: 'a' }]);
  });

  test.each([folder, join(folder, 'absent', 'audit.jsonl')])(
    'a path that cannot be written stops the start (%#)',
    async (path) => {
      await expect(scene.create({ auditLog: path })).rejects.toThrow(
        /Cannot open the audit log: .*bindery-audit.*Set --audit-log/,
      );
    },
  );
});
