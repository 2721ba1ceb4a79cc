import { apiVersionOf, describe, refTo, typeKey, type ObjectRef } from '../../api/identity.js';
import { CRDS } from '../../api/well-known.js';
import { messageOf } from '../../kube/errors.js';
import { compareRevisions } from '../../kube/revision.js';
import { mayBeCustom } from '../../model/catalog.js';
import { isSecret, type ObjectInfo } from '../../model/object-info.js';
import { matchDelivery } from '../../model/policy/compiled-policy.js';
import type { SelectedObject } from '../../model/resolution.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import { follows, mayReveal } from '../../model/work/render-hash.js';
import { needsServerSideApply } from '../../model/work/strategy.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { sameManifestEntry } from '../../model/work/work-text.js';
import { Task } from '../../runtime/task.js';
import { wantedBy } from '../../stages/pack/release.js';
import type { CacheFreshness } from '../../verify/cache-freshness.js';
import type { ConfirmedFacts } from '../../verify/live-reads.js';
import type { Customiser, Product, RenderRequest } from './customiser.js';
import type { TransportDependencies } from './dependencies.js';

const BATCH = 48;

/** One object, as a mailbox wants it. */
export interface Order {
  readonly selected: SelectedObject;
  readonly cluster: string;
  readonly orphan: boolean;
  /** An agent applies the cluster's works, and not Bindery. */
  readonly pulled: boolean;
  /** Its status is to be reported. */
  readonly reported: boolean;
  /** What the mailbox holds of it now. */
  readonly stored: ManifestEntry | undefined;
  /** The destination was chosen from fresh caches, or already has works. */
  readonly clusterTrusted: boolean;
  /** It is kept only until another policy's work takes over, so any policy's wish will do. */
  readonly handingOver: boolean;
}

interface Request {
  readonly object: ObjectInfo;
  readonly watched: SelectedObject['watched'];
  readonly clusters: Set<string>;
  confirmed: boolean;
  handingOver: boolean;
}

interface Answer {
  readonly request: Request;
  readonly body?: Manifest;
  readonly approved: readonly string[];
  readonly error?: string;
}

interface Queue {
  readonly task: Task;
  readonly requests: Map<string, Request>;
}

/**
 * Gives a transport actor the manifests to write: reads the bodies that no watch brought, and confirms where needed.
 */
export class ManifestLoader {
  /** By an entry's `watched` if it has that, and otherwise by its object. */
  private readonly bodies = new WeakMap<object, Manifest>();
  private approvals = new WeakMap<ObjectRef, Set<string>>();
  /** Apart, so that a single change waits for no backlog, and a new object for no check of the delivered ones. */
  private readonly queues: Record<'changes' | 'additions' | 'checks', Queue>;
  /** Requests that are under way, or that wait to be tried again. */
  private readonly open = new Map<ObjectInfo, Request>();
  private readonly parked: Request[] = [];
  private readonly pause: Task;

  constructor(
    private readonly deps: TransportDependencies,
    private readonly freshness: CacheFreshness,
    private readonly customiser: Customiser,
    private readonly onAnswer: (key: string, cluster: string) => void,
  ) {
    const queue = (): Queue => ({ task: new Task(deps.io), requests: new Map() });
    this.queues = { changes: queue(), additions: queue(), checks: queue() };
    this.pause = new Task(deps.io, () => this.parked.splice(0).forEach((request) => this.close(request)));
  }

  get idle(): boolean {
    return (
      this.open.size === 0 &&
      this.customiser.idle &&
      Object.values(this.queues).every(({ requests }) => requests.size === 0)
    );
  }

  problems(): string[] {
    if (this.idle) this.pause.reset();
    return [...this.customiser.problems(), ...(this.pause.error === undefined ? [] : [this.pause.error])];
  }

  /** The slot to write, or undefined if there is none yet. `onAnswer` then tells when to ask again. */
  supply(order: Order): ManifestEntry | undefined {
    const { selected, cluster, stored, handingOver } = order;
    const { object } = selected;
    const shipment = { object, cluster, handingOver };
    const inputs = this.customiser.inputsFor(shipment);
    if (inputs === undefined) return this.held(order);
    const current = isVersion(stored, object) && !this.mayReadDifferently(object) ? stored : undefined;
    let product: Product | undefined = current && follows(current.renderHash, inputs) ? current : undefined;
    const source =
      selected.body ??
      this.bodies.get(selected.watched ?? object) ??
      (current?.renderHash ? undefined : current?.manifest);
    if (source && !product?.renderHash) {
      product = this.customiser.make(shipment, source, inputs);
      if (product === undefined) return this.held(order);
    }
    if (product && this.isOversized(shipment, product)) return undefined;
    if (product) this.customiser.obstacles.clear(object.key, cluster);
    const entry = product && entryOf(order, product);
    if (entry && stored && sameManifestEntry(entry, stored)) {
      return compareRevisions(entry.resourceVersion, stored.resourceVersion) > 0 ? entry : stored;
    }
    if (entry && !this.customiser.mayDeliver(shipment, inputs, stored?.renderHash)) {
      // Whoever wanted it before the grace may have gone with the transform.
      if (mayReveal(inputs, stored?.renderHash)) this.spend(object, cluster);
      return undefined;
    }
    // A Secret that reaches the wrong cluster cannot be taken back, so it never goes on the caches' word.
    const trusted =
      !isSecret(object) && order.clusterTrusted && this.freshness.covers(selected, stored?.resourceVersion);
    if (entry && (trusted || this.approvals.get(object)?.has(cluster))) return entry;
    this.ask(order, !trusted);
    return undefined;
  }

  /** An approval is good for one write. */
  spend(object: ObjectRef, cluster: string): void {
    this.approvals.get(object)?.delete(cluster);
  }

  forget({ object }: SelectedObject): void {
    this.bodies.delete(object);
    this.customiser.obstacles.clearObject(object.key);
  }

  revokeApprovals(): void {
    this.approvals = new WeakMap();
  }

  reconcile(): void {
    for (const { task, requests } of Object.values(this.queues)) {
      if (!task.free || requests.size === 0) continue;
      const batch: Request[] = [];
      for (const [key, request] of requests) {
        requests.delete(key);
        const underWay = this.open.get(request.object);
        // Two mailboxes may have asked through different queues. One read serves both.
        if (underWay) {
          for (const cluster of request.clusters) underWay.clusters.add(cluster);
          continue;
        }
        batch.push(request);
        this.open.set(request.object, request);
        if (batch.length === BATCH) break;
      }
      const { approvals } = this;
      const answers = this.read(batch).catch((error: unknown) =>
        batch.map((request) => ({ request, approved: [], error: messageOf(error) })),
      );
      task.run(answers, (all) => all.forEach((answer) => this.take(answer, approvals)));
    }
  }

  /** The version that was delivered stays, but how the member should treat it may still change. */
  private held({ selected, stored, orphan, pulled, reported, clusterTrusted }: Order): ManifestEntry | undefined {
    const createOnly = selected.modulation.createOnly ?? false;
    if (stored === undefined) return undefined;
    // On the caches' word alone, an object can gain protection but not lose it.
    return clusterTrusted && this.freshness.isFresh(selected.asOf)
      ? {
          ...stored,
          createOnly,
          serverSide: pulled && needsServerSideApply(stored.ref, stored.manifest),
          orphan,
          reported,
        }
      : { ...stored, createOnly: createOnly || stored.createOnly, orphan: orphan || stored.orphan };
  }

  private ask({ selected, cluster, stored, handingOver }: Order, confirmed: boolean): void {
    const { object, watched } = selected;
    const underWay = this.open.get(object);
    if (underWay) {
      underWay.clusters.add(cluster);
      return;
    }
    const { requests } =
      this.queues[selected.body || watched || handingOver ? 'changes' : stored ? 'checks' : 'additions'];
    const earlier = requests.get(object.key);
    const request = { object, watched, clusters: earlier?.clusters ?? new Set<string>(), confirmed, handingOver };
    request.clusters.add(cluster);
    request.confirmed ||= earlier?.confirmed ?? false;
    requests.set(object.key, request);
  }

  private async read(batch: readonly Request[]): Promise<Answer[]> {
    const doubted = batch.filter((request) => request.confirmed);
    const plain = batch.filter((request) => !request.confirmed).map((request) => this.fetch(request, batch.length > 8));
    const [confirmed, ...fetched] = await Promise.all([this.confirm(doubted), ...plain]);
    return [...confirmed, ...fetched];
  }

  private async fetch(request: Request, bulk: boolean): Promise<Answer> {
    const { caches } = this.deps;
    const { object, watched } = request;
    try {
      const found = await this.deps.verifier.wds.getWorkload(object, caches.catalog, { bulk });
      const order = found ? compareRevisions(found.metadata.resourceVersion, object.resourceVersion) : NaN;
      if (order < 0) this.deps.verifier.wentBack();
      const body = found && (order === 0 || watched) ? prepare(found) : undefined;
      // Any other version has not been judged, unless only its status is newer. Its event is on the way.
      const judged = order === 0 || (found?.metadata.uid === object.uid && body?.hash === watched?.manifest.hash);
      return { request, body: judged ? body : undefined, approved: [] };
    } catch (error) {
      return { request, approved: [], error: messageOf(error) };
    }
  }

  private async confirm(requests: readonly Request[]): Promise<Answer[]> {
    if (requests.length === 0) return [];
    // A cluster that joins a request once its reads have begun is not covered by them, and asks again.
    const asked = requests.map((request) => ({ request, clusters: [...request.clusters] }));
    const { result, error } = await this.deps.verifier.confirm(
      (facts) => asked.map(({ request, clusters }) => this.judge(facts, request, clusters)),
      { bodies: true },
    );
    return result.map((answer) => ({ ...answer, error }));
  }

  private judge(facts: ConfirmedFacts, request: Request, clusters: readonly string[]): Answer {
    const { object, handingOver } = request;
    const [found, policy] = [facts.object(object), facts.policy(this.deps.name)];
    const wanted = clusters.filter((cluster) => {
      if (!handingOver) return policy !== 'unknown' && matchDelivery(policy, object, cluster, facts) === 'yes';
      const names = wantedBy(facts, this.deps.name, object, cluster);
      return names !== 'undecided' && names.length > 0;
    });
    const current = typeof found !== 'string' && found.resourceVersion === object.resourceVersion;
    const samePolicy = policy !== 'unknown' && policy.version === this.deps.caches.policy(this.deps.name).version;
    return { request, body: current ? facts.body(object) : undefined, approved: current && samePolicy ? wanted : [] };
  }

  private take({ request, body, approved, error }: Answer, approvals: ManifestLoader['approvals']): void {
    const { object, clusters } = request;
    if (body) this.bodies.set(request.watched ?? object, body);
    if (approved.length > 0) approvals.set(object, new Set([...(approvals.get(object) ?? []), ...approved]));
    if (body && (!request.confirmed || approved.length === clusters.size)) {
      this.close(request);
      return;
    }
    for (const cluster of approved) this.onAnswer(object.key, cluster);
    this.parked.push(request);
    if (this.pause.free) this.pause.backOff(error);
  }

  private close(request: Request): void {
    this.open.delete(request.object);
    for (const cluster of request.clusters) this.onAnswer(request.object.key, cluster);
  }

  /** An edit of a CRD can add a default to its objects or drop a field from them, and changes none of their versions. */
  private mayReadDifferently(object: ObjectInfo): boolean {
    if (!mayBeCustom(object)) return false;
    const { crds } = this.deps.caches;
    return !crds.synced || (crds.items.get(refTo(CRDS, '', typeKey(object)).key)?.generation ?? 1) > 1;
  }

  private isOversized(shipment: RenderRequest, { manifest: { bytes } }: Product): boolean {
    const limit = this.deps.settings.maxSizeWrapped;
    if (bytes <= limit) return false;
    const message =
      `${describe(shipment.object)} is too large to wrap: ${bytes} bytes as the server encodes it, and a ManifestWork takes ${limit} ` +
      '(--max-size-wrapped). Make it smaller or deselect it; a version that was delivered stays.';
    this.customiser.hold(shipment, message);
    return true;
  }
}

function isVersion(entry: ManifestEntry | undefined, object: ObjectInfo): entry is ManifestEntry {
  return (
    entry?.uid === object.uid &&
    entry.resourceVersion === object.resourceVersion &&
    entry.manifest.apiVersion === apiVersionOf(object)
  );
}

function entryOf(
  { selected: { object, modulation }, orphan, pulled, reported }: Order,
  { manifest, renderHash }: Product,
): ManifestEntry {
  const { uid, resourceVersion } = object;
  const createOnly = modulation.createOnly ?? false;
  const serverSide = pulled && needsServerSideApply(object, manifest);
  return { ref: object, manifest, renderHash, uid, resourceVersion, createOnly, serverSide, orphan, reported };
}
