import { refTo } from '../../api/identity.js';
import type { OwnerReference } from '../../api/object.js';
import type { BindingEntry, BindingSpec, Modulation } from '../../api/policy.js';
import {
  contentsOf,
  entryFor,
  ownerReferenceTo,
  sameContents,
  sameEntry,
  specOf,
  type Contents,
} from '../../model/policy/binding-spec.js';
import { mergeModulations } from '../../model/policy/modulation.js';

export interface ObjectIdentifier {
  group: string;
  version: string;
  resource: string;
  /** Absent or "" for a cluster-scoped object. */
  namespace?: string;
  name: string;
}

export interface NotedPolicy {
  metadata: { name: string; uid: string };
  spec?: { wantSingletonReportedState?: boolean; downsync?: readonly Modulation[] };
}

interface Resolution {
  owner: OwnerReference;
  singletonForAll: boolean;
  singletonWanted: boolean;
  entries: Map<string, BindingEntry>;
  destinations: Set<string>;
}

/** Keeps policies' resolutions for a program that does its own watching. The key is the policy's name. */
export class BindingPolicyResolver {
  private readonly resolutions = new Map<string, Resolution>();

  /** Makes a resolution if there is none, and updates its owner and whether it wants singleton status. */
  noteBindingPolicy({ metadata, spec }: NotedPolicy): void {
    const singletonForAll = spec?.wantSingletonReportedState === true;
    this.resolutions.set(metadata.name, {
      entries: new Map(),
      destinations: new Set(),
      ...this.resolutions.get(metadata.name),
      owner: ownerReferenceTo(metadata),
      singletonForAll,
      singletonWanted: singletonForAll || (spec?.downsync ?? []).some((clause) => clause.wantSingletonReportedState),
    });
  }

  /** The sorted spec, or undefined for an unknown policy. */
  generateBinding(key: string): BindingSpec | undefined {
    const resolution = this.resolutions.get(key);
    if (resolution === undefined) return undefined;
    const forAll = { wantSingletonReportedState: resolution.singletonForAll };
    const entries = [...resolution.entries].map(
      ([id, entry]) => [id, entryFor(entry, mergeModulations(entry, forAll))] as const,
    );
    return specOf({ entries: new Map(entries), destinations: resolution.destinations });
  }

  /** Throws for an unknown policy. */
  getOwnerReference(key: string): OwnerReference {
    return { ...this.resolution(key).owner };
  }

  /** Whether objects, versions and destinations are equal, in any order. False for an unknown policy. */
  compareBinding(key: string, spec: BindingSpec): boolean {
    const resolution = this.resolutions.get(key);
    if (resolution === undefined) return false;
    const bare = ({ entries, destinations }: Contents): Contents => ({
      entries: new Map([...entries].map(([id, entry]) => [id, entryFor(entry, {})])),
      destinations,
    });
    return sameContents(bare(resolution), bare(contentsOf(spec)));
  }

  /** Returns whether anything changed. Throws for an unknown policy. */
  ensureObjectIdentifierWithVersion(
    key: string,
    object: ObjectIdentifier,
    resourceVersion: string,
    modulation: Modulation = {},
  ): boolean {
    const { entries } = this.resolution(key);
    const entry = entryFor({ ...object, resourceVersion }, mergeModulations(modulation));
    const old = entries.get(keyOf(object));
    entries.set(keyOf(object), entry);
    return old === undefined || !sameEntry(old, entry);
  }

  /** Returns whether anything changed, which is false for an unknown policy. */
  removeObjectIdentifier(key: string, object: ObjectIdentifier): boolean {
    return this.resolutions.get(key)?.entries.delete(keyOf(object)) ?? false;
  }

  /** A copy. Throws for an unknown policy. */
  getObjectIdentifiers(key: string): ObjectIdentifier[] {
    return [...this.resolution(key).entries.values()].map(({ group, version, resource, namespace, name }) => {
      return { group, version, resource, ...(namespace && { namespace }), name };
    });
  }

  /** Throws for an unknown policy. */
  setDestinations(key: string, clusters: Iterable<string>): void {
    this.resolution(key).destinations = new Set(clusters);
  }

  resolutionExists(key: string): boolean {
    return this.resolutions.has(key);
  }

  /** Whether it is wanted and there is exactly one destination. False for an unknown policy. */
  resolutionRequiresSingletonReportedState(key: string): boolean {
    const resolution = this.resolutions.get(key);
    return resolution !== undefined && resolution.singletonWanted && resolution.destinations.size === 1;
  }

  deleteResolution(key: string): void {
    this.resolutions.delete(key);
  }

  private resolution(key: string): Resolution {
    const resolution = this.resolutions.get(key);
    if (resolution) return resolution;
    throw new Error(`BindingPolicy ${JSON.stringify(key)} has no resolution; call noteBindingPolicy first.`);
  }
}

function keyOf(object: ObjectIdentifier): string {
  return refTo(object, object.namespace, object.name).key;
}
