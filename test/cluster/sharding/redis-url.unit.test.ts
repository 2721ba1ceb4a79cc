import { expect, test } from 'vitest';
import { replicationFrom } from '../../../cluster/replication.js';
import { parseRedisUrl } from '../../../cluster/sharding/redis-url.js';
import { parseDurationMs } from '../../../src/util/duration.js';

test.each([
  ['redis://cache', { host: 'cache', port: 6379, db: 0 }, 'redis://cache'],
  ['redis://me:p%40ss@cache:7000/2\n', { username: 'me', password: 'p@ss', port: 7000, db: 2 }, 'redis://cache:7000'],
  ['redis://:p@ss@[::1]:7000', { username: undefined, password: 'p@ss', host: '::1' }, 'redis://[::1]:7000'],
  ['rediss://cache', { tls: { servername: 'cache' } }, 'rediss://cache'],
  [
    'redis+sentinel://:pw@s1,s2:1/main/3?sentinelPassword=other',
    {
      name: 'main',
      db: 3,
      password: 'pw',
      sentinelPassword: 'other',
      sentinels: [
        { host: 's1', port: 26379 },
        { host: 's2', port: 1 },
      ],
    },
    'redis+sentinel://s1,s2:1/main',
  ],
])('%j is read, and printed without credentials', (url, options, label) => {
  expect(parseRedisUrl({ url })).toMatchObject({ options, label });
});

test.each([
  ['http://:hunter2@cache', 'is not a Redis URL'],
  ['redis://:hunter2/x@cache', 'is not a Redis URL'],
  ['redis://:hunter2', 'bad host or port'],
  ['redis://:hunter2%@cache', 'starts no escape'],
  ['redis://:hunter2@a,b', 'several hosts'],
  ['redis://:hunter2@cache/zero', 'not a database number'],
  ['redis://cache?password=hunter2', 'has a parameter'],
  ['redis+sentinel://:hunter2@cache', 'Sentinel master'],
])('%s is refused without its password', (url, cause) => {
  expect(() => parseRedisUrl({ url })).toThrow(cause);
  expect(() => parseRedisUrl({ url })).not.toThrow('hunter2');
});

test('a lease must outlast several heartbeats, and a shorter one is renewed more often', () => {
  expect(replicationFrom({})).toMatchObject({ leaseMs: 3_000, renewMs: 500 });
  expect(replicationFrom({ leaseMs: 1_000 })).toMatchObject({ renewMs: 250 });
  expect(() => replicationFrom({ leaseMs: 1_000, renewMs: 500 })).toThrow('--lease-renew-interval');
  expect(() => replicationFrom({ replicaId: 'a b' })).toThrow('"a b" is not valid');
});

test.each([
  ['500ms', 500],
  ['1.5s', 1_500],
  ['1h30m', 5_400_000],
  ['3', undefined],
  ['-1s', undefined],
  ['', undefined],
])('the duration %j is %j ms', (text, expected) => expect(parseDurationMs(text)).toBe(expected));
