// A type may be watched in several parts, so tests speak of which types are watched, and never of how many watches.
import { expect } from 'vitest';
import { eventually } from './eventually.js';
import type { FaultProxy } from './proxy.js';

/** What a controller watches from its start. */
export const WATCHED_FROM_START = [
  'apiservices',
  'bindingpolicies',
  'bindings',
  'combinedstatuses',
  'customresourcedefinitions',
  'customtransforms',
  'envelopes',
  'kindprofiles',
  'overrides',
  'managedclusters',
  'manifestworks',
  'namespaces',
  'statuscollectors',
  'workstatuses',
];

/** What it watches once it has a policy, which selects these types. */
export const watchedFor = (...types: string[]) => [...WATCHED_FROM_START, ...types];

/** Waits until these types are watched, and no other. */
export function expectWatched(types: string[], ...proxies: FaultProxy[]) {
  return eventually(() => {
    const watched = proxies.flatMap(({ openWatches }) => openWatches.map(({ path }) => path.split('/').at(-1)));
    expect([...new Set(watched)].sort()).toEqual(types.toSorted());
  });
}

/** The path and selectors of each open watch. Two that are equal watch the same objects. */
export function watchScopes(...proxies: FaultProxy[]): string[] {
  const scopes = proxies.flatMap(({ openWatches }) =>
    openWatches.map(({ url }) => {
      const { pathname, searchParams } = new URL(url, 'https://127.0.0.1');
      return [pathname, searchParams.get('labelSelector'), searchParams.get('fieldSelector')].join(' ');
    }),
  );
  return scopes.sort();
}
