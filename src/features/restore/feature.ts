import { isRestore } from '../../api/stash.js';
import type { FeatureFactory } from '../feature.js';
import { holdForRestore } from './gate.js';

/** Keeps an object from a cluster until the Stash restore that it names has succeeded there. */
export const feature: FeatureFactory = () => ({
  start: ({ gates, services }) => {
    gates.push({
      holdAdd: (object, { cluster }) => holdForRestore(services, object, cluster),
      needsStatus: isRestore,
    });
  },
});
