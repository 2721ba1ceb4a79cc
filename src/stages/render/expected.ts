import type { ObjectRef } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import { infoOf, type ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Carried } from '../../model/status/currency.js';
import { contentOf, prepare, type Manifest } from '../../model/work/manifest.js';
import { entryIn } from '../../model/work/packing.js';
import { stampedLike } from '../../model/work/restart-stamp.js';
import { obtain } from '../../util/collections.js';
import { renderingOf, type RenderCaches, type Rendering, type Unrendered } from './rendering.js';

export type { RenderCaches };

const prepared = new WeakMap<KubeObject, Manifest>();

/**
 * What each cluster's work should hold of one hub object. Versions cannot tell that, since an edit may change nothing
 * that is delivered.
 */
export class Expected {
  /** Keeps the manifest alive, and with it its rendered forms, so that a change of status renders nothing again. */
  private last: { readonly object: KubeObject; readonly info: ObjectInfo; readonly source: Manifest } | undefined;

  constructor(
    private readonly caches: RenderCaches,
    private readonly ref: ObjectRef,
  ) {}

  /** `unknown`: a cache is not filled yet. `unmakeable`: a template, a transform or an Override is at fault. */
  on(cluster: string, object: KubeObject): Manifest | 'unknown' | 'unmakeable' {
    const result = this.rendering(cluster, object);
    return 'manifest' in result ? result.manifest : result.state === 'unknown' ? 'unknown' : 'unmakeable';
  }

  rendering(cluster: string, object: KubeObject, policy?: CompiledPolicy): Rendering | Unrendered {
    if (this.last?.object !== object) {
      this.last = { object, info: this.infoOf(object), source: obtain(prepared, object, () => prepare(object)) };
    }
    return renderingOf(this.caches, { policy, object: this.last.info, cluster }, this.last.source);
  }

  /** The works that carry the object to a cluster, without those that are known to hold the wrong content. */
  carriers(cluster: string, object: KubeObject): Carried[] {
    return this.caches.knownCarriers(this.ref.key, cluster).flatMap((work) => {
      const entry = entryIn(work, this.ref.key);
      // KubeStellar's transport wraps by rules of its own.
      const expected = work.hub === undefined ? 'unknown' : this.on(cluster, object);
      if (entry === undefined || expected === 'unmakeable') return [];
      if (expected === 'unknown') return [{ work, entry }];
      return contentOf(stampedLike(expected, entry.manifest)) === contentOf(entry.manifest) ? [{ work, entry }] : [];
    });
  }

  /** The body may be of another version than the caches have, which alone know whether it is wrapped. */
  private infoOf({ apiVersion, kind, metadata }: KubeObject): ObjectInfo {
    const { group, resource, namespace } = this.ref;
    const cached = this.caches.object(this.ref);
    const type = {
      group,
      resource,
      kind,
      version: apiVersion.slice(apiVersion.indexOf('/') + 1),
      namespaced: !!namespace,
    };
    return { ...(typeof cached !== 'string' && cached), ...infoOf(type, metadata) };
  }
}
