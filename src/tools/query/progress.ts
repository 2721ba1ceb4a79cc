import { setTimeout as delay } from 'node:timers/promises';
import { hasTemplates } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { SelectedObject } from '../../model/resolution.js';
import { restartsOnChange } from '../../model/work/restart-stamp.js';
import type { Work } from '../../model/work/work.js';
import { Selection, type SelectionView } from '../../stages/select/selection.js';
import { Contents } from './contents.js';
import { READ_ROUNDS, ReadReferences } from './dependencies.js';
import { loadFeatures } from './features.js';
import { loadHealthInputs } from './health.js';
import { isReturned } from './lags.js';
import type { Observer } from './observer.js';
import { progressOfAll, type Progress, type Scope } from './policy-progress.js';
import { loadRenderInputs } from './render-inputs.js';
import { isStaged, loadRollouts, rightsLacked } from './rollout/access.js';

const LEAST_PAUSE_MS = 20;
// No watch tells when a type comes to be served, or when a read that failed would succeed.
const RETRY_MS = 2_000;

/** The policies' progress now, and again after each change. Changes that come meanwhile are merged. */
export async function* followProgress(observer: Observer, scope: Scope = {}): AsyncGenerator<Progress[], never> {
  const contents = new Contents(observer.caches);
  let discoveredAt = performance.now();
  for (;;) {
    const startedAt = performance.now();
    const progress = await readProgress(observer, contents, scope);
    const costMs = performance.now() - startedAt;
    yield progress;
    await delay(Math.min(Math.max(costMs, LEAST_PAUSE_MS), RETRY_MS));
    const hasProblems = progress.some(({ errors, unknown }) => errors.length + unknown.length > 0);
    await observer.nextChange(hasProblems ? RETRY_MS : undefined);
    if (performance.now() - discoveredAt < RETRY_MS) continue;
    await observer.rediscover();
    discoveredAt = performance.now();
  }
}

/** The progress of every policy in the scope, by name. */
async function readProgress(observer: Observer, contents: Contents, scope: Scope): Promise<Progress[]> {
  const { caches } = observer;
  const { works, transforms } = caches;
  const sources = { caches, contents, scope, features: await loadFeatures() };
  const presentPolicies = (): CompiledPolicy[] =>
    [...caches.policies.items.keys()]
      .filter((name) => scope.policies?.includes(name) ?? true)
      .sort()
      .map((name) => caches.policy(name));
  const policies = presentPolicies();
  await Promise.all([observer.loadFor(policies), observer.load(works), observer.loadOptional(transforms)]);
  await Promise.all([loadRenderInputs(observer, policies), loadRollouts(observer, policies)]);
  const lacked = rightsLacked(caches.rollouts.caches);
  if (lacked !== undefined) observer.warnOnce(`Rollouts are left out. ${lacked}`);
  const follows = policies.some(({ dependencies }) => dependencies);
  // What an object refers to is not known before it is read, so whatever a dependency may need is loaded now.
  if (follows) await Promise.all([observer.loadProfiles(), observer.load(caches.properties)]);
  // A dependency may stay for another policy's workload.
  if (follows) await observer.loadWorksOf('all');
  const carriesStamps = (work: Work): boolean => work.entries.some(({ manifest }) => restartsOnChange(manifest));
  if ([...works.items.values()].some(carriesStamps)) await observer.loadProfiles();
  // A dependency that is no longer used stays until its former users are healthy.
  const hasRollouts = policies.some((policy) => isStaged(caches, policy));
  if (scope.health || follows || hasRollouts) await loadHealthInputs(observer, [...works.items.values()]);
  const select = (): Selection[] => policies.map((policy) => selectionOf(policy, caches));
  let selections = select();
  const isTemplated = ({ object }: SelectedObject): boolean => hasTemplates(object);
  if (!caches.properties.synced && selections.some((selection) => selectsAny(selection, isTemplated))) {
    await observer.load(caches.properties);
    selections = select();
  }
  if (!caches.workStatuses.synced && selections.some((selection) => selectsAny(selection, isReturned))) {
    await observer.loadOptional(caches.workStatuses);
    selections = select();
  }
  const judge = (unread?: string): Progress[] => {
    caches.references = new ReadReferences(caches, contents);
    return progressOfAll({ ...sources, unread }, selections);
  };
  let progress = judge();
  for (let round = 0; contents.wantsBodies && round < (follows ? READ_ROUNDS : 1); round += 1) {
    observer.announce('Comparing objects with their ManifestWorks');
    const unread = await contents.readWanted(observer.reader);
    selections = select();
    progress = judge(unread);
  }
  // The watches run during each await above. If they have brought an edit of a policy, `progress` follows its old
  // rules, and may call it ready too early. Nothing may be awaited between working `progress` out and this check.
  const latest = presentPolicies();
  const same = latest.length === policies.length && latest.every(({ version }, i) => version === policies[i]?.version);
  return same ? progress : readProgress(observer, contents, scope);
}

export function selectionOf(policy: CompiledPolicy, caches: SelectionView): Selection {
  const selection = new Selection(policy, caches);
  selection.step(() => false);
  return selection;
}

function selectsAny({ entries }: Selection, test: (entry: SelectedObject) => boolean): boolean {
  return [...entries.values()].some(test);
}
