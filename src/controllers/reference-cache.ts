import { typeKey, type ObjectRef } from '../api/identity.js';
import type { Caches } from '../cache/caches.js';
import type { ServedType } from '../kube/discovery.js';
import type { Gap, References, ReferenceSource } from '../model/dependencies.js';
import type { ObjectInfo } from '../model/object-info.js';
import type { CompiledPolicy } from '../model/policy/compiled-policy.js';
import type { Verdict } from '../model/policy/verdict.js';
import type { Manifest } from '../model/work/manifest.js';
import { matchDependency, referencesIn, type ReferenceFacts } from '../stages/dependencies/resolve.js';
import { renderingOf } from '../stages/render/rendering.js';
import { obtain } from '../util/collections.js';

/** References as the caches show them, remembered until `invalidate`. The caches hold no bodies, so it is given those. */
export class ReferenceCache implements ReferenceSource {
  /** By namespace, cluster and policy. */
  protected readonly known = new Map<string, Map<string, WeakMap<CompiledPolicy, References>>>();
  /** The namespaces in which some rendering depends on which of several policies has delivered the object. */
  protected readonly contested = new Set<string>();

  /** `sourceOf` gives an object's stripped body. */
  constructor(
    protected readonly caches: Caches,
    private readonly sourceOf: (object: ObjectInfo) => Manifest | Gap,
  ) {}

  referencesIn(policy: CompiledPolicy, namespace: string, cluster: string): References {
    const byCluster = obtain(this.known, namespace, () => new Map<string, WeakMap<CompiledPolicy, References>>());
    const byPolicy = obtain(byCluster, cluster, () => new WeakMap<CompiledPolicy, References>());
    return obtain(byPolicy, policy, () => referencesIn(policy, namespace, cluster, this.facts()));
  }

  follows(policy: CompiledPolicy, ref: ObjectRef, cluster: string): Verdict {
    return matchDependency(policy, ref, this.referencesIn(policy, ref.namespace, cluster), this.caches);
  }

  invalidate(): void {
    this.known.clear();
    this.contested.clear();
  }

  protected render(policy: CompiledPolicy, object: ObjectInfo, cluster: string, source: Manifest): Manifest | Gap {
    const result = renderingOf(this.caches, { policy, object, cluster }, source);
    const mayReadWorks = 'problem' in result ? result.wakeOn.length > 0 : result.inputs.overrides?.readsWorks;
    if (mayReadWorks) this.contested.add(object.namespace);
    if (!('problem' in result)) return result.manifest;
    return { verdict: result.state === 'unknown' ? 'unknown' : 'broken', message: result.problem.replace(/\.$/, '') };
  }

  protected objectsIn(type: ServedType, namespace: string): ObjectInfo[] | Gap {
    const { caches } = this;
    const cache = caches.cacheOf(type);
    if (caches.catalog.deliverable.includes(type) && !cache?.synced) {
      const verdict = cache?.failure ? 'broken' : 'unknown';
      return { verdict, message: `The ${typeKey(type)} ${cache?.failure ? 'cannot be' : 'are being'} listed` };
    }
    const plain = [...(cache?.inNamespace(namespace) ?? [])];
    const wrapped = [...caches.envelopes.wrapped.objects()].filter((each) => isIn(each, type, namespace));
    const found = [...new Map([...plain, ...wrapped].map((each) => [each.key, caches.object(each)])).values()];
    const isListing = caches.envelopes.state === 'listing';
    if (!isListing && !found.includes('unknown')) return found.filter((each) => typeof each !== 'string');
    const verdict = isListing && !caches.envelopes.failure ? 'unknown' : 'broken';
    return { verdict, message: `What the Envelopes hold of ${typeKey(type)} in ${namespace} is not known` };
  }

  private facts(): ReferenceFacts {
    const { caches } = this;
    return {
      catalog: caches.catalog,
      profiles: caches.profiles,
      object: (ref) => caches.object(ref),
      cluster: (name) => caches.cluster(name),
      objectsIn: (type, namespace) => this.objectsIn(type, namespace),
      rendered: (policy, object, cluster) => {
        const source = this.sourceOf(object);
        return 'verdict' in source ? source : this.render(policy, object, cluster, source);
      },
    };
  }
}

export function isIn(object: ObjectRef, type: ServedType, namespace: string): boolean {
  return object.namespace === namespace && object.resource === type.resource && object.group === type.group;
}
