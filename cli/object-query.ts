import { throughEnvelope, type Query } from '../src/tools/query/explain/explain.js';
import { resolveType } from '../src/tools/query/explain/resolve-type.js';
import { Observer } from '../src/tools/query/observer.js';
import { withServers, type HubFlags } from './hub-flags.js';
import { namespaceFrom } from './namespace.js';
import { warn, withActivity } from './output.js';

export interface ObjectFlags extends HubFlags {
  namespace?: string;
  cluster?: string;
}

/** Reads what the delivery of any one object rests on, and then asks about the object that the arguments name. */
export async function askAboutObject<T>(
  words: readonly (string | undefined)[],
  flags: ObjectFlags,
  ask: (observer: Observer, query: Query) => Promise<T>,
): Promise<T> {
  const [what = '', second] = words;
  const [kind, name, ...more] = [...what.split('/'), ...(second === undefined ? [] : [second])];
  if (!kind || !name || more.length > 0)
    throw new Error('Name one object as KIND/NAME or KIND NAME, such as deploy/web.');
  return withServers(flags, (servers) =>
    withActivity(async (onActivity) => {
      const observer = await Observer.open(servers, { onActivity, onWarning: warn });
      const { caches } = observer;
      const type = resolveType(caches.catalog, kind);
      await Promise.all([
        observer.load(caches.clusters),
        observer.load(caches.works),
        observer.loadOptional(caches.bindings),
        observer.loadOptional(caches.transforms),
        observer.load(caches.properties),
        caches.policyIndex.overriding.size > 0 && observer.loadOptional(caches.overrides),
      ]);
      const query = { type, namespace: await namespaceFrom(flags), name, cluster: flags.cluster };
      return ask(observer, throughEnvelope(caches, query));
    }),
  );
}
