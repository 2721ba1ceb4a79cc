import { OWN_PREFIX } from './marks.js';
import type { Labels } from './object.js';

// The prefix is Bindery's own, so that no selector which was written without it matches differently.
const DOMAIN = 'topology.bindery.dev';
// The node count changes often. A change to a label with this prefix does not make add-ons' charts render again.
const NODES = `${OWN_PREFIX}nodes`;
const REGION = `${DOMAIN}/region`;
const IN_REGION = `region.${DOMAIN}/`;
const IN_ZONE = `zone.${DOMAIN}/`;

/** Where one node is. */
export interface Place {
  readonly region: string | undefined;
  readonly zone: string | undefined;
}

export function placeOf(labels: Labels = {}): Place {
  return { region: labels['topology.kubernetes.io/region'], zone: labels['topology.kubernetes.io/zone'] };
}

/** The labels of a cluster with these nodes. A zone has a label of its own, which a second zone does not take away. */
export function topologyLabels(nodes: readonly Place[]): Labels {
  const distinct = (part: keyof Place): string[] => [...new Set(nodes.flatMap((node) => node[part] || []))];
  const [regions, zones] = [distinct('region'), distinct('zone')];
  const labels: Record<string, string> = { [NODES]: String(nodes.length) };
  if (regions.length === 1) labels[REGION] = regions.join();
  for (const region of regions) labels[IN_REGION + region] = 'true';
  for (const zone of zones) labels[IN_ZONE + zone] = 'true';
  return labels;
}

/** Whether any node has the zone or region that this label comes from. A new node may not be labelled yet. */
export function hasSourceFor(key: string, nodes: readonly Place[]): boolean {
  return key === NODES || nodes.some((node) => (key.startsWith(IN_ZONE) ? node.zone : node.region));
}

/** What templates may read of those labels, under names that they can spell. */
export function topologyProperties(labels: Labels = {}): Labels {
  const nodes = labels[NODES];
  if (nodes === undefined) return {};
  const marked = Object.keys(labels).filter((key) => labels[key] === 'true');
  const under = (prefix: string): string => {
    const names = marked.filter((key) => key.startsWith(prefix)).map((key) => key.slice(prefix.length));
    return names.sort().join();
  };
  return {
    topologyNodes: nodes,
    topologyRegion: labels[REGION] ?? '',
    topologyRegions: under(IN_REGION),
    topologyZones: under(IN_ZONE),
  };
}

export function isTopologyLabel(key: string): boolean {
  return key === NODES || key === REGION || key.startsWith(IN_REGION) || key.startsWith(IN_ZONE);
}
