import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { serve as open, type BindAddress } from '../../../cluster/http/listeners.js';
import { healthRoutes, metricsRoutes } from '../../../cluster/http/probes.js';

const ANY_PORT = { host: '127.0.0.1', port: 0 };
const healthy = { readiness: () => ({ ready: true, notes: [] as string[] }), metrics: async () => 'up 1\n' };

async function serve(addresses: { health?: BindAddress; metrics?: BindAddress }, probed = healthy) {
  const logs: { level: number; msg: string; address?: string }[] = [];
  const close = await open(
    [
      {
        flag: '--health-probe-bind-address',
        serves: '/healthz and /readyz',
        address: addresses.health ?? 'off',
        handler: healthRoutes(probed.readiness),
      },
      {
        flag: '--metrics-bind-address',
        serves: '/metrics',
        address: addresses.metrics ?? 'off',
        handler: metricsRoutes(probed.metrics),
      },
    ],
    pino({}, { write: (line) => void logs.push(JSON.parse(line)) }),
  );
  onTestFinished(close);
  const addressOf = (path: string) => logs.find(({ msg, address }) => address && msg.includes(path))?.address;
  const get = async (path: string, address = addressOf(path)) => {
    const response = await fetch(`http://${address}${path}`);
    return [response.status, await response.text()];
  };
  return { logs, addressOf, get, close };
}

async function takenAddress() {
  const other = await serve({ health: ANY_PORT });
  return { address: { ...ANY_PORT, port: Number(other.addressOf('/healthz')?.split(':')[1]) }, release: other.close };
}

test('/readyz gives its reasons until it is ready, while /healthz and /metrics answer', async () => {
  let readiness = { ready: false, notes: ['one', 'two'] };
  const probed = { ...healthy, readiness: () => readiness };
  const { get, addressOf } = await serve({ health: ANY_PORT, metrics: ANY_PORT }, probed);
  expect(await get('/readyz')).toEqual([503, 'one\ntwo\n']);
  expect(await get('/healthz')).toEqual([200, 'ok\n']);
  expect(await get('/metrics')).toEqual([200, 'up 1\n']);
  expect(await get('/metrics', addressOf('/healthz'))).toEqual([404, 'not found; try /healthz or /readyz\n']);
  readiness = { ready: true, notes: [] };
  expect(await get('/readyz?verbose', addressOf('/readyz'))).toEqual([200, 'ok\n']);
});

test('a failure to collect metrics is a 500, not a crash', async () => {
  const { get } = await serve({ metrics: ANY_PORT }, { ...healthy, metrics: () => Promise.reject(new Error('no')) });
  expect(await get('/metrics')).toEqual([500, 'failed; see the log\n']);
});

test('a taken address that the user chose is an error that names the flag', async () => {
  const { address } = await takenAddress();
  await expect(serve({ metrics: address })).rejects.toThrow(/EADDRINUSE.*--metrics-bind-address/);
});

test('a taken default address is a warning, and the other listener opens', async () => {
  const { address } = await takenAddress();
  const { logs, get } = await serve({ health: { ...address, isDefault: true }, metrics: ANY_PORT });
  expect(logs[0]).toMatchObject({ level: 40, msg: expect.stringContaining('--health-probe-bind-address') });
  expect(await get('/metrics')).toEqual([200, 'up 1\n']);
});

test("a default address gives way to the user's choice of the same port", async () => {
  const { address, release } = await takenAddress();
  release();
  const { get } = await serve({ health: { ...address, isDefault: true }, metrics: address });
  expect(await get('/metrics')).toEqual([200, 'up 1\n']);
});
