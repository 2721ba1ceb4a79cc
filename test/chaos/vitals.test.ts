import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Child } from '../../src/tools/sandbox/child.js';
import { TempDir } from '../../src/tools/sandbox/temp-dir.js';
import { staleKeys, vitalsOf } from './vitals.js';

const LEAKY = `
  const [map, set] = [new Map(), new Set()];
  process.on('SIGUSR2', () => {
    map.set('configmaps/a/kept-n1', 0).set('configmaps/a/gone-n12', 0);
    set.add('policy-n3-wds1-0');
    new Set(['garbage-n4']);
    setInterval(() => {}, 1e6).unref();
    console.log('leaked');
  });
  setInterval(() => {}, 1e6);
  console.log('ready');`;

test("a process's vitals show leaked entries, timers and names, and no garbage", async () => {
  const dir = new TempDir('vitals-');
  const preload = `--import=${new URL('vitals-on-signal.js', import.meta.url).href}`;
  const child = new Child(process.execPath, [preload, '--eval', LEAKY], join(dir.path, 'log'));
  onTestFinished(() => child.stop());
  await child.waitUntil(() => child.log().includes('ready'));
  await vitalsOf(child);
  const before = await vitalsOf(child);
  child.signal('SIGUSR2');
  await child.waitUntil(() => child.log().includes('leaked'));
  const after = await vitalsOf(child);

  expect([after.entries - before.entries, after.timers - before.timers]).toEqual([3, 1]);
  expect(staleKeys(after, ['a/kept-n1', 'steady-0'])).toEqual(['policy-n3-wds1-0', 'configmaps/a/gone-n12']);
});
