import { ENVELOPES } from '../../../api/envelope.js';
import { OVERRIDES } from '../../../api/override.js';
import { KIND_PROFILES } from '../../../api/kind-profile.js';
import type { BindingPolicy } from '../../../api/policy.js';
import { ROLLOUT_STRATEGIES } from '../../../api/rollout.js';
import { BINDINGS, POLICIES, TRANSFORMS } from '../../../api/well-known.js';
import type { CacheReader } from '../../../cache/caches.js';
import type { Catalog } from '../../../model/catalog.js';
import { ACT_ON_THE_HUB } from '../../../model/envelope/hub-kinds.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { compileProfile } from '../../../model/profile/compile.js';
import { isOfType, type Edit } from './edits.js';
import { remarksOnOverrides } from './overrides.js';
import { pathIn } from './validate.js';

/** What the controller would report as wrong in one of Bindery's own objects from the files. */
export function problemsOf(
  edit: Edit,
  after: CacheReader<'transforms' | 'policy' | 'catalog' | 'envelopes' | 'overrides' | 'policyIndex' | 'rollouts'>,
): string[] {
  const { ref } = edit;
  let problems: readonly string[] = [];
  if (isOfType(ref, TRANSFORMS)) problems = after.transforms.items.get(ref.name)?.errors ?? [];
  if (isOfType(ref, ENVELOPES)) problems = after.envelopes.wrapped.remarksOn(ref.name).errors;
  if (isOfType(ref, KIND_PROFILES)) problems = compileProfile(ref.name, edit.next.spec).errors;
  if (isOfType(ref, POLICIES) || isOfType(ref, BINDINGS)) {
    const policy = after.policy(ref.name);
    problems = needsFailedGroup(edit, after.catalog) ? policy.problems : faultsOf(policy, after.catalog);
  }
  return [...problems, ...remarksOnOverrides(edit, after).errors, ...strategyProblems(edit, after)].map((problem) =>
    placed(edit, problem),
  );
}

/** What the controller would refuse in a RolloutStrategy from the files, and whether a policy from them would wait for one. */
function strategyProblems({ ref }: Edit, after: CacheReader<'rollouts' | 'policy'>): string[] {
  const { strategies } = after.rollouts;
  const [named] = isOfType(ref, POLICIES) ? after.policy(ref.name).strategies.rollout : [];
  const name = isOfType(ref, ROLLOUT_STRATEGIES) ? ref.name : named;
  if (name === undefined || !strategies.synced) return [];
  const { compiled } = strategies.items.get(name) ?? {};
  if (compiled === undefined)
    return [`it would wait for RolloutStrategy ${name}, which neither the hub nor the files have.`];
  return 'problem' in compiled ? [compiled.problem] : [];
}

function placed({ input, ref, type }: Edit, remark: string): string {
  return `${input.where(pathIn(remark))}: ${type.kind} ${ref.name}: ${remark}`;
}

/** What is likely a mistake in an object from the files, although it can be applied. */
export function warningsOn(
  edit: Edit,
  after: CacheReader<'policy' | 'destinationsOf' | 'envelopes' | 'overrides' | 'catalog' | 'policyIndex'>,
): string[] {
  const { input, ref, type, live } = edit;
  if (isOfType(ref, OVERRIDES)) return remarksOnOverrides(edit, after).warnings.map((warning) => placed(edit, warning));
  const { wrapped } = after.envelopes;
  const subject = (): string => `${input.where()}: ${type.kind} ${ref.name}`;
  if (isOfType(ref, POLICIES)) {
    return after.destinationsOf(after.policy(ref.name)).length === 0 ? [`${subject()} selects no cluster.`] : [];
  }
  if (isOfType(ref, ENVELOPES))
    return wrapped.remarksOn(ref.name).warnings.map((warning) => `${subject()}: ${warning}`);
  if (live === undefined && ACT_ON_THE_HUB.has(`${type.group}/${type.kind}`)) {
    return [`${subject()} would act on the hub itself. If it is meant for the members, use "bindery wrap".`];
  }
  const [holder] = wrapped.holdersOf(ref.key);
  if (holder === undefined) return [];
  return [`${subject()} is not what members get, since Envelope ${holder.envelope.key} holds it. Edit or delete that.`];
}

/**
 * A policy's problems, without those that only pass on why an API group is unavailable. The controller delivers the
 * other groups meanwhile, so a plan for those is true.
 */
export function faultsOf({ problems }: CompiledPolicy, { failedGroups }: Catalog): string[] {
  const causes = [...failedGroups.values()];
  return problems.filter((problem) => !causes.some((cause) => problem.includes(cause)));
}

/** What an edit to a policy that names an unavailable group would do to that group's objects cannot be told. */
function needsFailedGroup({ live, next }: Edit, { failedGroups }: Catalog): boolean {
  const clauses = (next.spec as BindingPolicy['spec'])?.downsync ?? [];
  return live !== next && clauses.some(({ apiGroup }) => typeof apiGroup === 'string' && failedGroups.has(apiGroup));
}
