// Every actor with a message runs in the same pass of the event loop, so many short turns can add up to a long one.
const PASS_MS = 30;

let passStartedAt: number | undefined;

/** Whether timers and sockets have waited long enough that further work should be left to the next pass. */
export function loopIsOverdue(): boolean {
  const now = performance.now();
  if (passStartedAt === undefined) {
    passStartedAt = now;
    // Queued before any turn that is put off, so it runs first in the next pass.
    setImmediate(() => (passStartedAt = undefined));
  }
  return now - passStartedAt > PASS_MS;
}
