import { setImmediate as nextTurn } from 'node:timers/promises';

/** An `Io` whose timers fire only when the test says so. */
export function manualIo(more = {}) {
  const timers: { delayMs: number; fire: () => void }[] = [];
  const failures: string[] = [];
  const io = {
    run: (work, onOutcome) =>
      void work.then(
        (value) => onOutcome({ ok: true, value }),
        (error) => onOutcome({ ok: false, error }),
      ),
    after: (delayMs, fire) => void timers.push({ delayMs, fire }),
    soon: (callback) => queueMicrotask(callback),
    yields: () => false,
    note: () => undefined,
    fail: (text) => void failures.push(text),
    ...more,
  };
  return {
    io,
    timers,
    failures,
    fireTimers: () => timers.splice(0).forEach(({ fire }) => fire()),
    /** Resolves when the outcomes of all settled work have been delivered. */
    delivered: () => nextTurn(),
  };
}
