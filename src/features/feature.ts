import type { ResourceType } from '../api/object.js';
import type { Caches } from '../cache/caches.js';
import type { MemberGate } from '../controllers/member/dependencies.js';
import type { MemberReporterFactory } from '../controllers/member/member-reporter.js';
import type { PolicyGateFactory } from '../controllers/policy/policy-gate.js';
import type { Services } from '../controllers/services.js';
import type { KubeClient } from '../kube/client.js';
import type { Admission } from '../model/admission.js';
import type { ConditionSource } from '../model/condition-source.js';
import type { DeliveryGate } from '../model/gates.js';
import type { Kubeconfig, ResourceOptions, Settings } from '../model/settings.js';
import type { WakeKey } from '../model/wake-keys.js';
import type { ActorKind, Message, Send, ShardedActors, ShardedKind } from '../runtime/behaviour.js';
import type { SelectionListener } from '../stages/select/selection-router.js';

/** What a feature is given before anything is read from the hub. */
export interface FeatureConfig {
  readonly settings: Settings;
  readonly resources: ResourceOptions | undefined;
  readonly wds: KubeClient;
  readonly its: KubeClient;
  /** A client for a further API server, which is metered under `name` and closed with the others. */
  connect(kubeconfig: Kubeconfig, name: 'target'): Promise<KubeClient>;
}

export interface CrdGroup {
  readonly client: KubeClient;
  readonly types: readonly ResourceType[];
  /** Bindery starts without them, and only warns. */
  readonly optional?: boolean;
  /** What the warning says is lost, unless that is status return. */
  readonly loss?: string;
  /** Resolves to why they must not be installed at the start, if they must not. */
  readonly obstacle?: () => Promise<string | undefined>;
}

/** Something that plugs into the pipeline. `cluster/features.ts` lists them all. */
export interface Feature {
  /** Installed at the start, and again if they are deleted. */
  readonly crds?: readonly CrdGroup[];
  /** Replicas share their shards only with those for which this is the same. */
  readonly shardGroup?: string;
  /** Its rules for the admission webhooks. */
  readonly admission?: Admission;
  /** Reads what `start` needs. It is tried until it succeeds. */
  prepare?(): Promise<void>;
  /** Runs before any cache is filled, and again with a new manager if the WDS turns out to be another hub. */
  start?(manager: Manager): void;
}

/** Checks the feature's options. It makes no request. */
export type FeatureFactory = (config: FeatureConfig) => Feature | Promise<Feature>;

/** The seams, as a feature sees them while it starts. */
export interface Manager {
  /** Spread into an actor's dependencies, whose own type picks from them. */
  readonly services: Services & { readonly caches: Caches };
  /** To subscribe to, and to have caches of the feature's own filled. */
  readonly caches: Caches;
  addActors<M extends Message>(kind: ShardedKind<M>): ShardedActors<M>;
  /** An actor that runs on every replica. */
  addActor<M extends Message>(name: string, kind: ActorKind<M>): Send<M>;
  /** Hold additions, updates, removals and deletions back. The first hold counts. */
  readonly gates: DeliveryGate[];
  readonly policyGates: PolicyGateFactory[];
  readonly memberGates: MemberGate[];
  /** Add to the status of each direct member's works. */
  readonly memberReporters: MemberReporterFactory[];
  /** Add to each policy's status. */
  readonly conditionSources: ConditionSource[];
  /** What the readiness probe should tell an operator. */
  readonly notes: (() => readonly (string | undefined)[])[];
  /** Hears what each policy's actor is told of its selection, whichever replica that actor runs on. */
  onSelection(listener: SelectionListener): void;
  onResync(listener: () => void): void;
  /** Announces a change to the actors that wait for it. */
  wake(key: WakeKey): void;
  /** Has every work planned again, as when a gate's `needsStatus` answers differently. */
  replan(): void;
}
