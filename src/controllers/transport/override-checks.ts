import { isDeepStrictEqual } from 'node:util';
import { refTo } from '../../api/identity.js';
import { OVERRIDES_ANNOTATION } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import { CLUSTERS, NAMESPACES } from '../../api/well-known.js';
import { compareRevisions } from '../../kube/revision.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy, Fact } from '../../model/policy/compiled-policy.js';
import { versionOf } from '../../model/policy/from-policy.js';
import { markOf } from '../../model/work/names.js';
import { patchedBy } from '../../model/work/patch-record.js';
import type { EntryRequest } from '../../stages/pack/plan.js';
import { namesOverrides } from '../../stages/render/overriding.js';
import { hashOfPatch } from '../../stages/render/patch.js';
import type { RenderingInputs } from '../../stages/render/rendering.js';
import { obtain } from '../../util/collections.js';
import type { TransportDependencies } from './dependencies.js';
import { GRACE_MS, isUnchanged, type Check } from './render-checks.js';

/**
 * What live reads must confirm before content that Overrides have a part in is written.
 *
 * One `kubectl apply` may widen a policy and add the rule for what that brings, or drop both, in either order. To
 * deliver in between would send an unpatched object. So a change of either counts only once both have stood still for
 * the grace. The same goes for two policies that share an object, when the rendering changes hands.
 */
export class OverrideChecks {
  /** When this replica first rendered with each version of an object, a cluster or a namespace. */
  private readonly firstUsedAt = new WeakMap<ObjectInfo, number>();

  constructor(private readonly deps: TransportDependencies) {}

  checksFor(policy: CompiledPolicy, request: EntryRequest, overriding: RenderingInputs['overrides']): Check[] {
    const { caches } = this.deps;
    const { selected, cluster, stored } = request;
    const was = patchedBy(stored);
    const isUntouched = !overriding?.rules.length && !overriding?.overruled && was === '';
    if (isUntouched && !namesOverrides(caches, policy)) return [];

    const rivals = isUntouched ? [] : (overriding?.rivals ?? []);
    const winner = overriding?.policy.name ?? policy.name;
    const changesHands =
      was !== markOf(winner) && (was !== '' || (winner !== policy.name && !!overriding?.rules.length));
    const isShared = changesHands || rivals.length > 0;
    const names = [...new Set([policy, ...rivals].flatMap(({ strategies }) => strategies.overrides))];
    const named = [policy, ...rivals].flatMap(({ strategies: { overrides } }) => {
      const found = overrides.length > 0 ? caches.overrides.named(overrides, caches.catalog) : undefined;
      return found && 'rules' in found ? found : [];
    });
    const changes = [
      ...[policy, ...rivals].map(({ name }) => caches.policyIndex.changedAt(name)),
      ...named.map(({ since }) => since),
    ];
    if (changesHands) changes.push(caches.policyIndex.overridingChangedAt);
    // A rule may have been written just before its object was created or relabelled, and the watch of Overrides may be
    // late. And another policy's replica may have delivered a newer rendering, which a newer version must not undo.
    // So only an edit that keeps its rules, of an object that is not shared, goes by earlier reads.
    const { hash = '', reads = [] } = stored?.renderHash?.patch ?? {};
    const keepsRules = stored !== undefined && hash === (overriding ? hashOfPatch(overriding, reads) : '');
    const seenAt = keepsRules && !isShared ? 0 : this.seenAt(request);
    const others = isShared ? rivals.map(({ name }) => name) : undefined;
    const checks: Check[] = [
      {
        topic: `overrides ${names.join()} ${others?.join() ?? '-'}`,
        notBefore: Math.max(Math.max(...changes) + GRACE_MS, seenAt),
        read: () => this.areCurrent(policy, names, others),
      },
    ];
    if (names.length === 0) return checks;
    const notBefore = isShared ? seenAt : 0;
    checks.push({ topic: `labels of cluster ${cluster}`, notBefore, read: () => this.hasClusterLabels(cluster) });
    const { namespace } = selected.object;
    if (namespace !== '' && named.some(({ rules }) => rules.some((rule) => rule.readsNamespaces)))
      checks.push({
        topic: `labels of namespace ${namespace}`,
        notBefore,
        read: () => this.hasNamespaceLabels(namespace),
      });
    return checks;
  }

  private seenAt({ selected: { object }, cluster }: EntryRequest): number {
    const { caches } = this.deps;
    const versions = [object, caches.cluster(cluster), caches.object(refTo(NAMESPACES, '', object.namespace))];
    const known = versions.filter((each) => typeof each !== 'string');
    return Math.max(...known.map((each) => obtain(this.firstUsedAt, each, () => performance.now())));
  }

  private async areCurrent(policy: CompiledPolicy, names: string[], rivals: string[] | undefined): Promise<boolean> {
    const { caches, verifier } = this.deps;
    const answers = await Promise.all([
      caches.overrides.confirm(names, verifier.wds),
      isUnchanged(verifier, policy),
      rivals === undefined || this.knowsRivals(rivals),
    ]);
    return answers.every(Boolean);
  }

  /** Whether the cache is up to date on these policies, and on every one that names an Override. */
  private async knowsRivals(rivals: readonly string[]): Promise<boolean> {
    const { caches, verifier } = this.deps;
    const { policies, policyIndex } = caches;
    const known = [...rivals, ...policyIndex.overriding.keys()].filter((name) => policies.items.has(name));
    const listed = new Map((await verifier.wds.policies(policies.items.size)).map((each) => [each.name, each]));
    const isCached = (live: Metadata | undefined): boolean => {
      const cached = live && policies.items.get(live.name)?.metadata;
      if (!live || !cached) return false;
      const isSame = versionOf(cached) === versionOf(live) && cached.deletionTimestamp === live.deletionTimestamp;
      return isSame || compareRevisions(cached.resourceVersion, live.resourceVersion) > 0;
    };
    const annotated = [...listed.values()].filter(
      ({ annotations }) => annotations?.[OVERRIDES_ANNOTATION] !== undefined,
    );
    return annotated.every(isCached) && known.every((name) => isCached(listed.get(name)));
  }

  private async hasClusterLabels(name: string): Promise<boolean> {
    const { caches, verifier } = this.deps;
    const found = await verifier.its.get(CLUSTERS, { name }, { metadataOnly: true });
    return isDeepStrictEqual(found && (found.metadata.labels ?? {}), labelsOf(caches.cluster(name)));
  }

  private async hasNamespaceLabels(name: string): Promise<boolean> {
    const { caches, verifier } = this.deps;
    const ref = refTo(NAMESPACES, '', name);
    const { result, error } = await verifier.confirm((facts) => facts.object(ref));
    if (error !== undefined) throw new Error(error);
    return isDeepStrictEqual(labelsOf(result), labelsOf(caches.object(ref)));
  }
}

function labelsOf(fact: Fact<ObjectInfo>): ObjectInfo['labels'] | undefined {
  return typeof fact === 'string' ? undefined : fact.labels;
}
