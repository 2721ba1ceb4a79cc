import { Redis } from 'ioredis';
import type { RedisServer } from '../../src/tools/sandbox/redis.js';
import type { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { eventually, until } from './eventually.js';

export const MASTER = 'bindery';

/** Sends one command as an administrator. */
export async function command({ port }: { port: number }, name: string, ...args: (string | number)[]): Promise<any> {
  const client = new Redis({ host: '127.0.0.1', port, protocol: 2, lazyConnect: true, retryStrategy: () => null });
  client.on('error', () => undefined);
  try {
    await client.connect();
    return await client.call(name, ...args);
  } finally {
    client.disconnect();
  }
}

/** A master, its replica and a Sentinel. */
export async function startSentinel(sandbox: Sandbox, name = 'ha') {
  const first = await sandbox.startRedis(`${name}-1`);
  const second = await sandbox.startRedis(`${name}-2`, { config: [`replicaof 127.0.0.1 ${first.port}`] });
  await until(async () => /master_link_status:up/.test(await command(second, 'INFO', 'replication')));
  const config = [
    `sentinel monitor ${MASTER} 127.0.0.1 ${first.port} 1`,
    `sentinel down-after-milliseconds ${MASTER} 1000`,
    `sentinel failover-timeout ${MASTER} 3000`,
  ];
  const sentinel = await sandbox.startRedis(`${name}-sentinel`, { sentinel: true, config });
  const master = async (): Promise<RedisServer> => {
    const [, port] = await command(sentinel, 'SENTINEL', 'get-master-addr-by-name', MASTER);
    return Number(port) === first.port ? first : second;
  };
  /** Resolves once the other server is the master. */
  const failOver = async () => {
    const old = await master();
    await eventually(() => command(sentinel, 'SENTINEL', 'failover', MASTER));
    await until(async () => (await master()) !== old);
  };
  return {
    url: `redis+sentinel://127.0.0.1:${sentinel.port}/${MASTER}`,
    sentinel,
    nodes: [first, second],
    master,
    failOver,
  };
}
