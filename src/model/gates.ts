import type { Labels } from '../api/object.js';
import type { Delivery } from './delivery-set.js';
import type { FleetFacts } from './facts.js';
import type { ObjectInfo } from './object-info.js';
import type { CompiledPolicy } from './policy/compiled-policy.js';
import type { WakeKey } from './wake-keys.js';
import type { ManifestEntry } from './work/work.js';

/** A gate's refusal to let a change through for now. */
export interface Hold {
  /** A word for the gate, which `bindery actors` shows. */
  readonly gate: string;
  /**
   * `checking`: the gate cannot tell yet, so the policy is not reported as synced.
   * `waiting`: it ends by itself. `failed`: it ends only when somebody mends the cause.
   * `paused`: it ends when somebody releases it.
   */
  readonly state: 'checking' | 'waiting' | 'failed' | 'paused';
  /** The policy's `Ready` condition shows it. A paused removal has none if its feature reports it as a condition. */
  readonly message?: string | undefined;
  /** Set for a removal if the cluster is as it should be meanwhile, so that the policy can be `Ready`. */
  readonly isRemark?: boolean;
  /** Set if the gate lets some deliveries through nonetheless, so that it is worth asking about each one. */
  readonly hasExceptions?: boolean;
  /** The gate is asked again when one of these changes. */
  readonly wakeOn: readonly WakeKey[];
  /** Keys of the policy's other objects on the cluster that must get an orphaning rule before this removal goes on. */
  readonly awaitsRules?: readonly string[];
  /** Annotations that must be stored on the ManagedCluster before the gate opens, and how to tell either outcome. */
  readonly record?: { readonly annotations: Labels; readonly done: string; readonly failed: string };
}

/** One policy's works in one cluster's mailbox. The instance lasts for one pass over them, so a gate may cache by it. */
export interface Destination {
  readonly policy: CompiledPolicy;
  readonly cluster: string;
}

/** Why an object leaves a work: nothing wants it there, another work carries it on, or the member is to keep it. */
export type RemovalCause = 'unwanted' | 'moved' | 'orphaned';

/** A deletion outside the works: of an object on a member or a ManagedResource's target, an add-on, or a Binding. */
export interface GatedDeletion {
  /** Set if it is of one delivered object, which a user may have released by itself. */
  readonly delivery?: Delivery | undefined;
  /** Set if the object is deleted only to be created anew: the names of the policies that deliver it. */
  readonly replacedFor?: () => readonly string[];
}

/** Holds changes back from clusters. It answers from the caches, and `undefined` lets the change through. */
export interface DeliveryGate {
  /** Asked before an object first goes to a cluster. */
  holdAdd?(object: ObjectInfo, to: Destination): Hold | undefined;
  /** Asked before a delivered object's content changes. While it is held, the delivered version stays. */
  holdUpdate?(object: ObjectInfo, to: Destination): Hold | undefined;
  /** Asked before an object leaves a work, and again with the live reads that confirm its removal as `facts`. */
  holdRemoval?(entry: ManifestEntry, from: Destination, cause: RemovalCause, facts?: FleetFacts): Hold | undefined;
  /** Whether an object that nothing wants is to stay on the member when it leaves its work. */
  leavesInPlace?(entry: ManifestEntry, from: Destination): boolean;
  holdDeletion?(deletion: GatedDeletion): Hold | undefined;
  /** As `holdDeletion`, from consistent reads. It is asked just before the request is sent. */
  confirmDeletion?(deletion: GatedDeletion): Promise<Hold | undefined>;
  /** Whether the gate waits on this object's status, so that members must report it. */
  needsStatus?(object: ObjectInfo): boolean;
}

export interface Gates extends Required<DeliveryGate> {
  /** The hold on deletions in general, for a caller with no one delivery to ask about. */
  holdOnAll(): Hold | undefined;
}

/** Asks the gates in order, and answers with the first hold. */
export function allGates(gates: readonly DeliveryGate[]): Gates {
  const first = (ask: (gate: DeliveryGate) => Hold | undefined): Hold | undefined => {
    let hold: Hold | undefined;
    for (const gate of gates) hold ??= ask(gate);
    return hold;
  };
  return {
    holdAdd: (object, to) => first((gate) => gate.holdAdd?.(object, to)),
    holdUpdate: (object, to) => first((gate) => gate.holdUpdate?.(object, to)),
    holdRemoval: (entry, from, cause, facts) => first((gate) => gate.holdRemoval?.(entry, from, cause, facts)),
    leavesInPlace: (entry, from) => gates.some((gate) => gate.leavesInPlace?.(entry, from)),
    holdDeletion: (deletion) => first((gate) => gate.holdDeletion?.(deletion)),
    holdOnAll: () => first((gate) => gate.holdDeletion?.({})),
    confirmDeletion: async (deletion) => {
      let hold: Hold | undefined;
      for (const gate of gates) hold ??= await gate.confirmDeletion?.(deletion);
      return hold;
    },
    needsStatus: (object) => gates.some((gate) => gate.needsStatus?.(object)),
  };
}

/** Why removals are paused and how to release them, if they are. */
export function pauseMessage(hold: Hold | undefined): string | undefined {
  return hold?.state === 'paused' ? hold.message : undefined;
}
