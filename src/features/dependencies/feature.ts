import type { FeatureFactory } from '../feature.js';
import { dependencyGate } from './gate.js';
import { leftDataCondition } from './left-data.js';
import { WatchedReferences } from './watched-references.js';

/** Keeps `caches.references` up to date, and holds a dependency back from removal while a member may still use it. */
export const feature: FeatureFactory = () => ({
  start: (manager) => {
    const { caches, gates, conditionSources } = manager;
    caches.references = new WatchedReferences(manager);
    gates.push(dependencyGate(caches));
    conditionSources.push(leftDataCondition(manager));
  },
});
