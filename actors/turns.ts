// Every actor with a message runs in the same pass of the event loop, so many short turns can add up to a long one.
const PASS_MS = 30;
// Waking thousands at once would spend each pass on the messages that wake them.
const WOKEN_PER_PASS = 64;

let passStartedAt: number | undefined;
let wakingSoon = false;
/** Those who have waited longest come first. */
const waiting = new Set<() => void>();

/** Whether timers and sockets have waited long enough that further work should be left to a later pass. */
export function loopIsOverdue(): boolean {
  const now = performance.now();
  if (passStartedAt === undefined) {
    passStartedAt = now;
    // Queued before any turn that is put off, so it runs first in the next pass.
    setImmediate(() => (passStartedAt = undefined));
  }
  return now - passStartedAt > PASS_MS;
}

/** `wake` keeps its place until it leaves. Once it is near the head, it is called in each pass. */
export function joinQueue(wake: () => void): void {
  waiting.add(wake);
  if (wakingSoon) return;
  wakingSoon = true;
  setImmediate(wakeSome);
}

export function leaveQueue(wake: () => void): void {
  waiting.delete(wake);
}

function wakeSome(): void {
  let woken = 0;
  for (const wake of waiting) {
    wake();
    if (++woken === WOKEN_PER_PASS) break;
  }
  wakingSoon = waiting.size > 0;
  if (wakingSoon) setImmediate(wakeSome);
}
