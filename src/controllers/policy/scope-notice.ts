import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition } from '../../api/conditions.js';
import { describe, typeKey } from '../../api/identity.js';
import type { Binding, BindingPolicy } from '../../api/policy.js';
import type { Cache, Cached } from '../../cache/cache.js';
import { writeThrough } from '../../cache/write-through.js';
import type { Workplace } from '../../hub/workplace.js';
import { contentsOf, refOfEntry } from '../../model/policy/binding-spec.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { Task } from '../../runtime/task.js';
import { count, someOf, storable } from '../../util/text.js';

/** Present only while it is false. */
const IN_SCOPE = 'InScope';

/** Says on a policy, or on a Binding that has none, what `--restrict-to-namespace` hides of it. */
export class ScopeNotice {
  private readonly task: Task;
  private known: { policy: CompiledPolicy; binding: Binding | undefined; finding: Condition | undefined } | undefined;

  constructor(private readonly at: Workplace) {
    this.task = new Task(at.io);
  }

  reconcile(): void {
    const { hub, name } = this.at;
    if (!this.task.free) return;
    if (hub.resolves && hub.policies.items.has(name)) this.tell(hub.policies);
    else if (hub.transports) this.tell(hub.bindings);
  }

  private tell<T extends (Binding | BindingPolicy) & Cached>(cache: Cache<T>): void {
    const { name } = this.at;
    const stored = cache.items.get(name);
    const present = stored?.status?.conditions;
    // It waits for the first status, which also shows whether the CRD keeps conditions.
    if (stored === undefined || present === undefined) return;
    const finding = this.finding();
    const conditions = finding
      ? withConditions(present, [finding], new Date())
      : present.filter(({ type }) => type !== IN_SCOPE);
    if (isDeepStrictEqual(conditions, present)) return;
    const { client, type } = cache.source;
    const { uid, resourceVersion } = stored.metadata;
    const patch = { metadata: { uid, resourceVersion }, status: { conditions } };
    const sent = client.mergePatch(type, { name }, patch, 'status');
    this.task.run(writeThrough(cache, { name }, stored, sent), (written) => {
      if (written?.metadata.resourceVersion === resourceVersion) this.task.backOff();
    });
  }

  private finding(): Condition | undefined {
    const { hub, name } = this.at;
    if (hub.settings.restrictToNamespace === undefined) return undefined;
    const [policy, binding] = [hub.policy(name), hub.bindings.items.get(name)];
    if (this.known?.policy !== policy || this.known.binding !== binding) {
      this.known = { policy, binding, finding: this.judge(policy, binding) };
    }
    return this.known.finding;
  }

  private judge(policy: CompiledPolicy, binding: Binding | undefined): Condition | undefined {
    const { hub } = this.at;
    const only = hub.settings.restrictToNamespace;
    const entries = [...contentsOf(binding?.spec).entries.values()].map(refOfEntry);
    const kept = entries.filter((ref) => !hub.sees(ref)).map(describe);
    const named = policy.routes.flatMap(({ namespaces = [], resources = [] }) => [
      ...namespaces.filter((each) => each !== '' && each !== only).map((each) => `namespace ${each}`),
      ...policy.types.filter((type) => resources.includes(type.resource) && !hub.seesType(type)).map(typeKey),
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
