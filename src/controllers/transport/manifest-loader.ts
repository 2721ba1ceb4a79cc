import { apiVersionOf, describe, refTo, typeKey, type ObjectRef } from '../../api/identity.js';
import { CRDS } from '../../api/well-known.js';
import { compareRevisions } from '../../kube/revision.js';
import { mayBeCustom } from '../../model/catalog.js';
import { isMove } from '../../model/envelope/source.js';
import { isSecret, type ObjectInfo } from '../../model/object-info.js';
import type { SelectedObject } from '../../model/resolution.js';
import { sameManifestEntry } from '../../model/work/draft.js';
import { needsServerSideApply } from '../../model/work/encode.js';
import type { Manifest } from '../../model/work/manifest.js';
import { pack, partsOf } from '../../model/work/packed.js';
import { mayReveal } from '../../model/work/render-hash.js';
import { tooLargeToPull } from '../../model/work/size.js';
import type { ManifestEntry } from '../../model/work/work.js';
import type { EntryRequest, LoadedEntry } from '../../stages/pack/plan.js';
import type { CacheFreshness } from '../../verify/cache-freshness.js';
import { Confirmations } from '../../verify/confirmations.js';
import { readBodies, type BodyAnswer, type BodyRequest } from './body-reader.js';
import type { Content, Customiser } from './customiser.js';
import type { TransportDependencies } from './dependencies.js';

// So many that one list can bring a large policy's objects, and few enough to be matched in a fraction of a second.
const BATCH = 20_000;

/** With three queues, a single change waits for no backlog, and a new object for no check of the delivered ones. */
type Queue = 'changes' | 'checks' | 'additions';

/**
 * Gives a transport actor the entries to write. It reads the bodies that no watch brought and, where the caches may not
 * be relied on, has live reads confirm that the version is selected for the cluster.
 */
export class ManifestLoader {
  /** By a selected object's `watched` if it has that, and otherwise by its object. */
  private readonly bodies = new WeakMap<object, Manifest>();
  /** The clusters for which each version has been confirmed. */
  private confirmedClusters = new WeakMap<ObjectRef, Set<string>>();
  /** Each answer names the map that was in use when its reads began, so that replacing the map voids it too. */
  private readonly reads: Confirmations<
    ObjectInfo,
    BodyRequest,
    BodyAnswer & { into: ManifestLoader['confirmedClusters'] }
  >;
  /** The requests whose reads have not begun, by the object's key. A request for a later version replaces one. */
  private readonly queued = new Map<string, BodyRequest>();
  /** The queues that have been given something since the last turn. */
  private readonly grown = new Set<Queue>();

  constructor(
    private readonly deps: TransportDependencies,
    private readonly freshness: CacheFreshness,
    private readonly customiser: Customiser,
    private readonly enqueue: (key: string, cluster: string) => void,
  ) {
    this.reads = new Confirmations(deps.io, {
      batchSize: BATCH,
      read: async (batch) => {
        for (const { object } of batch) this.queued.delete(object.key);
        const into = this.confirmedClusters;
        const result = (await readBodies(deps, batch)).map((answer) => ({ ...answer, into }));
        return { result, error: result.find((answer) => !isComplete(answer))?.error };
      },
      confirms: (answer) => isComplete(answer),
      onChange: (request) => this.onResult(request),
    });
  }

  get idle(): boolean {
    return this.reads.idle && this.customiser.idle;
  }

  problems(): string[] {
    if (this.idle) this.reads.recover();
    return [...this.customiser.problems(), ...(this.reads.error === undefined ? [] : [this.reads.error])];
  }

  /**
   * After `loading`, the object is enqueued when it is time to ask again. `isClusterFresh` says that the cluster was
   * chosen from fresh caches, or has works already.
   */
  entryFor(request: EntryRequest, isClusterFresh: boolean): LoadedEntry {
    const { customiser, freshness } = this;
    const { selected, cluster, stored } = request;
    const { object } = selected;
    const inputs = customiser.inputsFor(request);
    if (inputs === 'blocked') return this.withStoredContent(request, isClusterFresh);
    const limit = this.deps.settings.maxSizeWrapped;
    const mustRead = this.mayReadDifferently(object) || mustRepack(request, limit);
    const current = isVersion(stored, object) && !mustRead ? stored : undefined;
    let content: Content | undefined =
      current && customiser.isCurrent(request, current.renderHash, inputs) ? current : undefined;
    const unrendered = current?.renderHash || current?.manifest.packed ? undefined : current?.manifest;
    const source = selected.body ?? this.bodies.get(selected.watched ?? object) ?? unrendered;
    if (source && !content?.renderHash) {
      const rendered = customiser.render(request, source, inputs);
      if (rendered === 'blocked') return this.withStoredContent(request, isClusterFresh);
      content = rendered;
    }
    content &&= { ...content, manifest: storedForm(request, content.manifest, limit) };
    const tooLarge = content && sizeProblem(request, content.manifest, limit);
    if (tooLarge !== undefined) return customiser.block(request, tooLarge);
    if (content) customiser.noteRendered(request, content);
    const entry = content && entryOf(request, content);
    if (entry && stored && sameManifestEntry(entry, stored)) {
      return compareRevisions(entry.resourceVersion, stored.resourceVersion) > 0 ? entry : stored;
    }
    if (entry && !customiser.mayDeliver(request, inputs)) {
      // The policy that selected the object may have been deleted along with the transform, so ask again afterwards.
      if (mayReveal(inputs, stored?.renderHash)) this.spendConfirmation(object, cluster);
      return 'loading';
    }
    // A Secret that reaches the wrong cluster cannot be taken back, so the caches alone never send one.
    // Nor do they say alone that an object has moved into an Envelope or out of one, which takes two caches to know.
    // The same holds for whether a dependency is still referred to.
    const needsReads =
      isSecret(object) || selected.followed !== undefined || (stored !== undefined && isMove(stored.uid, object.uid));
    const isFresh = !needsReads && isClusterFresh && freshness.covers(selected, stored?.resourceVersion);
    if (entry && (isFresh || this.confirmedClusters.get(object)?.has(cluster))) return entry;
    // Returned status moves an object's version but not its content. What turns out to differ is confirmed afterwards.
    const isProbablyStored = !source && stored !== undefined && (object.reported || isVersion(stored, object));
    const routine = isProbablyStored && queueFor(request) === 'checks';
    this.ask(request, !isFresh && !routine, routine);
    return 'loading';
  }

  /** A confirmation is good for one write. */
  spendConfirmation(object: ObjectRef, cluster: string): void {
    this.confirmedClusters.get(object)?.delete(cluster);
  }

  revokeConfirmations(): void {
    this.confirmedClusters = new WeakMap();
  }

  forget({ object }: SelectedObject): void {
    this.bodies.delete(object);
    this.customiser.obstacles.clearObject(object.key);
  }

  reconcile(): void {
    const { grown } = this;
    // While the planning goes on in another turn, a backlog waits for the rest of its objects and clusters.
    if (grown.size === 0 || grown.has('changes') || !this.deps.io.yields()) this.reads.reconcile();
    grown.clear();
  }

  /** The version that was delivered stays, but how the member should treat it may still change. */
  private withStoredContent(request: EntryRequest, isClusterFresh: boolean): LoadedEntry {
    const { selected, stored, orphan, pulled, reported } = request;
    const createOnly = selected.modulation.createOnly ?? false;
    if (stored === undefined) return 'blocked';
    // From caches that may be stale, an object can gain protection but not lose it.
    if (!isClusterFresh || !this.freshness.isFresh(selected.asOf)) {
      return { ...stored, createOnly: createOnly || stored.createOnly, orphan: orphan || stored.orphan };
    }
    const serverSide = pulled && needsServerSideApply(stored.ref, stored.manifest);
    return { ...stored, createOnly, serverSide, orphan, reported };
  }

  private ask(needed: EntryRequest, confirm: boolean, routine: boolean): void {
    const { selected, cluster, handingOver } = needed;
    const { object, watched } = selected;
    const known = this.reads.get(object);
    if (known && known.state !== 'queued') return void known.question.clusters.add(cluster);
    const earlier = this.queued.get(object.key);
    if (earlier && !known) this.reads.revoke(earlier.object);
    const clusters = earlier?.clusters ?? new Set<string>();
    const request = known?.question ?? { object, watched, clusters, confirm, handingOver, routine };
    Object.assign(request, { confirm: confirm || earlier?.confirm === true, handingOver });
    request.clusters.add(cluster);
    this.queued.set(object.key, request);
    const queue = queueFor(needed);
    this.grown.add(queue);
    this.reads.ask(object, request, queue);
  }

  /** The request's reads have ended or, if it has no answer, its backoff has. */
  private onResult({ object, watched, clusters }: BodyRequest): void {
    const { state, answer } = this.reads.get(object) ?? {};
    if (answer?.body) this.bodies.set(watched ?? object, answer.body);
    if (answer?.confirmed.length)
      answer.into.set(object, new Set([...(answer.into.get(object) ?? []), ...answer.confirmed]));
    if (state === 'confirmed') this.reads.revoke(object);
    for (const cluster of answer && state === 'refused' ? answer.confirmed : clusters)
      this.enqueue(object.key, cluster);
  }

  /** An edit of a CRD can add a default to its objects or drop a field from them, and changes none of their versions. */
  private mayReadDifferently(object: ObjectInfo): boolean {
    if (!mayBeCustom(object)) return false;
    const { crds } = this.deps.caches;
    return !crds.synced || (crds.items.get(refTo(CRDS, '', typeKey(object)).key)?.generation ?? 1) > 1;
  }
}

function queueFor({ selected, stored, handingOver }: EntryRequest): Queue {
  if (selected.body || selected.watched || handingOver) return 'changes';
  return stored ? 'checks' : 'additions';
}

function isComplete({ request, body, confirmed }: BodyAnswer): boolean {
  return body !== undefined && (!request.confirm || confirmed.length === request.clusters.size);
}

function isVersion(entry: ManifestEntry | undefined, object: ObjectInfo): entry is ManifestEntry {
  if (entry?.uid !== object.uid) return false;
  return entry.resourceVersion === object.resourceVersion && entry.manifest.apiVersion === apiVersionOf(object);
}

function entryOf(request: EntryRequest, { manifest, renderHash }: Content): ManifestEntry {
  const { selected, orphan, pulled, reported } = request;
  const { object, modulation } = selected;
  const { uid, resourceVersion } = object;
  const createOnly = modulation.createOnly ?? false;
  const serverSide = pulled && needsServerSideApply(object, manifest);
  return { ref: object, manifest, renderHash, uid, resourceVersion, createOnly, serverSide, orphan, reported };
}

/** It takes a packed object's body to give it to an agent, to fit it into a lower limit, or to write its parts. */
function mustRepack({ stored, pulled }: EntryRequest, limit: number): boolean {
  const manifest = stored?.manifest;
  return manifest?.packed !== undefined && (pulled || manifest.bytes > limit || partsOf(manifest) === undefined);
}

/** A packed object stays so until it changes, so that raising the limit rewrites no work. */
function storedForm({ stored, pulled }: EntryRequest, manifest: Manifest, limit: number): Manifest {
  const wasPacked = stored?.manifest.packed !== undefined && stored.manifest.hash === manifest.hash;
  return pulled || manifest.packed || (manifest.bytes <= limit && !wasPacked) ? manifest : pack(manifest, limit);
}

function sizeProblem(
  { selected: { object }, pulled }: EntryRequest,
  manifest: Manifest,
  limit: number,
): string | undefined {
  if (pulled) return tooLargeToPull(object, manifest, limit);
  if (manifest.bytes <= limit) return undefined;
  return (
    `${describe(object)} is too large to wrap: even split into parts it needs ${manifest.bytes} bytes of a ManifestWork, ` +
    `which takes ${limit}. Raise --max-size-wrapped; a version that was delivered stays.`
  );
}
