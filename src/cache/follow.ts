import { Reflector, type ReflectorSink } from '../kube/reflector.js';
import type { Cache, Cached } from './cache.js';

/** Lists and watches into a cache, with no actor. An informer overrides `sink`, to spread each batch over its turns. */
export function follow<T extends Cached>(cache: Cache<T>, sink: Partial<ReflectorSink<T>> = {}): Reflector<T> {
  const { client, type, ...options } = cache.source;
  const direct: ReflectorSink<T> = {
    replace: (items, list) => runAtOnce(cache.replace(items, list)),
    apply: (events, revision) => runAtOnce(cache.apply(events, revision)),
    health: (error) => cache.setHealth(error),
  };
  const reflector = new Reflector(client, type, { ...direct, ...sink }, options);
  cache.refresher = reflector;
  reflector.start();
  return reflector;
}

function runAtOnce(steps: Iterator<void>): Promise<void> {
  while (!steps.next().done);
  return Promise.resolve();
}
