import { TOPOLOGY } from '../../api/marks.js';
import type { KubeObject, Labels } from '../../api/object.js';
import { hasSourceFor, isTopologyLabel, placeOf, topologyLabels, type Place } from '../../api/topology.js';
import { CLUSTERS, NODES } from '../../api/well-known.js';
import { Cache, type Cached } from '../../cache/cache.js';
import { follow } from '../../cache/follow.js';
import { writeThrough } from '../../cache/write-through.js';
import type { KubeClient } from '../../kube/client.js';
import type { Reflector } from '../../kube/reflector.js';
import { probeIdentity } from '../../kube/requests.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { Debounce } from '../../runtime/debounce.js';
import { Task } from '../../runtime/task.js';
import { backoffMs } from '../../util/backoff.js';
import type { MemberConnection } from './connection.js';
import type { MemberDependencies } from './dependencies.js';

const MAX_LABELS = 200;
// A cluster that scales adds many nodes at once, and each write makes every policy look at it again.
const PAUSE_MS = 500;
// A server that is starting refuses for a moment; a narrow account is refused for good, and should not keep asking.
const REFUSED_BACKOFF = { baseMs: 500, maxMs: 300_000 };

type Node = Place & Cached;

interface Patch {
  readonly labels: Record<string, string | null>;
  readonly annotations: Labels;
}

/** Keeps a direct member's regions, zones and node count in the labels of its ManagedCluster. */
export class TopologyLabeler {
  private informer: { client: KubeClient; nodes: Cache<Node>; reflector: Reflector<Node> } | undefined;
  private readonly task: Task;
  private readonly nodesChanged: Debounce;
  private readonly restart: Debounce;
  private due = true;
  private refusals = 0;
  private hasTooManyLabels = false;

  constructor(private readonly deps: MemberDependencies) {
    this.task = new Task(deps.io);
    this.nodesChanged = new Debounce(deps.io, () => this.enqueue());
    this.restart = new Debounce(deps.io, () => this.informer?.reflector.start());
  }

  /** Why the labels are not kept up to date. */
  get problem(): string | undefined {
    const nodes = this.informer?.nodes;
    if (nodes?.failure) return nodes.failure.error.message;
    if (nodes?.synced && nodes.items.size === 0) return 'The cluster lists no nodes.';
    return this.hasTooManyLabels ? `Its nodes name over ${MAX_LABELS} regions and zones.` : this.task.error;
  }

  enqueue(): void {
    this.due = true;
  }

  connect(client: KubeClient | undefined): void {
    if (client === this.informer?.client) return;
    this.informer?.reflector.stop();
    this.restart.cancel();
    this.informer = client && this.watch(client);
    this.refusals = 0;
  }

  resync(): void {
    this.informer?.reflector.resync();
    this.informer?.reflector.start();
  }

  reconcile({ health, target }: MemberConnection): void {
    if (health.state !== 'up') return this.connect(undefined);
    this.connect(target?.client);
    const { informer } = this;
    const cluster = this.deps.caches.cluster(this.deps.name);
    if (!this.due || !this.task.free || !informer?.nodes.synced || informer.nodes.failure) return;
    if (typeof cluster === 'string') return;
    this.due = false;
    const patch = this.patchFor(cluster, [...informer.nodes.items.values()]);
    if (patch === undefined) return;
    this.task.run(
      this.write(informer.client, health.identity, cluster, patch),
      () => this.task.pause(PAUSE_MS),
      () => this.enqueue(),
    );
  }

  private watch(client: KubeClient): TopologyLabeler['informer'] {
    const { io } = this.deps;
    const nodes = new Cache({ client, type: NODES, listMetadataOnly: true, slim: nodeOf });
    const changed = (): void => this.nodesChanged.schedule();
    nodes.on('change', ({ before, after }) => {
      if (!before || !after || before.region !== after.region || before.zone !== after.zone) changed();
    });
    nodes.on('health', changed);
    const reflector = follow(nodes, {
      health: (error) => {
        nodes.setHealth(error);
        if (error === undefined) this.refusals = 0;
        if (nodes.failure?.status !== 403) return;
        if (this.refusals === 0) io.note(`Its topology is not known. ${nodes.failure.error.message}`);
        reflector.stop();
        this.restart.schedule(backoffMs((this.refusals += 1), REFUSED_BACKOFF));
      },
    });
    return { client, nodes, reflector };
  }

  /**
   * Removing a label can take workloads off the cluster. So the nodes are listed afresh first, and the server is asked
   * who it is afterwards, in case another cluster has taken the member's address.
   */
  private async write(client: KubeClient, identity: string, cluster: ObjectInfo, guess: Patch): Promise<void> {
    const { caches, its } = this.deps;
    let patch: Patch | undefined = guess;
    if (Object.values(guess.labels).includes(null)) {
      const nodes: Node[] = [];
      for await (const node of client.listItems(NODES, { metadataOnly: true })) nodes.push(nodeOf(node));
      patch = (await probeIdentity(client)) === identity ? this.patchFor(cluster, nodes) : undefined;
    }
    if (patch === undefined) return;
    const { name, uid, resourceVersion } = cluster;
    const sent = its.mergePatch(CLUSTERS, { name }, { metadata: { ...patch, uid, resourceVersion } });
    await writeThrough(caches.clusters, { name }, cluster, sent);
  }

  private patchFor({ labels, options }: ObjectInfo, nodes: readonly Place[]): Patch | undefined {
    const unreported = Object.entries(labels).filter(([key]) => isTopologyLabel(key) && !hasSourceFor(key, nodes));
    const wanted = { ...Object.fromEntries(unreported), ...topologyLabels(nodes) };
    this.hasTooManyLabels = Object.keys(wanted).length > MAX_LABELS;
    // A server that is starting, or has lost its store, lists no nodes either.
    if (nodes.length === 0 || this.hasTooManyLabels) return undefined;
    // A label is Bindery's only while it has the value that Bindery recorded.
    const recorded = new Set(options[TOPOLOGY]?.split(','));
    const isFree = (key: string): boolean => labels[key] === undefined || recorded.has(`${key}=${labels[key]}`);
    const keys = [...new Set([...Object.keys(wanted), ...Object.keys(labels).filter(isTopologyLabel)])].filter(isFree);
    const changes = keys.filter((key) => labels[key] !== wanted[key]).map((key) => [key, wanted[key] ?? null] as const);
    const pairs = keys.flatMap((key) => (wanted[key] === undefined ? [] : [`${key}=${wanted[key]}`]));
    const record = pairs.sort().join();
    if (changes.length === 0 && record === (options[TOPOLOGY] ?? '')) return undefined;
    return { labels: Object.fromEntries(changes), annotations: { [TOPOLOGY]: record } };
  }
}

function nodeOf({ metadata: { name, resourceVersion, labels } }: KubeObject): Node {
  return { key: name, resourceVersion, ...placeOf(labels) };
}
