import { setImmediate as nextTurn } from 'node:timers/promises';

/** An `Io` whose timers fire only when the test says so. */
export function manualIo(more = {}) {
  const timers: { fire: () => void }[] = [];
  const failures: string[] = [];
  const io = {
    run: (work, onOutcome) =>
      void work.then(
        (value) => onOutcome({ ok: true, value }),
        (error) => onOutcome({ ok: false, error }),
      ),
    after: (_delayMs, callback) => {
      const timer = { fire: callback };
      timers.push(timer);
      return () => (timer.fire = () => undefined);
    },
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
