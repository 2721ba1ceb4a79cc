import type { Metadata } from '../../api/object.js';
import type { Binding, BindingPolicy } from '../../api/policy.js';
import type { Catalog } from '../catalog.js';
import { owningPolicy } from './binding-spec.js';
import { freeze, idlePolicy, type CompiledPolicy } from './compiled-policy.js';
import type { DesiredSource } from './desired-source.js';
import { compileBinding } from './from-binding.js';
import { compilePolicy } from './from-policy.js';
import { guardsOf, keepDataOf } from './options.js';
import { strategiesInUse } from './strategies.js';

export interface Stored {
  readonly policy: BindingPolicy | undefined;
  readonly binding: Binding | undefined;
}

export interface Compiled {
  /** What the name's actors deliver. */
  readonly desired: CompiledPolicy;
  /** `desired` and, if another controller writes the Binding, the policy, which shows what it is about to list. */
  readonly all: readonly CompiledPolicy[];
}

export function isLive<T extends { metadata: Metadata }>(object: T | undefined): object is T {
  return object !== undefined && object.metadata.deletionTimestamp === undefined;
}

/** Chooses whether the BindingPolicy or the Binding says what is delivered. */
export function compile(name: string, { policy, binding }: Stored, source: DesiredSource, catalog: Catalog): Compiled {
  const ofPolicy = isLive(policy) ? compilePolicy(policy, catalog) : undefined;
  let desired: CompiledPolicy;
  if (ofPolicy && source.managed(policy)) {
    desired = ofPolicy;
  } else if (policy && !ofPolicy && guardsOf(policy.metadata).suspended) {
    // A suspended policy removes nothing until it is resumed, even when it is deleted.
    desired = idlePolicy(name, 'frozen', policy.metadata);
  } else if (isLive(binding) && source.isInput(binding.metadata)) {
    // A policy that is being deleted still says what becomes of its objects, for as long as its Binding is left.
    const deletedPolicy = policy && owningPolicy(binding.metadata) && idlePolicy(name, 'none', policy.metadata);
    desired = compileBinding(binding, ofPolicy ?? deletedPolicy, catalog);
  } else {
    // Its Binding is being written again elsewhere, or `kubectl delete --cascade=orphan` asked for it to stay.
    const keep = ofPolicy !== undefined || policy?.metadata.finalizers?.includes('orphan');
    desired = idlePolicy(name, keep ? 'frozen' : 'none', policy?.metadata);
    if (policy === undefined && binding) {
      // A Binding may be annotated the moment before it is deleted, or while its deletion waits.
      const keepData = keepDataOf(binding.metadata);
      if (keepData !== undefined) desired = { ...desired, keepData, version: `${desired.version} ${keepData}` };
    }
  }
  const others = ofPolicy && ofPolicy !== desired ? [ofPolicy] : [];
  const ignored = ignoredStrategies({ policy, binding }, desired, source);
  if (ignored.length > 0) desired = freeze(desired, ignored);
  return { desired, all: [desired, ...others] };
}

/** A line for each strategy annotation that would have no effect, so that objects would be delivered without it. */
function ignoredStrategies({ policy, binding }: Stored, desired: CompiledPolicy, source: DesiredSource): string[] {
  if (desired.source === 'none' || desired.source === 'frozen') return [];
  const { missingController: missing } = source;
  const effect = 'so nothing is delivered or removed';
  const ofPolicy = policy && missing ? strategiesInUse(policy) : [];
  // While its policy is there, that says what is in use, and the Binding's copy may be behind.
  const isAlone = binding && desired.source === 'binding' && !(policy && owningPolicy(binding.metadata));
  const ofBinding = isAlone ? strategiesInUse({ metadata: binding.metadata }) : [];
  return [
    ...ofPolicy.map(
      (key) =>
        `Annotation ${key} needs Bindery's own ${missing} controller, ${effect}. ` +
        `Add ${missing} to --controllers, or set the annotation to "none".`,
    ),
    ...ofBinding.map(
      (key) =>
        `Annotation ${key} works only on a BindingPolicy, ${effect}. ` +
        'Create a policy of this name, or take the annotation off the Binding to deliver without it.',
    ),
  ];
}
