import { distance } from 'fastest-levenshtein';
import { typeKey, type GroupResource } from '../../api/identity.js';
import type { ServedType } from '../../kube/discovery.js';
import { quote } from '../../util/text.js';
import {
  isHubGroup,
  isHubType,
  isMetricsGroup,
  isNeverSelected,
  isWatchable,
  travelsOnlyWrapped,
  type Catalog,
} from '../catalog.js';
import type { Verdict } from './verdict.js';

/** A clause's `apiGroup` and `resources`. Undefined means any. */
export interface TypeFilter {
  readonly group: string | undefined;
  readonly resources: ReadonlySet<string> | undefined;
}

export interface TypeTest {
  readonly problems: readonly string[];
  /** Groups whose discovery failed, and that may hold a type that it admits. Each is among the problems. */
  readonly blindTo?: readonly string[];
  /** The keys of the types that a misspelt name is close to. */
  readonly nearMisses?: ReadonlySet<string>;
  readonly match: (type: GroupResource) => Verdict;
}

export function admits({ group, resources }: TypeFilter, type: GroupResource): boolean {
  return (group === undefined || group === type.group) && (resources?.has(type.resource) ?? true);
}

/**
 * A user who edits `deployments` into `deploymnets` must not thereby delete every Deployment. So whatever a name that
 * is not served could have meant is `broken`, and stays delivered: its near misses or, if it has none, any type of the
 * clause's group.
 */
export function compileTypeTest(filter: TypeFilter, path: string, catalog: Catalog): TypeTest {
  const problems: string[] = [];
  const nearMisses = new Set<string>();
  let mayMeanAnything = false;
  const inGroup = catalog.known.filter((type) => filter.group === undefined || type.group === filter.group);
  const failed = [...catalog.failedGroups].filter(([group]) => mayAdmitGroup(filter, group, catalog));
  const groupName = quote(filter.group ?? '');
  let blindTo: string[] = [];
  const reportFailed = (): void => {
    blindTo = failed.map(([group]) => group);
    for (const [group, cause] of failed) problems.push(`${path}: API group ${quote(group)} is unavailable: ${cause}`);
  };

  if (filter.group !== undefined && !catalog.allows(filter.group)) {
    problems.push(`${path}: API group ${groupName} is not watched; add it to --api-groups.`);
  } else if (failed.length > 0 && (filter.group !== undefined || filter.resources === undefined)) {
    reportFailed();
  } else if (filter.resources === undefined && inGroup.length === 0) {
    problems.push(`${path}: no API serves group ${groupName}; fix apiGroup or install its CRDs.`);
    mayMeanAnything = true;
  } else if (filter.resources === undefined && inGroup.every((type) => isHubType(type) && !catalog.findWrapped(type))) {
    problems.push(`${path}: API group ${groupName} ${whyHubsOwn(inGroup)}.`);
  } else {
    for (const resource of filter.resources ?? []) {
      const served = inGroup.filter((type) => type.resource === resource);
      if (served.length > 0) {
        const obstacle = obstacleTo(served, catalog);
        if (obstacle !== undefined) problems.push(`${path}: resource ${quote(resource)} ${obstacle}.`);
        continue;
      }
      const meant = suggestions(resource, catalog);
      for (const type of meant) nearMisses.add(typeKey(type));
      if (meant.length === 0) mayMeanAnything = true;
      problems.push(`${path}: ${unservedMessage(resource, filter.group, meant)}`);
    }
    if (mayMeanAnything) reportFailed();
  }

  const match = (type: GroupResource): Verdict => {
    if (admits(filter, type)) return isNeverSelected(type) ? 'no' : catalog.allows(type.group) ? 'yes' : 'broken';
    if (problems.length === 0 || isNeverSelected(type)) return 'no';
    // With no resources named, the typo is in the group itself.
    const inReach = filter.resources === undefined || (filter.group ?? type.group) === type.group;
    return nearMisses.has(typeKey(type)) || (mayMeanAnything && inReach) ? 'broken' : 'no';
  };
  return { problems, blindTo, nearMisses, match };
}

/** Whether a group whose types are not known could hold something that the clause selects. */
function mayAdmitGroup(filter: TypeFilter, group: string, catalog: Catalog): boolean {
  if (filter.group !== undefined) return filter.group === group;
  return catalog.allows(group) && !isHubGroup(group) && !isMetricsGroup(group);
}

function obstacleTo(served: readonly ServedType[], catalog: Catalog): string | undefined {
  if (served.some((type) => catalog.deliverable.includes(type))) return undefined;
  const wrapped = served.filter((type) => catalog.findWrapped(type));
  if (wrapped.some(({ group }) => catalog.allows(group))) return undefined;
  if (wrapped.length === 0 && served.every(isHubType)) return whyHubsOwn(served);
  if (wrapped.length === 0 && !served.some(isWatchable)) return 'cannot be listed and watched; remove it';
  return 'is in an API group that is not watched; add the group to --api-groups';
}

function whyHubsOwn(types: readonly ServedType[]): string {
  return types.some(travelsOnlyWrapped)
    ? 'belongs to the hub and is delivered only from an Envelope, but none holds one; use "bindery wrap", or remove it'
    : 'belongs to the hub and is never delivered; remove it';
}

export function suggestions(resource: string, catalog: Catalog): ServedType[] {
  const word = resource.trim().toLowerCase();
  const aliases = (type: ServedType): string[] => [type.resource, typeKey(type), type.kind.toLowerCase()];
  const exact = catalog.known.filter((type) => aliases(type).includes(word) || type.shortNames.includes(word));
  if (exact.length > 0) return exact;
  const typos = word.length > 5 ? 2 : 1;
  return catalog.known.filter(
    (type) => Math.abs(type.resource.length - word.length) <= typos && distance(type.resource, word) <= typos,
  );
}

function unservedMessage(resource: string, group: string | undefined, meant: readonly ServedType[]): string {
  const where = group === undefined ? '' : ` in group ${quote(group)}`;
  const best = meant.find((type) => type.group === group) ?? meant[0];
  const elsewhere = best && (group ?? best.group) !== best.group ? ` in group ${quote(best.group)}` : '';
  const fix = best
    ? `Did you mean ${quote(best.resource)}${elsewhere}?`
    : 'Use the lower-case plural, or install its CRD.';
  return `no API serves resource ${quote(resource)}${where}. ${fix}`;
}
