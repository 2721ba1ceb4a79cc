import { setTimeout as delay } from 'node:timers/promises';
import { Contents } from './contents.js';
import type { Observer } from './observer.js';
import { readProgress, type Progress } from './progress.js';

const LEAST_PAUSE_MS = 20;
// No watch tells when a type comes to be served, or when a read that failed would succeed.
const RETRY_MS = 2_000;

/** The policies' progress now, and again after each change. Changes that come meanwhile are merged. */
export async function* followProgress(observer: Observer): AsyncGenerator<Progress[], never> {
  const contents = new Contents(observer.caches);
  let discoveredAt = performance.now();
  for (;;) {
    const startedAt = performance.now();
    const progress = await readProgress(observer, contents);
    const costMs = performance.now() - startedAt;
    yield progress;
    await delay(Math.min(Math.max(costMs, LEAST_PAUSE_MS), RETRY_MS));
    const hasProblems = progress.some(({ errors, unknown }) => errors.length + unknown.length > 0);
    await observer.nextChange(hasProblems ? RETRY_MS : undefined);
    if (performance.now() - discoveredAt < RETRY_MS) continue;
    await observer.rediscover();
    discoveredAt = performance.now();
  }
}
