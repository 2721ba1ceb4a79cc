import { Reflector, type ReflectorSink } from '../kube/reflector.js';
import type { Cache, Cached } from './cache.js';

/** Lists and watches into a cache. `run` takes the steps of each batch, and may spread them over several turns. */
export function follow<T extends Cached>(
  cache: Cache<T>,
  run: (steps: Iterator<void>) => Promise<void> = runAtOnce,
  health: ReflectorSink<T>['health'] = (error) => cache.setHealth(error),
): Reflector<T> {
  const { client, type, ...options } = cache.source;
  const sink: ReflectorSink<T> = {
    replace: (items, list) => run(cache.replace(items, list)),
    apply: (events, revision) => run(cache.apply(events, revision)),
    health,
  };
  const reflector = new Reflector(client, type, sink, options);
  cache.refresher = reflector;
  reflector.start();
  return reflector;
}

function runAtOnce(steps: Iterator<void>): Promise<void> {
  while (!steps.next().done);
  return Promise.resolve();
}
