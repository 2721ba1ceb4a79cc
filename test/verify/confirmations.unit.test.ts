import { expect, test } from 'vitest';
import { Confirmations } from '../../src/verify/confirmations.js';

/** Plays steps such as `ask a`, with an `Io` whose reads and timers end only when a step says so. */
function play(script: string) {
  const reads: { batch: string[]; end?: (outcome: unknown) => void }[] = [];
  const [batches, changed, timers]: [string[], string[], (() => void)[]] = [[], [], []];
  const io = {
    run: (_work, onResult) => (reads.at(-1)!.end = onResult),
    after: (_delayMs, callback) => timers.push(callback),
    fail: () => undefined,
  };
  const confirmations = new Confirmations<string>(io as never, {
    batchSize: 2,
    read: (batch) => {
      reads.push({ batch: [...batch] });
      batches.push(batch.join(''));
      return new Promise(() => undefined);
    },
    onChange: (question) => changed.push(question),
  });
  const answer = (yes: boolean, error?: string) => {
    const { batch, end } = reads.shift()!;
    end!({ ok: true, value: { result: batch.map(() => yes), error } });
  };
  const steps = {
    ask: (keys, queue) => [...keys].forEach((key) => confirmations.ask(key, key, queue)),
    read: () => confirmations.reconcile(),
    yes: () => answer(true),
    no: (error) => answer(false, error),
    reject: (error) => reads.shift()!.end!({ ok: false, error: new Error(error) }),
    revoke: (key) => confirmations.revoke(key),
    revokeAll: () => confirmations.revokeAll(),
    recover: () => confirmations.recover(),
    wait: () => timers.splice(0).forEach((timer) => timer()),
  };
  for (const [step, ...words] of script.split(', ').map((each) => each.split(' '))) steps[step!](...words);
  const { idle, error } = confirmations;
  return { a: confirmations.get('a')?.state, batches, changed: changed.join(''), idle, error };
}

test.each([
  ['nothing is confirmed while it is read', 'ask a, read', { a: 'reading', idle: false }],
  ['an answer is kept, and told', 'ask a, read, yes, wait', { a: 'confirmed', changed: 'a', idle: true }],
  ['a question is read once', 'ask a, read, ask a, yes, ask a, read', { batches: ['a'] }],
  ['one batch is read at a time', 'ask abc, read, read', { batches: ['ab'] }],
  ['the oldest are read first', 'ask cba, read, yes, read', { batches: ['cb', 'a'] }],
  ['a queue waits for no other', 'ask bcd, read, ask a urgent, read', { batches: ['bc', 'a'] }],
  ['a key in two queues is read once', 'ask a, ask a urgent, read', { batches: ['a'] }],
  ['a revoked question is not read', 'ask ab, revoke a, read', { batches: ['b'] }],
  ['a revoked answer is forgotten', 'ask a, read, yes, revokeAll', { a: undefined }],
  ['an answer begun before a revocation is void', 'ask a, read, revokeAll, yes', { a: undefined, changed: 'a' }],
  ['it does not answer the same question asked again', 'ask a, read, revoke a, ask a, yes', { a: 'queued' }],
  ['reads begun after a revocation count', 'ask a, revokeAll, read, yes', { a: 'confirmed' }],
  ['a refusal waits out a backoff', 'ask a, read, no, revokeAll, ask a, read', { batches: ['a'], idle: false }],
  ['it is then forgotten, and told', 'ask a, read, no, wait', { a: undefined, changed: 'aa', idle: true }],
  ['it holds no other question up', 'ask b, read, no, ask a, read, yes', { a: 'confirmed' }],
  ['its backoff spares a later answer', 'ask a, read, no, revoke a, ask a, read, yes, wait', { a: 'confirmed' }],
  ['the error outlasts the backoff', 'ask a, read, no 403, wait', { error: '403' }],
  ['until the owner has nothing to confirm', 'ask a, read, no 403, recover', { error: undefined }],
  ['a failed read confirms nothing', 'ask a, read, reject down', { a: 'refused', error: 'down', idle: false }],
  [
    'it can be asked again later',
    'ask a, read, reject down, wait, ask a, read, yes',
    { a: 'confirmed', error: undefined },
  ],
])('%s', (_promise, script, expected) => {
  expect(play(script)).toMatchObject(expected);
});
