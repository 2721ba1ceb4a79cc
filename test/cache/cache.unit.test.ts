import { setImmediate as nextPass } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import type { KubeObject } from '../../src/api/object.js';
import { BINDINGS } from '../../src/api/well-known.js';
import { Cache } from '../../src/cache/cache.js';
import type { KubeClient } from '../../src/kube/client.js';

/** Objects are written as "name@version". */
function object(text: string) {
  const [name, resourceVersion] = text.split('@');
  return { metadata: { name, uid: name, resourceVersion } } as KubeObject;
}

const slim = ({ metadata }: KubeObject) => ({ key: metadata.name, resourceVersion: metadata.resourceVersion });

/** A cache that has listed a@5 at revision 10. */
function listed() {
  const currentRevision = vi.fn<() => Promise<string>>();
  const cache = new Cache({ client: { currentRevision } as unknown as KubeClient, type: BINDINGS, slim });
  const relist = vi.fn();
  cache.refresher = { relist, settle: () => Promise.resolve() };
  const listing = (items: string[], revision: number, startedAt = performance.now()) =>
    cache.replace(items.map(object).map(slim), { resourceVersion: `${revision}`, startedAt });
  const list = (...args: Parameters<typeof listing>) => void [...listing(...args)];
  const watch = (text: string, deleted = false) =>
    void [...cache.apply([{ deleted, object: object(text) }], object(text).metadata.resourceVersion)];
  const probe = (revision: number) => {
    currentRevision.mockResolvedValueOnce(`${revision}`);
    cache.catchUp();
    return nextPass();
  };
  list(['a@5'], 10, 0);
  const held = () => [...cache.items.values()].map(({ key, resourceVersion }) => `${key}@${resourceVersion}`);
  const forgetA = () => cache.forget(cache.items.get('a')!);
  return { cache, listing, list, watch, probe, held, forgetA, relist, currentRevision };
}

test('a slow watch does not take back the reply to a write', () => {
  const { cache, watch, held } = listed();
  cache.observe(object('a@20'));
  watch('a@12');
  watch('a@13', true);
  expect(held()).toEqual(['a@20']);
  watch('a@21', true);
  expect(held()).toEqual([]);
});

test("the watch's echo of a write is not taken apart again", () => {
  const { cache, watch, held } = listed();
  const slimmed = vi.spyOn(cache.source, 'slim');
  cache.observe(object('a@20'));
  watch('a@20');
  expect([held(), slimmed.mock.calls.length]).toEqual([['a@20'], 1]);
  watch('a@21');
  expect([held(), slimmed.mock.calls.length]).toEqual([['a@21'], 2]);
  cache.observe(object('a@30'));
  watch('b@30');
  expect(held()).toEqual(['a@30', 'b@30']);
});

test('a slow reply does not bring back what the watch saw deleted', () => {
  const { cache, watch, held } = listed();
  watch('a@13', true);
  cache.observe(object('a@12'));
  expect(held()).toEqual([]);
});

test('neither a slow watch nor a slow reply brings back what was found gone, but a new object arrives', () => {
  const { cache, watch, held, forgetA } = listed();
  cache.observe(object('a@20'));
  forgetA();
  watch('a@12');
  cache.observe(object('a@15'));
  watch('a@20');
  expect(held()).toEqual([]);
  watch('a@21', true);
  watch('a@22');
  expect(held()).toEqual(['a@22']);
});

test('an item is not forgotten once something newer has been heard', () => {
  const { cache, watch, held } = listed();
  const old = cache.items.get('a')!;
  watch('a@12');
  cache.forget(old);
  expect(held()).toEqual(['a@12']);
});

test('a list does not undo what was learned while it ran', () => {
  const { cache, list, held, forgetA } = listed();
  cache.observe(object('b@20'));
  cache.observe(object('c@21'));
  forgetA();
  list(['a@5', 'b@12'], 15, 0);
  expect(held()).toEqual(['b@20', 'c@21']);
});

test('a later list is followed even if it goes back', () => {
  const { cache, list, watch, held, forgetA } = listed();
  cache.observe(object('b@20'));
  forgetA();
  list(['a@2'], 3);
  expect(held()).toEqual(['a@2']);
  watch('a@4');
  expect(held()).toEqual(['a@4']);
});

test('the cache counts as caught up only once the watch has reached the fence', async () => {
  const { cache, watch, probe } = listed();
  await probe(15);
  watch('a@14');
  expect(cache.asOf).toBe(0);
  watch('a@15');
  expect(cache.asOf).toBeGreaterThan(0);
});

test('a list passes the fence only once all of it is in', async () => {
  const { cache, listing, probe } = listed();
  const steps = listing(['b@12', 'a@14'], 15, 0);
  steps.next();
  await probe(15);
  expect(cache.asOf).toBe(0);
  Array.from(steps);
  expect(cache.asOf).toBeGreaterThan(0);
});

test('a fence behind the cache means a restore, and causes a relist', async () => {
  const { cache, probe, relist } = listed();
  await probe(3);
  expect(cache.asOf).toBe(0);
  expect(relist).toHaveBeenCalledOnce();
});

test('a failed probe leaves the cache in doubt, and the next one works', async () => {
  const { cache, probe, currentRevision } = listed();
  currentRevision.mockRejectedValueOnce(new Error('unreachable'));
  cache.catchUp();
  await nextPass();
  expect(cache.asOf).toBe(0);
  await probe(10);
  expect(cache.asOf).toBeGreaterThan(0);
});

test.each([
  ['an addition', 'b@12', false, ['a@5', 'b@12'], [undefined, '12']],
  ['an edit', 'a@12', false, ['a@12'], ['5', '12']],
  ['a deletion', 'a@12', true, [], ['5', undefined]],
])('%s on which a listener throws is routed again by the list that follows', (_what, event, deleted, items, change) => {
  const { cache, watch, list } = listed();
  const heard: unknown[] = [];
  cache.removeAllListeners().on('change', () => {
    throw new Error('broken');
  });
  expect(() => watch(event, deleted)).toThrow('broken');
  cache
    .removeAllListeners()
    .on('change', ({ before, after }) => heard.push([before?.resourceVersion, after?.resourceVersion]));
  list(items, 12);
  list(items, 12);
  expect(heard).toEqual([change]);
});

test('a change on which a listener always throws holds up no other, and is routed once it can be', () => {
  const { cache, watch } = listed();
  const heard: unknown[] = [];
  let broken = true;
  cache.removeAllListeners().on('change', ({ after }) => {
    if (broken && after?.key === 'a') throw new Error('broken');
    heard.push(after?.key);
  });
  expect(() => cache.observe(object('a@12'))).toThrow('broken');
  watch('a@12');
  watch('b@13');
  broken = false;
  watch('c@14');
  expect(heard).toEqual(['b', 'c', 'a']);
});

test('a first list on which a listener throws is announced as the first again', () => {
  const cache = new Cache({ client: {} as KubeClient, type: BINDINGS, slim });
  const list = () => [...cache.replace([], { resourceVersion: '1', startedAt: 0 })];
  const onHealth = vi.fn().mockImplementationOnce(() => {
    throw new Error('broken');
  });
  cache.removeAllListeners().on('health', onHealth);
  expect(list).toThrow('broken');
  list();
  list();
  expect(onHealth.mock.calls).toEqual([[true], [true], [false]]);
});
