import { isDeepStrictEqual } from 'node:util';
import { describe, typeKey } from '../../api/identity.js';
import { PROPERTIES_NAMESPACE } from '../../api/well-known.js';
import { troubleWith, type AnyCache } from '../../cache/cache.js';
import { readProperties } from '../../cache/property-cache.js';
import { hasTemplates, isSecret } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { RenderFailure } from '../../model/renderer.js';
import type { Manifest } from '../../model/work/manifest.js';
import { mayReveal, type RenderInputs } from '../../model/work/render-hash.js';
import type { ManifestEntry } from '../../model/work/work.js';
import type { EntryRequest } from '../../stages/pack/plan.js';
import { render, renderInputsFor } from '../../stages/render/render.js';
import { quote } from '../../util/text.js';
import { isLatest, type CacheFreshness } from '../../verify/cache-freshness.js';
import type { TransportDependencies } from './dependencies.js';
import { Obstacles } from './obstacles.js';
import { RenderChecks } from './render-checks.js';

// Time for the other half of a `kubectl delete` that names a transform and its policy.
const GRACE_MS = 1_000;

export type Content = Pick<ManifestEntry, 'manifest' | 'renderHash'>;

/** Renders one transport actor's objects, decides when the result may be delivered, and says what is in the way. */
export class Customiser {
  readonly obstacles = new Obstacles();
  hasTemplates = false;
  /** Templated objects wait for the properties, and nothing is reported as wrong with those yet. */
  awaitsProperties = false;
  private readonly checks: RenderChecks;

  constructor(
    private readonly deps: TransportDependencies,
    private readonly freshness: CacheFreshness,
    private readonly policy: () => CompiledPolicy,
    enqueue: (key: string, cluster: string) => void,
  ) {
    this.checks = new RenderChecks(deps.io, enqueue);
  }

  get idle(): boolean {
    return this.checks.idle && !this.awaitsProperties;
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

  inputsFor(request: EntryRequest): RenderInputs | 'blocked' {
    const { caches } = this.deps;
    const { selected, cluster } = request;
    if (!caches.transforms.synced) return 'blocked';
    const { obstacle } = caches.transforms.removalsFor(selected.object);
    if (obstacle !== undefined) return this.block(request, obstacle);
    if (hasTemplates(selected.object)) {
      this.hasTemplates = true;
      caches.properties.use();
      const unread = [caches.properties, caches.clusters].find((cache) => !cache.synced || cache.failure !== undefined);
      if (unread) return this.waitFor(unread, request);
    }
    return (
      renderInputsFor(caches, selected.object, cluster) ??
      this.block(request, `Cannot expand templates for cluster ${cluster}: create its ManagedCluster.`)
    );
  }

  render(request: EntryRequest, source: Manifest, inputs: RenderInputs): Content | 'blocked' {
    const result = render(source, request.cluster, inputs);
    return 'failure' in result ? this.block(request, failureMessage(request, result.failure)) : result;
  }

  /**
   * Whether the inputs are known to be current. They are read once for each version of the policy, which may have come
   * in one `kubectl apply` with them, and again after another writer, whose caches may have been ahead.
   *
   * One `kubectl delete` may remove a transform and then its policy, and to deliver in between would send the fields
   * that the transform took out. So a change that may reveal a field counts only if the policy outlives it by the grace.
   */
  mayDeliver({ selected: { object }, cluster, stored }: EntryRequest, inputs: RenderInputs): boolean {
    const { caches, verifier } = this.deps;
    const { removals, properties } = inputs;
    const policy = this.policy();
    this.checks.setValidFor(`${policy.version} ${this.freshness.validSince}`);
    const reveals = mayReveal(inputs, stored?.renderHash);
    const ofTransforms = {
      topic: `${typeKey(object)} ${removals.since} ${reveals}`,
      notBefore: reveals ? removals.since + GRACE_MS : 0,
      read: async () => (await caches.transforms.confirm(object, removals)) && (!reveals || this.isUnchanged(policy)),
    };
    if (!this.checks.hasPassed(ofTransforms, object.key, cluster)) return false;
    const read = async (): Promise<boolean> =>
      isDeepStrictEqual(await readProperties(verifier.its, cluster), properties);
    return properties === undefined || this.checks.hasPassed({ topic: cluster, read }, object.key, cluster);
  }

  /** What is wrong with an object that is being handed over is reported by the policy that takes it. */
  block({ selected, cluster, handingOver }: EntryRequest, message: string): 'blocked' {
    if (!handingOver) this.obstacles.note(selected.object.key, cluster, message);
    return 'blocked';
  }

  private async isUnchanged(policy: CompiledPolicy): Promise<boolean> {
    const { result, error } = await this.deps.verifier.confirm((facts) => isLatest(policy, facts));
    if (error !== undefined) throw new Error(error);
    return result;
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

/** Whether an error in a policy's status is a `failureMessage` about this cluster. */
export function isExpansionFailure(error: string, cluster: string): boolean {
  return error.startsWith('Cannot expand ') && error.includes(` for cluster ${cluster} at `);
}

function failureMessage({ selected: { object }, cluster }: EntryRequest, { field, error }: RenderFailure): string {
  const quoted = error.subject === undefined || isSecret(object) ? '' : `: ${quote(error.subject)}`;
  return (
    `Cannot expand ${describe(object)} for cluster ${cluster} at ${field}: ${error.message}${quoted}. ` +
    "Mend the template or the cluster's properties; a version that was delivered stays."
  );
}
