import { isDeepStrictEqual } from 'node:util';
import { typeKey } from '../../api/identity.js';
import { PROPERTIES_NAMESPACE } from '../../api/well-known.js';
import { troubleWith, type AnyCache } from '../../cache/cache.js';
import { readProperties } from '../../cache/property-cache.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Manifest } from '../../model/work/manifest.js';
import { markOf } from '../../model/work/names.js';
import { entryIn } from '../../model/work/packing.js';
import { patchedBy, renderedAt } from '../../model/work/patch-record.js';
import { mayReveal, type RenderHash } from '../../model/work/render-hash.js';
import { stampedLike } from '../../model/work/restart-stamp.js';
import { decisionText } from '../../model/work/rollout-mark.js';
import type { ManifestEntry } from '../../model/work/work.js';
import type { EntryRequest } from '../../stages/pack/plan.js';
import {
  inputsOf,
  isRenderedWith,
  renderingKeys,
  renderWith,
  type Conflict,
  type RenderingInputs,
  type RenderTarget,
  type Unrendered,
} from '../../stages/render/rendering.js';
import type { CacheFreshness } from '../../verify/cache-freshness.js';
import type { TransportDependencies } from './dependencies.js';
import { Obstacles } from './obstacles.js';
import { OverrideChecks } from './override-checks.js';
import { GRACE_MS, isUnchanged, RenderChecks, type Check } from './render-checks.js';
import { RenderWaits } from './render-waits.js';
import { noteRecord } from './unwritten-records.js';

export type Content = Pick<ManifestEntry, 'manifest' | 'renderHash'> & { readonly conflict?: Conflict | undefined };

/** Renders one transport actor's objects, decides when the result may be delivered, and says what is in the way. */
export class Customiser {
  readonly obstacles = new Obstacles((more) => `Customising holds back ${more} more deliveries.`);
  /** Where another policy's rendering is delivered in place of this one's. */
  readonly conflicts = new Obstacles((more) => `There are ${more} more conflicts.`);
  readonly waits: RenderWaits;
  hasTemplates = false;
  /** Templated objects wait for the properties, and nothing is reported as wrong with those yet. */
  awaitsProperties = false;
  private readonly checks: RenderChecks;
  private readonly ofOverrides: OverrideChecks;

  constructor(
    private readonly deps: TransportDependencies,
    private readonly freshness: CacheFreshness,
    private readonly policy: () => CompiledPolicy,
    enqueue: (key: string, cluster: string) => void,
  ) {
    this.checks = new RenderChecks(deps.io, enqueue);
    this.waits = new RenderWaits(deps.io, enqueue);
    this.ofOverrides = new OverrideChecks(deps);
  }

  get idle(): boolean {
    return this.checks.idle && this.waits.idle && !this.awaitsProperties;
  }

  problems(): string[] {
    const { transforms } = this.deps.caches;
    const trouble = troubleWith(transforms, this.deps.wds);
    const effect = transforms.synced ? 'changes to them are missed' : 'nothing is delivered';
    return [
      ...(trouble === undefined ? [] : [`Cannot follow CustomTransforms, so ${effect}. ${trouble}`]),
      ...this.checks.errors().map((error) => `Delivery waits until its customisation can be confirmed: ${error}`),
      ...this.obstacles.messages(),
    ];
  }

  /** Call when the cluster becomes a destination, or ceases to be one. */
  forgetCluster(cluster: string): void {
    this.obstacles.clearCluster(cluster);
    this.conflicts.clearCluster(cluster);
  }

  inputsFor(request: EntryRequest): RenderingInputs | 'blocked' {
    const { caches, name } = this.deps;
    const { selected, cluster } = request;
    if (!caches.transforms.synced) return 'blocked';
    // The policy has come to name other Overrides. Its next decision is on its way, and has everything planned again.
    if (caches.policyIndex.overriding.has(name) && caches.policy(name).version !== this.policy().version)
      return 'blocked';
    const inputs = inputsOf(caches, this.targetOf(request));
    if ('problem' in inputs ? inputs.readsProperties : (inputs.properties ?? inputs.overrides?.properties)) {
      this.hasTemplates = true;
      const unread = [caches.properties, caches.clusters].find((cache) => !cache.synced || cache.failure !== undefined);
      if (unread) return this.waitFor(unread, request);
    }
    if ('problem' in inputs) return this.withhold(request, inputs);
    const { object } = selected;
    const isLeaving = (inputs.overrides !== undefined || patchedBy(request.stored) !== '') && this.isLeaving(request);
    // No message tells of another policy's works, or of the objects of a faulty one, whose routes may not lead to them.
    const isUntold =
      inputs.overrides?.readsWorks || inputs.overrides?.rivals.some(({ problems }) => problems.length > 0);
    if (isLeaving || isUntold) this.waits.add(object.key, cluster, renderingKeys({ object, cluster }), false);
    return isLeaving ? 'blocked' : inputs;
  }

  /** Whether a stored record shows, without the body, that there is nothing to render again. */
  isCurrent(request: EntryRequest, stored: RenderHash | undefined, inputs: RenderingInputs): boolean {
    return isRenderedWith(this.targetOf(request), stored, inputs);
  }

  render(request: EntryRequest, source: Manifest, inputs: RenderingInputs): Content | 'blocked' {
    const { caches } = this.deps;
    const result = renderWith(caches, this.targetOf(request), source, inputs);
    // The rules that are overruled may have templates too.
    this.hasTemplates ||= inputs.overrides?.overruled !== undefined;
    if ('problem' in result) return this.withhold(request, result);
    const { manifest, renderHash, conflict } = result;
    return { manifest, conflict, renderHash: withTime(renderHash, manifest, request.stored, this.rivalsAt(request)) };
  }

  /**
   * The record of content that is from a revision. It always names the policy, so that neither the commands nor this
   * policy, should it give up its stages, take the entry for the hub's content because the versions are the same.
   */
  stagedRecord({ stored }: EntryRequest, { manifest, renderHash }: Content, decision: number): RenderHash {
    const isSame = stored !== undefined && stampedLike(manifest, stored.manifest).hash === stored.manifest.hash;
    const at = isSame ? renderedAt(stored) : Math.max(Date.now(), renderedAt(stored) + 1);
    const patch = { by: markOf(this.deps.name), hash: decisionText(decision), reads: [], at };
    return { hash: '', reads: [], ...renderHash, patch };
  }

  /** Nothing keeps the object back. A policy whose own rules are overruled has still not got what it asked for. */
  noteRendered({ selected: { object, staged }, cluster, stored }: EntryRequest, content: Content): void {
    const { conflict } = content;
    if (stored && !staged) noteRecord(stored, cluster, content);
    if (conflict) this.conflicts.note(object.key, cluster, conflict.message);
    else this.conflicts.clear(object.key, cluster);
    if (conflict?.unmet) this.obstacles.note(object.key, cluster, conflict.message);
    else this.obstacles.clear(object.key, cluster);
  }

  /**
   * Whether the inputs are known to be current. They are read once for each version of the policy, which may have come
   * in one `kubectl apply` with them, and again after another writer, whose caches may have been ahead.
   *
   * One `kubectl delete` may remove a transform and then its policy, and to deliver in between would send the fields
   * that the transform took out. So a change that may reveal a field counts only if the policy outlives it by the grace.
   */
  mayDeliver(request: EntryRequest, inputs: RenderingInputs): boolean {
    const { caches, verifier } = this.deps;
    const { selected, cluster, stored } = request;
    const { object } = selected;
    const { removals, overrides, properties = overrides?.properties } = inputs;
    const policy = this.policy();
    this.checks.setValidFor(`${policy.version} ${this.freshness.validSince}`);
    const reveals = mayReveal(inputs, stored?.renderHash);
    const ofTransforms: Check = {
      topic: `${typeKey(object)} ${removals.since} ${reveals}`,
      notBefore: reveals ? removals.since + GRACE_MS : 0,
      read: async () =>
        (await caches.transforms.confirm(object, removals)) && (!reveals || isUnchanged(verifier, policy)),
    };
    const checks = [
      ...(selected.staged ? [] : [ofTransforms]),
      ...this.ofOverrides.checksFor(policy, request, overrides),
    ];
    const read = async (): Promise<boolean> =>
      isDeepStrictEqual(await readProperties(verifier.its, cluster), properties);
    if (properties) checks.push({ topic: cluster, read });
    return checks.every((check) => this.checks.hasPassed(check, object.key, cluster));
  }

  /** What is wrong with an object that is being handed over is reported by the policy that takes it. */
  block({ selected, cluster, handingOver }: EntryRequest, message: string): 'blocked' {
    this.conflicts.clear(selected.object.key, cluster);
    if (!handingOver) this.obstacles.note(selected.object.key, cluster, message);
    return 'blocked';
  }

  /**
   * One change of labels can take a cluster or a namespace out of the policy and out of a rule. Rules are matched with
   * the present labels, and the policy's next decision may not have come yet. The object must not go unpatched meanwhile.
   */
  private isLeaving({ selected: { object, followed, staged }, cluster, handingOver }: EntryRequest): boolean {
    const { caches } = this.deps;
    const policy = this.policy();
    if (handingOver) return false;
    if (caches.placementOf(policy, cluster) !== 'yes') return true;
    return followed === undefined && staged === undefined && policy.matchObject(object, caches).verdict !== 'yes';
  }

  /** The latest `renderedAt` among the known copies of this version. No hub without Overrides pays for the search. */
  private rivalsAt({ selected: { object }, cluster, stored }: EntryRequest): number {
    const { caches } = this.deps;
    if (caches.policyIndex.overriding.size === 0 && renderedAt(stored) === 0) return 0;
    const copies = caches
      .knownCarriers(object.key, cluster)
      .filter(({ binding }) => binding !== this.deps.name)
      .map((work) => entryIn(work, object.key))
      .filter((copy) => copy?.resourceVersion === object.resourceVersion);
    return Math.max(0, ...copies.map(renderedAt));
  }

  /** An object that is being handed over is rendered as the policies that take it would have it. */
  private targetOf({ selected, cluster, handingOver }: EntryRequest): RenderTarget {
    const settings = selected.staged?.revision.settings;
    return { policy: handingOver ? undefined : this.policy(), object: selected.object, cluster, settings };
  }

  private withhold(request: EntryRequest, { state, problem, wakeOn }: Unrendered): 'blocked' {
    const { selected, cluster } = request;
    // Transforms and templates have messages for all that they wait for.
    if ((this.deps.caches.policyIndex.overriding.size > 0 || selected.staged) && wakeOn.length > 0)
      this.waits.add(selected.object.key, cluster, wakeOn, state === 'unknown');
    return state === 'unknown' ? 'blocked' : this.block(request, problem);
  }

  private waitFor(unread: AnyCache, request: EntryRequest): 'blocked' {
    const trouble = troubleWith(unread, this.deps.wds);
    this.awaitsProperties ||= trouble === undefined;
    if (trouble === undefined) return 'blocked';
    const what = unread === this.deps.caches.clusters ? 'ManagedClusters' : `the ConfigMaps in ${PROPERTIES_NAMESPACE}`;
    const message = `Cannot follow ${what}, so objects with templates stay as they were delivered. ${trouble}`;
    return this.block(request, message);
  }
}

/** Other works may still hold what this content replaces, from the same version, so it must be seen to be newer. */
function withTime(
  renderHash: RenderHash | undefined,
  manifest: Manifest,
  stored: ManifestEntry | undefined,
  rivalsAt: number,
): RenderHash | undefined {
  const earlier = stored?.renderHash?.patch;
  const isSame = manifest.hash === stored?.manifest.hash;
  const needsTime = earlier?.by || earlier?.hash || (rivalsAt > 0 && !isSame);
  const patch = renderHash?.patch ?? (needsTime ? { by: '', hash: '', reads: [] } : undefined);
  if (patch === undefined)
    return isSame && earlier ? { hash: '', reads: [], ...renderHash, patch: earlier } : renderHash;
  const at = isSame ? renderedAt(stored) : Math.max(Date.now(), renderedAt(stored) + 1, rivalsAt + 1);
  return { hash: '', reads: [], ...renderHash, patch: { ...patch, at } };
}
