import { isDeepStrictEqual } from 'node:util';
import { describe, typeKey } from '../../api/identity.js';
import { PROPERTIES_NAMESPACE } from '../../api/well-known.js';
import { TRANSIENT_MS, type AnyCache } from '../../cache/cache.js';
import { readProperties } from '../../cache/property-cache.js';
import { hasTemplates, isSecret, type ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Manifest } from '../../model/work/manifest.js';
import {
  follows,
  mayReveal,
  type Properties,
  type RenderHash,
  type RenderInputs,
} from '../../model/work/render-hash.js';
import type { Failure } from '../../stages/render/expand.js';
import { render, type Rendered } from '../../stages/render/render.js';
import { quote } from '../../util/text.js';
import type { CacheFreshness } from '../../verify/cache-freshness.js';
import type { TransportDependencies } from './dependencies.js';
import { Obstacles } from './obstacles.js';
import { Gate } from './render-checks.js';

// Time for the other half of a `kubectl delete` that names a transform and its policy.
const GRACE_MS = 1_000;

/** One object on its way to one cluster. */
export interface RenderRequest {
  readonly object: ObjectInfo;
  readonly cluster: string;
  /** What is wrong with an object that is being handed over is told by the policy that takes it. */
  readonly handingOver: boolean;
}

export interface Product {
  readonly manifest: Manifest;
  readonly renderHash?: RenderHash | undefined;
}

/** Customises one transport actor's objects, and decides when the result may be delivered. */
export class Customiser {
  readonly obstacles = new Obstacles();
  hasTemplates = false;
  /** Templated objects wait for the properties, and nothing is reported as wrong with those yet. */
  private awaitsProperties = false;
  private readonly gate: Gate;
  /** By cluster, or under "" if all clusters get the same. */
  private readonly made = new WeakMap<Manifest, Map<string, Rendered>>();

  constructor(
    private readonly deps: TransportDependencies,
    private readonly freshness: CacheFreshness,
    private readonly policy: () => CompiledPolicy,
    onAnswer: (key: string, cluster: string) => void,
  ) {
    this.gate = new Gate(deps.io, onAnswer);
  }

  get idle(): boolean {
    return this.gate.idle && !this.awaitsProperties;
  }

  problems(): string[] {
    const { transforms } = this.deps.caches;
    const trouble = this.troubleWith(transforms);
    const effect = transforms.synced ? 'changes to them are missed' : 'nothing is delivered';
    return [
      ...(trouble === undefined ? [] : [`Cannot follow CustomTransforms, so ${effect}. ${trouble}`]),
      ...this.gate.errors().map((error) => `Delivery waits until its customisation can be confirmed: ${error}`),
      ...this.obstacles.messages(),
    ];
  }

  /** Call when the properties' caches have changed, and ask again for the templated objects. */
  propertiesChanged(): void {
    this.awaitsProperties = false;
  }

  /** Undefined if the object must stay as it was delivered. */
  inputsFor(shipment: RenderRequest): RenderInputs | undefined {
    const { transforms } = this.deps.caches;
    if (!transforms.synced) return undefined;
    const removals = transforms.removalsFor(shipment.object);
    if (removals.obstacle !== undefined) return this.hold(shipment, removals.obstacle);
    const templated = hasTemplates(shipment.object);
    const properties = templated ? this.propertiesFor(shipment) : undefined;
    return templated && properties === undefined ? undefined : { removals, properties };
  }

  /** Undefined if the object must stay as it was delivered. */
  make(shipment: RenderRequest, source: Manifest, inputs: RenderInputs): Product | undefined {
    if (follows(undefined, inputs)) return { manifest: source };
    const variant = inputs.properties ? shipment.cluster : '';
    const variants = this.made.get(source) ?? new Map<string, Rendered>();
    let result = variants.get(variant);
    if (result === undefined || !follows(result.renderHash, inputs)) {
      result = render(source, inputs.removals, inputs.properties);
      this.made.set(source, variants.set(variant, result));
    }
    return 'failure' in result ? this.hold(shipment, failureMessage(shipment, result.failure)) : result;
  }

  /**
   * Whether the ingredients are known to be current. They are read once for each version of the policy, which may have
   * come in one `kubectl apply` with them, and again after another writer, whose caches may have been ahead.
   * Removals that replace others count only if the policy has outlived that change by the grace.
   */
  mayDeliver({ object, cluster }: RenderRequest, inputs: RenderInputs, delivered: RenderHash | undefined): boolean {
    const { caches } = this.deps;
    const { removals, properties } = inputs;
    const policy = this.policy();
    this.gate.enter(`${policy.version} ${this.freshness.validSince}`);
    const loosening = mayReveal(inputs, delivered);
    const ofTransforms = {
      topic: `${typeKey(object)} ${removals.since} ${loosening}`,
      notBefore: loosening ? removals.since + GRACE_MS : 0,
      holds: async () =>
        (await caches.transforms.confirm(object, removals)) && (!loosening || this.stillStands(policy)),
    };
    if (!this.gate.admits(ofTransforms, object.key, cluster)) return false;
    const holds = async (): Promise<boolean> =>
      isDeepStrictEqual(await readProperties(this.deps.verifier.its, cluster), properties);
    return properties === undefined || this.gate.admits({ topic: cluster, holds }, object.key, cluster);
  }

  hold({ object, cluster, handingOver }: RenderRequest, message: string): undefined {
    if (!handingOver) this.obstacles.note(object.key, cluster, message);
    return undefined;
  }

  private async stillStands(policy: CompiledPolicy): Promise<boolean> {
    const { result, error } = await this.deps.verifier.confirm((facts) => facts.policy(policy.name));
    if (error !== undefined) throw new Error(error);
    return result !== 'unknown' && result.version === policy.version;
  }

  private propertiesFor(shipment: RenderRequest): Properties | undefined {
    const { caches } = this.deps;
    this.hasTemplates = true;
    caches.properties.use();
    const unread = [caches.properties, caches.clusters].find((cache) => !cache.synced || cache.failure !== undefined);
    if (unread) {
      const trouble = this.troubleWith(unread);
      this.awaitsProperties ||= trouble === undefined;
      const what = unread === caches.clusters ? 'ManagedClusters' : `the ConfigMaps in ${PROPERTIES_NAMESPACE}`;
      const message = `Cannot follow ${what}, so objects with templates stay as they were delivered. ${trouble}`;
      return trouble === undefined ? undefined : this.hold(shipment, message);
    }
    const cluster = caches.cluster(shipment.cluster);
    if (typeof cluster !== 'string') return caches.properties.of(cluster);
    return this.hold(shipment, `Cannot expand templates for cluster ${shipment.cluster}: create its ManagedCluster.`);
  }

  private troubleWith({ failure, synced, source }: AnyCache): string | undefined {
    if (failure === undefined) return undefined;
    // That the WDS is unreachable can only be written to it once that is no longer true.
    const outage = failure.status === 0 && source.client === this.deps.wds;
    if (synced && (outage || failure.lastedMs < TRANSIENT_MS)) return undefined;
    return failure.error.message + (failure.status === 403 ? ' Grant Bindery get, list and watch on them.' : '');
  }
}

/** Whether an error in a policy's status is a `failureMessage` about this cluster. */
export function isExpansionFailure(error: string, cluster: string): boolean {
  return error.startsWith('Cannot expand ') && error.includes(` for cluster ${cluster} at `);
}

function failureMessage({ object, cluster }: RenderRequest, { field, error }: Failure): string {
  const subject = error.subject === undefined || isSecret(object) ? '' : `: ${quote(error.subject)}`;
  return (
    `Cannot expand ${describe(object)} for cluster ${cluster} at ${field}: ${error.message}${subject}. ` +
    "Mend the template or the cluster's properties; a version that was delivered stays."
  );
}
