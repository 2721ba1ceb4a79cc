import type { KubeObject } from '../../api/object.js';
import type { Hub } from '../../hub/hub.js';
import { messageOf } from '../../kube/errors.js';
import { hasTemplates, type ObjectInfo } from '../../model/object-info.js';
import type { Manifest } from '../../model/work/manifest.js';
import { follows, type RenderInputs } from '../../model/work/render-hash.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { expectedManifest } from '../../stages/render/expected.js';

/** `unmakeable`: a template or a transform is at fault, so what was delivered stays. */
export type Currency = 'current' | 'outdated' | 'unmakeable' | 'unread';

interface Body {
  readonly object: KubeObject | undefined;
  /** By cluster, or under "" if all clusters get the same. */
  readonly made: Map<string, RenderInputs & { manifest: Manifest | undefined }>;
}

/** Compares what works hold with what they should. Bodies are read only where a work's own record cannot tell. */
export class Contents {
  private readonly bodies = new WeakMap<ObjectInfo, Body>();
  private readonly wanted = new Set<ObjectInfo>();

  constructor(private readonly hub: Hub) {}

  /** After `unread`, call `readWanted` and ask again. */
  judge(entry: ManifestEntry, object: ObjectInfo, cluster: string): Currency {
    const inputs = this.inputsFor(object, cluster);
    if (inputs === undefined) return 'unmakeable';
    if (entry.uid !== '' && entry.uid !== object.uid) return 'outdated';
    if (entry.resourceVersion === object.resourceVersion && follows(entry.renderHash, inputs)) return 'current';
    const expected = this.expected(object, cluster);
    if (typeof expected === 'string') return expected;
    return expected.hash === entry.manifest.hash ? 'current' : 'outdated';
  }

  expected(object: ObjectInfo, cluster: string): Manifest | Exclude<Currency, 'current'> {
    const inputs = this.inputsFor(object, cluster);
    if (inputs === undefined) return 'unmakeable';
    const body = this.bodies.get(object);
    if (body === undefined) {
      this.wanted.add(object);
      return 'unread';
    }
    if (body.object === undefined) return 'outdated';
    const variant = inputs.properties ? cluster : '';
    let made = body.made.get(variant);
    if (made?.removals !== inputs.removals || made.properties !== inputs.properties) {
      made = { ...inputs, manifest: expectedManifest(this.hub, body.object, object, cluster) };
      body.made.set(variant, made);
    }
    return made.manifest ?? 'unmakeable';
  }

  /** Undefined if the hub no longer has it. After `unread`, call `readWanted` and ask again. */
  bodyOf(object: ObjectInfo): KubeObject | 'unread' | undefined {
    const body = this.bodies.get(object);
    if (body === undefined) this.wanted.add(object);
    return body ? body.object : 'unread';
  }

  /** For a body that the caller has already. */
  hold(object: ObjectInfo, body: KubeObject | undefined): void {
    this.bodies.set(object, { object: body, made: new Map() });
  }

  get wantsBodies(): boolean {
    return this.wanted.size > 0;
  }

  /** Resolves to why, if some could not be read. */
  async readWanted(): Promise<string | undefined> {
    const { verifier, catalog } = this.hub;
    const wanted = [...this.wanted];
    this.wanted.clear();
    const reads = await Promise.allSettled(
      wanted.map(async (object) => this.hold(object, await verifier.wds.getWorkload(object, catalog, {}))),
    );
    const failed = reads.find((read) => read.status === 'rejected');
    return failed && `The contents of some objects are not known: ${messageOf(failed.reason)}`;
  }

  private inputsFor(object: ObjectInfo, cluster: string): RenderInputs | undefined {
    const { transforms, properties } = this.hub;
    const removals = transforms.synced ? transforms.removalsFor(object) : undefined;
    if (removals === undefined || removals.obstacle !== undefined) return undefined;
    if (!hasTemplates(object)) return { removals, properties: undefined };
    const info = this.hub.cluster(cluster);
    return typeof info === 'string' || !properties.synced ? undefined : { removals, properties: properties.of(info) };
  }
}
