import { EXTENSIONS_ANNOTATION } from '../../features/addons/api.js';
import { describe, typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import type { ResourceType } from '../../api/object.js';
import type { Binding, Modulation } from '../../api/policy.js';
import { quote, someOf } from '../../util/text.js';
import type { Catalog } from '../catalog.js';
import { nameToken, type Route } from './route.js';
import { contentsOf, owningPolicy, refOfEntry, type Contents } from './binding-spec.js';
import { judged, type Claim, type Facts, type Judgement } from './compiled-policy.js';
import { mergeModulations, statusWishOf } from './modulation.js';
import { isBinderysOwn } from './own-objects.js';
import { versionOf } from './from-policy.js';
import {
  applyOptionsOf,
  bindingOptionProblems,
  keepDataOf,
  UNGUARDED,
  type ApplyOptions,
  type Guards,
} from './options.js';
import type { Verdict } from './verdict.js';

/** A stored Binding, taken at its word: one written by hand, or by a binding controller elsewhere. */
export class BindingClaim implements Claim {
  readonly source = 'binding';
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  readonly version: string;
  readonly keepData: boolean | undefined;
  readonly guards: Guards;
  readonly outlivesPolicy: boolean;
  readonly applyOptions: ApplyOptions | undefined;
  readonly extensions: string | undefined;
  readonly statusWish: Modulation | undefined;
  readonly problems: string[] = [];
  readonly types: ResourceType[] = [];
  readonly routes: readonly Route[];
  readonly listed: { objects: ObjectRef[]; clusters: string[] };
  private readonly contents: Contents;
  private readonly typeVerdicts = new Map<string, Verdict>();
  private readonly resolvedElsewhere: boolean;

  constructor(
    { metadata, spec }: Binding,
    private readonly policy: Claim | undefined,
    catalog: Catalog,
  ) {
    this.name = metadata.name;
    this.uid = metadata.uid;
    this.generation = metadata.generation ?? 0;
    this.version = `${versionOf(metadata)} ${policy?.version ?? ''}`;
    this.keepData = policy?.keepData === false ? false : (keepDataOf(metadata) ?? policy?.keepData);
    this.extensions = metadata.annotations?.[EXTENSIONS_ANNOTATION] ?? policy?.extensions;
    this.guards = policy?.guards ?? UNGUARDED;
    this.problems.push(...bindingOptionProblems(metadata));
    this.resolvedElsewhere = owningPolicy(metadata) !== undefined;
    this.outlivesPolicy = this.resolvedElsewhere && policy === undefined;
    this.applyOptions = this.outlivesPolicy ? undefined : { ...policy?.applyOptions, ...applyOptionsOf(metadata) };
    this.contents = contentsOf(spec);
    this.statusWish = statusWishOf(this.contents.entries.values());
    const objects = [...this.contents.entries.values()].map(refOfEntry);
    this.listed = { objects, clusters: [...this.contents.destinations] };
    this.routes = objects.map(({ group, resource, namespace, name }) => ({
      group,
      resources: [resource],
      namespaces: [namespace],
      anyOf: [[nameToken(name)]],
    }));
    for (const ref of objects) if (!this.typeVerdicts.has(typeKey(ref))) this.addType(ref, catalog);
    const own = objects.filter(isBinderysOwn).map(describe);
    if (own.length > 0) {
      this.problems.push(`spec.workload lists ${someOf(own)}, but Bindery's own objects never travel; remove them.`);
    }
  }

  judgeType(type: GroupResource): Verdict {
    return this.typeVerdicts.get(typeKey(type)) ?? 'no';
  }

  judgeCluster(name: string): Verdict {
    return this.contents.destinations.has(name) ? 'yes' : 'no';
  }

  judgeObject(ref: ObjectRef, facts: Facts): Judgement {
    const entry = this.contents.entries.get(ref.key);
    if (entry === undefined) return judged('no');
    if (this.judgeType(ref) !== 'yes') return judged('broken');
    const object = facts.object(ref);
    if (object === 'unknown') return judged('unknown');
    // While the Binding lists it, it stays on the members.
    if (object === 'absent' || isBinderysOwn(object)) return judged('broken');
    // An edit that the Binding has not caught up with may be the one that deselects the object.
    const ahead = this.resolvedElsewhere && object.resourceVersion !== entry.resourceVersion;
    if (ahead && this.policy?.judgeObject(ref, facts).verdict !== 'yes') return judged('unknown');
    return { verdict: 'yes', modulation: mergeModulations(entry) };
  }

  private addType(ref: GroupResource, catalog: Catalog): void {
    const type = catalog.find(ref);
    const deliverable = type !== undefined && catalog.deliverable.includes(type);
    this.typeVerdicts.set(typeKey(ref), deliverable ? 'yes' : 'broken');
    if (deliverable) {
      this.types.push(type);
    } else {
      const cause = type ? 'belongs to the hub or is outside --api-groups' : 'no API serves';
      this.problems.push(`spec.workload lists resource ${quote(typeKey(ref))}, which ${cause}; fix or remove it.`);
    }
  }
}
