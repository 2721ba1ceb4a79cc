import type { KubeObject } from '../../api/object.js';
import type { CacheReader } from '../../cache/caches.js';
import type { Reader } from '../../cache/reader.js';
import { messageOf } from '../../kube/errors.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Manifest } from '../../model/work/manifest.js';
import { restartsOnChange, restartStampOf, stampedLike } from '../../model/work/restart-stamp.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { restartStampFor } from '../../stages/dependencies/restart.js';
import { Expected, type RenderCaches } from '../../stages/render/expected.js';
import { inputsOf, isRenderedWith, schemaFor, type Rendering, type Unrendered } from '../../stages/render/rendering.js';

/**
 * `unmakeable`: a template, a transform or an Override is at fault, so what was delivered stays. It is also said of a
 * policy whose own rules another policy overrules.
 */
export type ContentState = 'current' | 'outdated' | 'unmakeable' | 'unread';

/**
 * Compares what works hold with what they should. Bodies are read only where a work's own record cannot tell. Without a
 * `policy`, an object is rendered as the policies that want it would have it.
 */
export class Contents {
  private readonly bodies = new WeakMap<ObjectInfo, { object: KubeObject | undefined; expected: Expected }>();
  private readonly wanted = new Set<ObjectInfo>();
  private awaitsSchemas = false;

  constructor(private readonly caches: RenderCaches & CacheReader<'profiles' | 'works'>) {}

  /** After `unread`, call `readWanted` and ask again. */
  compare(entry: ManifestEntry, object: ObjectInfo, cluster: string, policy?: CompiledPolicy): ContentState {
    const target = { policy, object, cluster };
    const inputs = inputsOf(this.caches, target);
    if ('problem' in inputs) return 'unmakeable';
    if (entry.uid !== '' && entry.uid !== object.uid) return 'outdated';
    const isSameVersion = entry.resourceVersion === object.resourceVersion;
    if (isSameVersion && isRenderedWith(target, entry.renderHash, inputs)) return this.stampState(entry, cluster);
    const rendering = this.rendering(object, cluster, policy);
    if (typeof rendering === 'string') return rendering;
    if ('problem' in rendering || rendering.conflict?.unmet) return 'unmakeable';
    const isSame = stampedLike(rendering.manifest, entry.manifest).hash === entry.manifest.hash;
    return isSame ? this.stampState(entry, cluster) : 'outdated';
  }

  /** A workload that restarts on change is outdated until it is stamped with the data that the works hold. */
  private stampState({ ref, manifest }: ManifestEntry, cluster: string): ContentState {
    if (!restartsOnChange(manifest)) return 'current';
    const { profiles, works } = this.caches;
    const stamp = restartStampFor(ref, manifest, manifest, {
      profiles,
      carriers: (key) => works.carriers(key, cluster),
    });
    return stamp !== 'unknown' && stamp.text === restartStampOf(manifest) ? 'current' : 'outdated';
  }

  expected(object: ObjectInfo, cluster: string, policy?: CompiledPolicy): Manifest | Exclude<ContentState, 'current'> {
    const rendering = this.rendering(object, cluster, policy);
    return typeof rendering === 'string' ? rendering : 'problem' in rendering ? 'unmakeable' : rendering.manifest;
  }

  /** Why `compare` says `unmakeable`, if it does, unless that is only for want of a list. */
  problem(object: ObjectInfo, cluster: string, policy?: CompiledPolicy): string | undefined {
    const rendering = this.rendering(object, cluster, policy);
    if (typeof rendering === 'string') return undefined;
    if ('problem' in rendering) return rendering.state === 'blocked' ? rendering.problem : undefined;
    return rendering.conflict?.unmet ? rendering.conflict.message : undefined;
  }

  /** `outdated` if the hub no longer has the object. */
  rendering(
    object: ObjectInfo,
    cluster: string,
    policy?: CompiledPolicy,
  ): Rendering | Unrendered | 'outdated' | 'unread' {
    const target = { policy, object, cluster };
    const inputs = inputsOf(this.caches, target);
    if ('problem' in inputs) return inputs;
    const { rules = [], overruled } = inputs.overrides ?? {};
    const allRules = overruled && !('problem' in overruled.rules) ? [...rules, ...overruled.rules] : rules;
    const schema = schemaFor(this.caches, target, allRules);
    const lacksSchema = 'problem' in schema && schema.state === 'unknown';
    this.awaitsSchemas ||= lacksSchema;
    const body = this.bodyOf(object);
    if (body === 'unread' || lacksSchema) return 'unread';
    return (body && this.bodies.get(object)?.expected.rendering(cluster, body, policy)) ?? 'outdated';
  }

  /** Undefined if the hub no longer has it. After `unread`, call `readWanted` and ask again. */
  bodyOf(object: ObjectInfo): KubeObject | 'unread' | undefined {
    const body = this.bodies.get(object);
    if (body === undefined) this.wanted.add(object);
    return body ? body.object : 'unread';
  }

  /** For a body that the caller has already. */
  setBody(object: ObjectInfo, body: KubeObject | undefined): void {
    this.bodies.set(object, { object: body, expected: new Expected(this.caches, object) });
  }

  get wantsBodies(): boolean {
    return this.wanted.size > 0 || this.awaitsSchemas;
  }

  /** Reads the bodies and schemas that were found missing. Resolves to an error message if some could not be read. */
  async readWanted(reader: Reader): Promise<string | undefined> {
    const { catalog, overrides } = this.caches;
    const wanted = [...this.wanted];
    this.wanted.clear();
    this.awaitsSchemas = false;
    const reads = await Promise.allSettled([
      overrides.schemasRead(),
      ...wanted.map(async (object) => this.setBody(object, await reader.getWorkload(object, catalog, {}))),
    ]);
    const failed = reads.find((read) => read.status === 'rejected');
    return failed && `The contents of some objects are not known: ${messageOf(failed.reason)}`;
  }
}
