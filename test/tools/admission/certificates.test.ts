import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { Controller } from '../../../cluster/controller.js';
import { issue } from '../../../src/tools/admission/certificates.js';
import { dataOf } from '../../../src/tools/admission/keyring.js';
import { LOOPBACK } from '../../../src/tools/sandbox/port.js';
import { eventually, until, type Json } from '../../support/api.js';
import { FaultProxy, type Match } from '../../support/proxy.js';
import { NAMESPACES, POLICIES } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import { attempt, Fleet, isGuarded, MUTATING, object, SECRET, VALIDATING, type Replica } from './replicas.js';

// Routing to endpoints cannot follow an ExternalName, which is the only Service that can lead to loopback.
const hub = useCluster({ flags: ['--enable-aggregator-routing=false'] });
const DAY_MS = 86_400_000;
let fleet: Fleet;

beforeEach(async () => void (fleet = await Fleet.open(hub)));
afterEach(async () => {
  await fleet.close();
  // A P-256 key in PKCS #8, as PEM and as a Secret holds it.
  expect(fleet.logs.join()).not.toMatch(/PRIVATE KEY|MIGHAgEA|LS0tLS1CRUdJTi/);
  expect(fleet.logs.filter((line) => JSON.parse(line).level >= 50)).toEqual([]);
});

const stored = async () => (await hub.api.get(SECRET)).data;
const bundles = async () =>
  (await Promise.all([VALIDATING, MUTATING].map((path) => hub.api.get(path)))).flatMap(({ webhooks }) =>
    webhooks.map(({ clientConfig }: Json) => clientConfig.caBundle),
  );
const daysLeft = (base64: string) => (Date.parse(new X509Certificate(atob(base64)).validTo) - Date.now()) / DAY_MS;

async function servedBy({ port }: Replica) {
  const socket = connect({ host: LOOPBACK, port, ca: atob((await stored())['ca.crt']) });
  await once(socket, 'secureConnect');
  const certificate = socket.getPeerX509Certificate()!.toString();
  socket.destroy();
  return btoa(certificate);
}

async function expiringIn(leftMs: number) {
  const { authority, pair } = await issue([LOOPBACK], new Date(Date.now() + leftMs));
  return dataOf({ authorities: [authority], serving: pair });
}

/** Stores a certificate, and stops the replicas' clock a second before its end. The API server keeps real time. */
async function plantExpiring() {
  const data = await expiringIn(1_800_000);
  await hub.api.patch(SECRET, { data });
  const now = Date.parse(new X509Certificate(atob(data['tls.crt']!)).validTo) - 1_000;
  vi.useFakeTimers({ now, toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  return data;
}

test('replicas that start together share one certificate, which the API server trusts', async () => {
  const creates = fleet.proxy.hold(({ method, path }) => method === 'POST' && path.endsWith('/secrets'));
  const starting = Promise.all([fleet.add(), fleet.add()]);
  await until(() => creates.hits.length === 2);
  creates.remove();
  const replicas = await starting;
  await fleet.expectGuarded();
  const data = await stored();
  expect(creates.hits.map(({ status }) => status).sort()).toEqual([201, 409]);
  expect(Object.keys(data)).toEqual(['ca.crt', 'tls.crt', 'tls.key']);
  expect(daysLeft(data['tls.crt'])).toBeCloseTo(365, 1);
  for (const replica of replicas) expect(await servedBy(replica)).toBe(data['tls.crt']);
  expect(new Set(await bundles())).toEqual(new Set([data['ca.crt']]));
});

test('a restart writes nothing, and nobody is locked out meanwhile', async () => {
  await fleet.add();
  await fleet.expectGuarded();
  await fleet.stopAll();
  expect((await attempt(hub, POLICIES, object('BindingPolicy', 'valid', {}))).status).toBe(201);
  const before = fleet.writes.length;
  await Promise.all([fleet.add(), fleet.add()]);
  await fleet.expectGuarded();
  expect(fleet.writes.slice(before)).toEqual([]);
});

test('a renewal misses no request, even with a replica that hears of it late', async () => {
  await fleet.add();
  await fleet.stopAll();
  const old = await plantExpiring();
  const line = await FaultProxy.start(hub.server);
  onTestFinished(() => line.close());
  const isHandover: Match = ({ isWrite, path, body }) =>
    isWrite && path === SECRET && !JSON.parse(body).data['next.crt'];
  const handover = fleet.proxy.hold(isHandover);
  line.hold(isHandover);
  const [first, late] = await Promise.all([fleet.add(), fleet.add({ wds: line.kubeconfig })]);
  const outage = line.refuse();
  await fleet.expectGuarded();
  const staged = await stored();
  expect(staged['tls.crt']).toBe(old['tls.crt']);
  expect(new Set(await bundles())).toEqual(new Set([staged['ca.crt']]));

  const askUntilRenewed = async (replica: Replica) => {
    do expect([await isGuarded(hub), await isGuarded(hub)]).toEqual([true, true]);
    while ((await servedBy(replica)) !== staged['next.crt']);
  };
  handover.remove();
  await askUntilRenewed(first);
  await fleet.expectGuarded();
  expect(await servedBy(late)).toBe(old['tls.crt']);
  outage.remove();
  await askUntilRenewed(late);
  expect(await stored()).toEqual({
    'ca.crt': staged['ca.crt'],
    'tls.crt': staged['next.crt'],
    'tls.key': staged['next.key'],
  });
  expect(daysLeft(staged['next.crt'])).toBeGreaterThan(364);
});

test('the next certificate waits for as long as its authority cannot be published', async () => {
  await fleet.add();
  await fleet.stopAll();
  const old = await plantExpiring();
  const denial = fleet.proxy.answer(({ isWrite, path }) => isWrite && path === MUTATING, 403);
  const replica = await fleet.add();
  expect(replica.controller.readiness().notes.join()).toContain('mutatingwebhookconfigurations');
  // Its pauses before so many tries are longer than a handover's delay.
  await until(() => denial.hits.length >= 7);
  expect(await stored()).toMatchObject({ 'tls.crt': old['tls.crt'], 'next.crt': expect.any(String) });
  denial.remove();
  await eventually(async () => expect(await stored()).not.toHaveProperty(['next.crt']));
});

test('a deleted or damaged Secret gets back the certificate that is in use', async () => {
  await Promise.all([fleet.add(), fleet.add()]);
  await fleet.expectGuarded();
  const data = await stored();
  const other = await expiringIn(300 * DAY_MS);
  for (const damage of [
    undefined,
    { 'tls.key': other['tls.key'] },
    { 'ca.crt': other['ca.crt'] },
    { 'tls.crt': btoa('rubbish'), 'ca.crt': null },
    { 'next.crt': other['tls.crt'] },
  ]) {
    await (damage ? hub.api.patch(SECRET, { data: damage }) : hub.api.delete(SECRET));
    expect(await isGuarded(hub)).toBe(true);
    await eventually(async () => expect(await stored()).toEqual(data));
  }
});

test.each([
  ['damaged', () => ({ 'tls.key': btoa('rubbish') })],
  ['expired', () => expiringIn(-1_000)],
])('a Secret that is found %s at the start is filled afresh', async (_state, data) => {
  await fleet.add();
  await fleet.stopAll();
  await hub.api.patch(SECRET, { data: await data() });
  await fleet.add();
  await fleet.expectGuarded();
  expect(atob((await stored())['ca.crt']).match(/BEGIN/g)).toHaveLength(1);
});

test('a configuration that is edited or deleted is put right, and keeps its labels', async () => {
  await fleet.add();
  const { webhooks } = await hub.api.get(VALIDATING);
  const edited = [{ ...webhooks[0], failurePolicy: 'Fail', clientConfig: { url: webhooks[0].clientConfig.url } }];
  await hub.api.patch(VALIDATING, { metadata: { labels: { team: 'a' } }, webhooks: edited });
  await eventually(async () => expect((await hub.api.get(VALIDATING)).webhooks).toEqual(webhooks));
  expect((await hub.api.get(VALIDATING)).metadata.labels).toEqual({ team: 'a' });
  await hub.api.delete(VALIDATING);
  await eventually(async () => expect((await hub.api.get(VALIDATING)).webhooks).toEqual(webhooks));
});

test('a move from a URL to a Service gets a certificate for both', async () => {
  await fleet.add();
  await fleet.stopAll();
  const spec = { type: 'ExternalName', externalName: 'localhost' };
  await hub.api.create(`${NAMESPACES}/default/services`, { metadata: { name: 'hooks' }, spec });
  await fleet.add({ webhooks: { url: undefined, service: `default/hooks:${fleet.port}` } });
  await fleet.expectGuarded();
  expect((await hub.api.get(VALIDATING)).webhooks[0].clientConfig.service).toMatchObject({ name: 'hooks' });
  const { subjectAltName } = new X509Certificate(atob((await stored())['tls.crt']));
  expect(subjectAltName).toBe(`IP Address:${LOOPBACK}, DNS:hooks.default.svc`);
});

test('a replica that may not read the Secret is unready, and says why', async () => {
  const denial = fleet.proxy.answer(({ path }) => path === SECRET, 403);
  const starting = fleet.add();
  await until(() => fleet.logs.some((line) => /may not be called.*bindery-wds1-webhook-tls/.test(line)));
  await until(() => fleet.logs.some((line) => line.includes('"Ready"')));
  expect(fleet.replicas).toEqual([]);
  denial.remove();
  expect((await starting).controller.readiness()).toEqual({ ready: true, notes: [] });
});

test('only a webhook that is on causes requests', async () => {
  const asked = (pattern: RegExp) => fleet.proxy.requests.filter(({ url }) => pattern.test(url));
  const plain = await Controller.create({ wds: fleet.proxy.kubeconfig });
  await plain.start();
  await plain.stop();
  expect(asked(/webhook/)).toEqual([]);
  await fleet.add({ webhooks: { mutating: false } });
  await fleet.expectGuarded();
  expect(asked(/mutatingwebhook/)).toEqual([]);
});
