import type { KubeObject } from '../../api/object.js';
import type { CacheReader } from '../../cache/caches.js';
import type { Reader } from '../../cache/reader.js';
import { messageOf } from '../../kube/errors.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { Manifest } from '../../model/work/manifest.js';
import type { RenderInputs } from '../../model/work/render-hash.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { Expected, type RenderCaches } from '../../stages/render/expected.js';
import { follows, renderInputsFor } from '../../stages/render/render.js';

/** `unmakeable`: a template or a transform is at fault, so what was delivered stays. */
export type ContentState = 'current' | 'outdated' | 'unmakeable' | 'unread';

/** Compares what works hold with what they should. Bodies are read only where a work's own record cannot tell. */
export class Contents {
  private readonly bodies = new WeakMap<ObjectInfo, { object: KubeObject | undefined; expected: Expected }>();
  private readonly wanted = new Set<ObjectInfo>();

  constructor(private readonly caches: RenderCaches & CacheReader<'catalog'>) {}

  /** After `unread`, call `readWanted` and ask again. */
  compare(entry: ManifestEntry, object: ObjectInfo, cluster: string): ContentState {
    const inputs = this.inputsFor(object, cluster);
    if (inputs === undefined) return 'unmakeable';
    if (entry.uid !== '' && entry.uid !== object.uid) return 'outdated';
    if (entry.resourceVersion === object.resourceVersion && follows(entry.renderHash, inputs)) return 'current';
    const expected = this.expected(object, cluster);
    if (typeof expected === 'string') return expected;
    return expected.hash === entry.manifest.hash ? 'current' : 'outdated';
  }

  expected(object: ObjectInfo, cluster: string): Manifest | Exclude<ContentState, 'current'> {
    if (this.inputsFor(object, cluster) === undefined) return 'unmakeable';
    const body = this.bodyOf(object);
    if (body === undefined || body === 'unread') return body ?? 'outdated';
    const expected = this.bodies.get(object)?.expected.on(cluster, body);
    return typeof expected === 'object' ? expected : 'unmakeable';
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
    return this.wanted.size > 0;
  }

  /** Reads the bodies that were found missing. Resolves to an error message if some could not be read. */
  async readWanted(reader: Reader): Promise<string | undefined> {
    const { catalog } = this.caches;
    const wanted = [...this.wanted];
    this.wanted.clear();
    const reads = await Promise.allSettled(
      wanted.map(async (object) => this.setBody(object, await reader.getWorkload(object, catalog, {}))),
    );
    const failed = reads.find((read) => read.status === 'rejected');
    return failed && `The contents of some objects are not known: ${messageOf(failed.reason)}`;
  }

  private inputsFor(object: ObjectInfo, cluster: string): RenderInputs | undefined {
    const inputs = renderInputsFor(this.caches, object, cluster);
    return inputs?.removals.obstacle === undefined ? inputs : undefined;
  }
}
