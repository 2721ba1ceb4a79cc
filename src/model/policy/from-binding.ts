import { describe, typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import { EXTENSIONS_ANNOTATION } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import type { Binding, Modulation } from '../../api/policy.js';
import { quote, someOf } from '../../util/text.js';
import type { Catalog } from '../catalog.js';
import { contentsOf, owningPolicy, refOfEntry, type Contents } from './binding-spec.js';
import { plainMatch, type CompiledPolicy, type Facts, type Match } from './compiled-policy.js';
import { versionOf } from './from-policy.js';
import { mergeModulations, statusRequestOf } from './modulation.js';
import {
  applyOptionsOf,
  bindingOptionProblems,
  keepDataOf,
  UNGUARDED,
  type ApplyOptions,
  type Guards,
} from './options.js';
import { isBinderysOwn } from './own-objects.js';
import { nameToken, type Route } from './route.js';
import type { Verdict } from './verdict.js';

/** A Binding that was written by hand or by another controller. It selects exactly what it lists. */
export class CompiledBinding implements CompiledPolicy {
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
  readonly statusRequest: Modulation | undefined;
  readonly problems: string[] = [];
  readonly types: ResourceType[] = [];
  readonly routes: readonly Route[];
  readonly listed: { objects: ObjectRef[]; clusters: string[] };
  private readonly contents: Contents;
  private readonly typeVerdicts = new Map<string, Verdict>();
  private readonly resolvedElsewhere: boolean;

  constructor(
    { metadata, spec }: Binding,
    private readonly policy: CompiledPolicy | undefined,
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
    this.statusRequest = statusRequestOf(this.contents.entries.values());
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

  matchType(type: GroupResource): Verdict {
    return this.typeVerdicts.get(typeKey(type)) ?? 'no';
  }

  matchCluster(name: string): Verdict {
    return this.contents.destinations.has(name) ? 'yes' : 'no';
  }

  matchObject(ref: ObjectRef, facts: Facts): Match {
    const entry = this.contents.entries.get(ref.key);
    if (entry === undefined) return plainMatch('no');
    if (this.matchType(ref) !== 'yes') return plainMatch('broken');
    const object = facts.object(ref);
    if (object === 'unknown') return plainMatch('unknown');
    // It cannot be delivered, but while the Binding lists it, earlier copies stay on the members.
    if (object === 'absent' || isBinderysOwn(object)) return plainMatch('broken');
    // The object has been edited since the other controller listed it. That edit may deselect it, and its new content
    // must then not reach these clusters. So wait for the Binding, unless the policy shows that it is still selected.
    const ahead = this.resolvedElsewhere && object.resourceVersion !== entry.resourceVersion;
    if (ahead && this.policy?.matchObject(ref, facts).verdict !== 'yes') return plainMatch('unknown');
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
