import type { FeatureFactory } from '../src/features/feature.js';

/** Every feature, one to a line, in the order in which their gates are asked. No other core file imports one. */
export const FEATURES: readonly (() => Promise<{ feature: FeatureFactory }>)[] = [
  () => import('../src/features/guards/feature.js'),
  () => import('../src/features/hosting/feature.js'),
  () => import('../src/features/envelopes/feature.js'),
  () => import('../src/features/overrides/feature.js'),
  () => import('../src/features/profiles/feature.js'),
  () => import('../src/features/health/feature.js'),
  () => import('../src/features/status/feature.js'),
  () => import('../src/features/resources/feature.js'),
  () => import('../src/features/addons/feature.js'),
  () => import('../src/features/restore/feature.js'),
  () => import('../src/features/revisions/feature.js'),
  () => import('../src/features/rollouts/feature.js'),
  () => import('../src/features/dependencies/feature.js'),
];
