import { expect, test } from 'vitest';
import { ApiError } from '../../src/kube/errors.js';
import { RetryLimit } from '../../src/runtime/retry-limit.js';
import { LostRace } from '../../src/runtime/task.js';
import { WorkQueue } from '../../src/runtime/work-queue.js';
import { manualIo } from './manual-io.js';

const answered = (status: number) => new ApiError(`HTTP ${status}`, { status, reason: 'Unknown' });
const STALLED = 'Stalled until the next change or resync (--max-num-requeues=1): HTTP 500';

/** Plays a script of steps such as "add a", and returns what can be seen of the queue afterwards. */
async function play(script: string, { maxRequeues = undefined, yields = false, ...options } = {}) {
  const requeues = maxRequeues === undefined ? undefined : new RetryLimit(maxRequeues);
  const { io, timers, failures, fireTimers, delivered } = manualIo({ requeues, yields: () => yields });
  const queue = new WorkQueue(io, options);
  const pending = new Map();
  const start = () => {
    const started = [];
    for (const key of queue.take()) {
      started.push(key);
      queue.write(key, new Promise((resolve, reject) => pending.set(key, { resolve, reject })), '1');
    }
    return started;
  };
  const steps = {
    add: (...keys) => keys.forEach((key) => queue.add(key)),
    addNow: (key) => queue.addNow(key),
    forget: (key) => queue.forget(key),
    start,
    written: (key, resourceVersion = '2') => pending.get(key).resolve({ metadata: { resourceVersion } }),
    refused: (key, status = '500') => pending.get(key).reject(answered(Number(status))),
    lost: (key) => pending.get(key).reject(new LostRace(undefined)),
    wait: fireTimers,
    renew: () => requeues.renew(),
  };
  for (const [name, ...words] of script.split(', ').map((step) => step.split(' '))) {
    steps[name](...words);
    await delivered();
  }
  return { idle: queue.idle, errors: queue.errors, logged: failures, timers: timers.length, starts: start() };
}

const ONCE = 'add a, start, refused a';
const TWICE = `${ONCE}, wait, start, refused a`;
const limited = { maxRequeues: 1 };

test.each([
  ['a key that is added twice starts once', 'add a b a', {}, { starts: ['a', 'b'] }],
  ['four keys run at a time', 'add a b c d e', {}, { starts: ['a', 'b', 'c', 'd'] }],
  ['or as many as the owner allows', 'add a b c', { maxInFlight: 2 }, { starts: ['a', 'b'] }],
  ['a key that ends makes room', 'add a b, start, written a', { maxInFlight: 1 }, { starts: ['b'] }],
  ['nothing starts in a turn that has had its share', 'add a', { yields: true }, { starts: [], idle: false }],
  ['no key runs twice at once', 'add a, start, add a', {}, { starts: [], idle: false }],
  ['not even one that was forgotten meanwhile', 'add a, start, forget a, addNow a', {}, { starts: [] }],
  ['a written key is looked at again', 'add a, start, written a', {}, { starts: ['a'], timers: 0 }],
  ['a write that had no effect backs off', 'add a, start, written a 1', {}, { starts: [], timers: 1, errors: [] }],
  ['a failed key backs off, and no other', `${ONCE}, add a b`, {}, { starts: ['b'], errors: ['HTTP 500'] }],
  ['the queue is not idle meanwhile', ONCE, {}, { idle: false }],
  ['the key starts again when its backoff ends', `${ONCE}, wait`, {}, { starts: ['a'] }],
  ['or when it is added to start now', `${ONCE}, addNow a`, {}, { starts: ['a'] }],
  ['an ended backoff frees no later run', `${ONCE}, addNow a, start, wait, add a`, {}, { starts: [] }],
  ['the same failure is logged once', TWICE, {}, { logged: ['HTTP 500'] }],
  ['a success clears the error', `${ONCE}, wait, start, written a`, {}, { errors: [] }],
  ['so does forgetting the key', `${ONCE}, forget a`, {}, { errors: [], starts: ['a'] }],
  ['a lost race is retried at once, and is no error', 'add a, start, lost a', {}, { starts: ['a'], errors: [] }],
  ['a second in a row backs off', 'add a, start, lost a, start, lost a', {}, { starts: [], timers: 1 }],
  ['with no limit, retries go on', `${TWICE}, wait`, {}, { starts: ['a'] }],
  ['a key within its limit is retried', `${ONCE}, wait`, limited, { starts: ['a'], errors: ['HTTP 500'] }],
  ['one past it stalls, with no timer', TWICE, limited, { starts: [], timers: 0, errors: [STALLED] }],
  ['a new round resumes it, still reported', `${TWICE}, renew`, limited, { starts: ['a'], errors: [STALLED] }],
  ['with as many retries again', `${TWICE}, renew, start, refused a, wait`, limited, { starts: ['a'] }],
  ['a change during the last try gets its own', `${ONCE}, wait, start, renew, refused a`, limited, { timers: 1 }],
  ['a busy server uses up no retry', `${ONCE}, wait, start, refused a 429, wait`, limited, { starts: ['a'] }],
  ['nor does one that is away', `${ONCE}, wait, start, refused a 0, wait`, limited, { starts: ['a'] }],
])('%s', async (_promise, script, options, expected) => {
  expect(await play(script, options)).toMatchObject(expected);
});

test.each([
  [1, {}, 25],
  [4, {}, 200],
  [20, {}, 10_000],
  [20, { maxBackoffMs: 60 }, 60],
])('after %i failures with %o, the backoff is half to all of %i ms', (failures, options, ceilingMs) => {
  const task = new WorkQueue(manualIo().io, options).taskOf('a');
  const delayMs = Array.from({ length: failures }, () => task.nextBackoffMs()).at(-1);
  expect(delayMs).toBeGreaterThanOrEqual(ceilingMs / 2);
  expect(delayMs).toBeLessThanOrEqual(ceilingMs);
});

test.each([[true], [false]])('an owner that decides for itself is told that the key changed: %s', async (changes) => {
  const { io, delivered } = manualIo();
  const queue = new WorkQueue(io);
  const told = [];
  queue.add('a');
  queue.process('a', Promise.resolve(7), (outcome, changed) => told.push(outcome, changed));
  if (changes) queue.add('a');
  await delivered();
  expect([...told, queue.idle]).toEqual([{ ok: true, value: 7 }, changes, true]);
});
