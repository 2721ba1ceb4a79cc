// The run's Overrides write into each object which cluster it is for, that cluster's zone, and their own edition.
import type { Json } from '../support/api.js';
import { annotationOf } from './model.js';

/** An object with this label is only ever selected where these Overrides decide its rendering. */
export const PATCHED = 'patched';
export const FOR_CLUSTER = 'example.com/for-cluster';
export const FOR_ZONE = 'example.com/for-zone';
export const EDITION = 'example.com/edition';

export const isPatched = (object: Json): boolean => object?.metadata.labels?.[PATCHED] === 'yes';
export const editionIn = (copy: Json) => Number(annotationOf(copy, EDITION) ?? 0);

const setting = (annotations: Record<string, string>) => ({ merge: { metadata: { annotations } } });

export const STAMP = 'stamp';
export const stampRules = (edition: number) => [
  { ...setting({ [FOR_CLUSTER]: '{{ .clusterName }}', [EDITION]: String(edition) }), expandTemplates: true },
];
export const editionOfStamp = (override: Json): number => editionIn(override?.spec.rules[0].merge);

/** A cluster that leaves the fleet leaves these rules and the policies by one change of its labels. */
export const ZONES = 'zones';
// The checker expects a zone on every copy, so each zone that a fault gives a cluster needs a rule.
export const ZONE_RULES = ['east', 'west', 'none'].map((zone) => ({
  clusterSelectors: [{ matchLabels: { zone, fleet: 'yes' } }],
  ...setting({ [FOR_ZONE]: zone }),
}));
