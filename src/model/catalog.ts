import { groupOf, typeKey, type GroupResource } from '../api/identity.js';
import { API_SERVICES } from '../api/well-known.js';
import type { Discovery, ServedType } from '../kube/discovery.js';

const HUB_GROUPS = new Set([
  'flowcontrol.apiserver.k8s.io',
  'discovery.k8s.io',
  'apiregistration.k8s.io',
  'coordination.k8s.io',
  'control.kubestellar.io',
  'bindery.dev',
  'cluster.open-cluster-management.io',
  'work.open-cluster-management.io',
  'addon.open-cluster-management.io',
]);
const HUB_TYPES = new Set([
  'events',
  'events.events.k8s.io',
  'nodes',
  'endpoints',
  'csinodes.storage.k8s.io',
  'csistoragecapacities.storage.k8s.io',
]);

// Other groups that end in k8s.io are those of CRDs, as gateway.networking.k8s.io is.
const BUILT_IN_GROUP =
  /^(admissionregistration|apiextensions|certificates|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io$/;

/** Whether it may be a workload type that a CRD defines, whose schema can change at any time. */
export function mayBeCustom({ group }: { readonly group: string }): boolean {
  return group.includes('.') && !BUILT_IN_GROUP.test(group) && !isHubGroup(group);
}

export function isHubGroup(group: string): boolean {
  return HUB_GROUPS.has(group);
}

/** These APIs can only be read, so one that is down hides nothing that could be delivered or deleted. */
export function isMetricsGroup(group: string): boolean {
  return /^(custom\.|external\.)?metrics\.k8s\.io$/.test(group);
}

/** Types whose objects on the hub describe the hub itself, and are never selected. */
export function isHubType(type: GroupResource): boolean {
  return isHubGroup(type.group) || HUB_TYPES.has(typeKey(type));
}

/** The one hub type that an Envelope can deliver. */
export function travelsOnlyWrapped({ group, resource }: GroupResource): boolean {
  return resource === API_SERVICES.resource && group === API_SERVICES.group;
}

/** Not even in an Envelope. */
export function isNeverSelected(type: GroupResource): boolean {
  return isHubType(type) && !travelsOnlyWrapped(type);
}

/** The types that the WDS serves, and which of them Bindery may deliver. Immutable. */
export class Catalog {
  readonly types: readonly ServedType[];
  readonly failedGroups: ReadonlyMap<string, string>;
  readonly deliverable: readonly ServedType[];
  /** `types`, and those of `wrapped` that the hub does not serve. */
  readonly known: readonly ServedType[];
  /** Equal for catalogs in which the hub serves the same. */
  readonly signature: string;
  private readonly versions: Discovery['versions'];
  private readonly byKey: Map<string, ServedType>;
  private readonly byKind: Map<string, ServedType>;

  constructor(
    discovery: Discovery,
    private readonly apiGroups: readonly string[] | undefined,
    /** The types that policies can select only because of Envelopes. They are never watched. */
    readonly wrapped: readonly ServedType[] = [],
  ) {
    this.types = discovery.types;
    this.failedGroups = discovery.failedGroups;
    this.versions = discovery.versions;
    this.byKey = new Map(this.types.map((type) => [typeKey(type), type]));
    this.byKind = new Map(this.types.map((type) => [`${type.group}/${type.kind}`, type]));
    this.deliverable = this.types.filter((type) => isWatchable(type) && !isHubType(type) && this.allows(type.group));
    this.known = [...this.types, ...wrapped.filter((type) => !this.find(type))];
    const served = this.types.map((type) => `${typeKey(type)}/${this.versionsOf(type).join()}/${type.hasStatus}`);
    this.signature = [...served.sort(), ...[...this.failedGroups.keys()].sort()].join(' ');
  }

  find(type: GroupResource): ServedType | undefined {
    return this.byKey.get(typeKey(type));
  }

  findKind(apiVersion: string, kind: string): ServedType | undefined {
    return this.byKind.get(`${groupOf(apiVersion)}/${kind}`);
  }

  withWrapped(wrapped: readonly ServedType[]): Catalog {
    if (wrapped.length + this.wrapped.length === 0) return this;
    const discovery = { types: [...this.types], versions: this.versions, failedGroups: new Map(this.failedGroups) };
    return new Catalog(discovery, this.apiGroups, wrapped);
  }

  findWrapped({ group, resource }: GroupResource): ServedType | undefined {
    return this.wrapped.find((type) => type.resource === resource && type.group === group);
  }

  /** The versions in which the type is served, the preferred one first. */
  versionsOf(type: GroupResource): readonly string[] {
    const preferred = this.find(type)?.version;
    return this.versions?.get(typeKey(type)) ?? (preferred === undefined ? [] : [preferred]);
  }

  /** Whether `--api-groups` lets Bindery look at the group. */
  allows(group: string): boolean {
    return this.apiGroups?.includes(group) ?? true;
  }
}

export function isWatchable(type: ServedType): boolean {
  return type.verbs.includes('list') && type.verbs.includes('watch');
}
