import type { Hub } from '../cache/caches.js';
import { LiveReads, type ConfirmedFacts } from './live-reads.js';

const MAX_ROUNDS = 4;

export interface Confirmed<T> {
  readonly result: T;
  /** Why some fact was `unknown`. */
  readonly error: string | undefined;
}

/**
 * Answers a question from consistent reads that were all true at one moment.
 *
 * The question is first put to the caches, to learn what it depends on. Objects are then read, and after them their
 * context (policies, namespaces, clusters). Context that is unchanged from before the objects were read held while they
 * were; otherwise the round is repeated. Whatever could not be read, or would not hold still, is `unknown`.
 */
export async function confirm<T>(
  hub: Hub,
  question: (facts: ConfirmedFacts) => T,
  options: { bodies?: boolean } = {},
): Promise<Confirmed<T>> {
  const readings = new LiveReads(hub, options.bodies ?? false);
  question(readings.facts('guess'));
  for (let round = 1; ; round += 1) {
    await readings.readAll();
    if (round < MAX_ROUNDS) question(readings.facts('guess'));
    if (round === MAX_ROUNDS || readings.complete) {
      return { result: question(readings.facts('strict')), error: readings.error };
    }
  }
}
