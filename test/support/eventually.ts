import { setTimeout as delay } from 'node:timers/promises';

const TIMEOUT_MS = 45_000;
const FIRST_POLL_MS = 25;
const LONGEST_POLL_MS = 200;

/** Runs `check` until it stops throwing, and returns its result. On timeout, throws its last error. */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = TIMEOUT_MS): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  // Most checks are requests, which take CPU from the work that they wait for, so they come ever less often.
  for (let pollMs = FIRST_POLL_MS; ; pollMs = Math.min(pollMs * 1.3, LONGEST_POLL_MS)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await delay(pollMs);
  }
}

type Falsy = false | 0 | '' | null | undefined;

/** Runs `read` until it gives something truthy, and returns that. */
export function until<T>(read: () => T | Falsy | Promise<T | Falsy>, timeoutMs = TIMEOUT_MS): Promise<T> {
  // Made here so that its stack points at the caller.
  const timeout = new Error(`Still not true after ${timeoutMs} ms: ${read.toString()}`);
  return eventually(async () => {
    const value = await read();
    if (!value) throw timeout;
    return value;
  }, timeoutMs);
}
