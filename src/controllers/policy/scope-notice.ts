import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition } from '../../api/conditions.js';
import { describe, typeKey } from '../../api/identity.js';
import type { Binding, BindingPolicy } from '../../api/policy.js';
import type { Cached } from '../../cache/cache.js';
import { contentsOf, refOfEntry } from '../../model/policy/binding-spec.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { count, someOf, storable } from '../../util/text.js';
import type { PolicyDependencies } from './dependencies.js';
import { patchersFor, type Patcher, type Patchers } from './patcher.js';

/** Present only while it is false. */
const IN_SCOPE = 'InScope';

/**
 * Says on a policy, or on a Binding that has none, what `--restrict-to-namespace` hides of it. It is not a
 * `ConditionSource`, because those are written on policies alone, and a false one is also an error and an Event.
 */
export class ScopeNotice {
  /** Its own, so that it never holds up a finalizer or the Binding's spec. */
  private readonly patchers: Patchers;
  private known: { policy: CompiledPolicy; binding: Binding | undefined; condition: Condition | undefined } | undefined;

  constructor(private readonly deps: PolicyDependencies) {
    this.patchers = patchersFor(deps);
  }

  reconcile(): void {
    const { desiredSource, delivers } = this.deps.caches;
    const { policy, binding } = this.patchers;
    if (desiredSource.managed(policy.stored)) this.write(policy);
    else if (delivers) this.write(binding);
  }

  private write<T extends (Binding | BindingPolicy) & Cached>(patcher: Patcher<T>): void {
    const { stored } = patcher;
    const present = stored?.status?.conditions;
    // It waits for the first status, which also shows whether the CRD keeps conditions.
    if (!patcher.task.free || stored === undefined || present === undefined) return;
    const condition = this.condition();
    const conditions = condition
      ? withConditions(present, [condition], new Date())
      : present.filter(({ type }) => type !== IN_SCOPE);
    if (isDeepStrictEqual(conditions, present)) return;
    // A patcher does not notice that a write to a terminating object was undone, and no debounce paces this one.
    patcher.patch(stored, { status: { conditions } }, () => {
      if (patcher.stored?.resourceVersion === stored.resourceVersion) patcher.task.backOff();
    });
  }

  private condition(): Condition | undefined {
    const { caches, settings, name } = this.deps;
    if (settings.restrictToNamespace === undefined) return undefined;
    const [policy, binding] = [caches.policy(name), caches.bindings.items.get(name)];
    if (this.known?.policy !== policy || this.known.binding !== binding) {
      this.known = { policy, binding, condition: this.conditionFor(policy, binding) };
    }
    return this.known.condition;
  }

  private conditionFor(policy: CompiledPolicy, binding: Binding | undefined): Condition | undefined {
    const { caches } = this.deps;
    const only = this.deps.settings.restrictToNamespace;
    const entries = [...contentsOf(binding?.spec).entries.values()].map(refOfEntry);
    const kept = entries.filter((ref) => !caches.sees(ref)).map(describe);
    const named = policy.routes.flatMap(({ namespaces = [], resources = [] }) => [
      ...namespaces.filter((each) => each !== '' && each !== only).map((each) => `namespace ${each}`),
      ...policy.types.filter((type) => resources.includes(type.resource) && !caches.seesType(type)).map(typeKey),
    ]);
    if (kept.length + named.length === 0) return undefined;
    const effect =
      kept.length > 0
        ? `it cannot judge ${count(kept.length, 'object')} (${someOf(kept.sort())}). ` +
          'What was delivered stays, and is not updated. It goes when no policy can select it for that cluster'
        : `it delivers nothing from ${someOf([...new Set(named)].sort())}`;
    const message = storable(`Bindery reads only namespace ${only} (--restrict-to-namespace), so ${effect}.`);
    return { type: IN_SCOPE, status: 'False', reason: 'RestrictedToNamespace', message };
  }
}
