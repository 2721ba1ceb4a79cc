import { afterAll, beforeAll, beforeEach, onTestFinished } from 'vitest';
import type { RedisServer } from '../../../../src/tools/sandbox/redis.js';
import { Sandbox } from '../../../../src/tools/sandbox/sandbox.js';
import { TcpProxy } from '../../../support/tcp-proxy.js';
import { expectShared, RecordingTenant } from '../../../support/tenants.js';

export let sandbox: Sandbox;
export let redis: RedisServer;
let groups = 0;
export let group: string;

beforeAll(async () => {
  sandbox = await Sandbox.start();
  redis = await sandbox.startRedis();
});
afterAll(() => sandbox.close());
beforeEach(() => void (group = `group-${++groups}`));

export const join = (id: string, url = redis.url) => new RecordingTenant().joinRedis(id, group, { url });

export async function joinThree(url = redis.url) {
  const tenants = [join('a', url), join('b', url), join('c', url)] as const;
  await expectShared(...tenants);
  for (const listener of tenants) listener.gains = listener.losses = 0;
  return tenants;
}

export async function joinThroughProxy(id: string, timing?: { leaseMs: number; renewMs: number }) {
  const proxy = await TcpProxy.start(redis.port);
  onTestFinished(() => proxy.close());
  return {
    proxy,
    listener: new RecordingTenant().joinRedis(id, group, { url: `redis://127.0.0.1:${proxy.port}` }, timing),
  };
}

export const moves = (tenants: readonly RecordingTenant[]) => tenants.reduce((sum, { losses }) => sum + losses, 0);
export const firstShard = ({ leases }: RecordingTenant) => [...leases][0]!;
