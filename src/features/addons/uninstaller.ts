import { refTo } from '../../api/identity.js';
import { BINDING_LABEL, REMOVING, WDS_LABEL } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import { BINDINGS, CLUSTERS, POLICIES, WORKS } from '../../api/well-known.js';
import type { Cached, Lister } from '../../cache/cache.js';
import { writeThrough } from '../../cache/write-through.js';
import { identityOf } from '../../kube/identity.js';
import { isDirect } from '../../model/cluster-record.js';
import { isLive } from '../../model/policy/compile.js';
import { versionOf } from '../../model/policy/from-policy.js';
import { needsServerSideApply, settingsFor } from '../../model/work/encode.js';
import { isApplied, parseWork, type ManifestEntry, type Work } from '../../model/work/work.js';
import type { Task } from '../../runtime/task.js';
import { isLostSince, lostCrdMessage } from '../../verify/own-crds.js';
import type { Verifier } from '../../verify/verifier.js';
import { auditEntries, type AddonWork } from './addon-work.js';
import type { AddonDependencies } from './addons.js';
import { DEPLOYMENTS, INSTALLATIONS, REGISTRATIONS } from './api.js';

/** Gives a work's objects as they are to be treated from now on, if that changes. */
type NewEntries = (work: AddonWork) => ManifestEntry[] | undefined;

/**
 * Removes an add-on's works in three steps: mark them, confirm by consistent reads, and delete the marked version. If a
 * new owner of the shard still wants a work it clears the mark, so the old owner's late deletion meets a conflict.
 */
export class Uninstaller {
  constructor(
    private readonly deps: AddonDependencies,
    private readonly registration: string,
    private readonly task: Task,
  ) {}

  /** Takes the mark off works that are wanted, and mends their update strategies. True if it has started to. */
  unmark(works: readonly AddonWork[]): boolean {
    const marked = works.filter((work) => !work.terminating && (isMarked(work) || this.withStrategies(work)));
    if (marked.length > 0) this.mark(marked, null, (work) => this.withStrategies(work));
    return marked.length > 0;
  }

  /** `stillUnwanted` is asked again once the caches are known to be current, with the workloads' works as read. */
  remove(
    works: readonly AddonWork[],
    cause: 'AddonNotRequired' | 'AddonChanged',
    stillUnwanted: (workloads: readonly Work[]) => boolean,
  ): void {
    const { caches, addons, its, telemetry, gates, io, name: cluster } = this.deps;
    const addon = this.registration;
    const living = works.filter((work) => !work.terminating);
    if (living.length === 0 || gates.holdOnAll()) return;
    const unmarked = living.filter((work) => !isMarked(work) || this.withRules(work));
    if (unmarked.length > 0) return this.mark(unmarked, 'all', (work) => this.withRules(work));
    if (caches.cluster(cluster) !== 'absent' && living.some(awaitsAgent)) return;
    const removal = async (): Promise<boolean> => {
      const workloads = await this.readIfCurrent();
      if (workloads === undefined || !stillUnwanted(workloads)) return false;
      await this.requireOwnCrds(living);
      if (await gates.confirmDeletion({})) return false;
      for (const work of living) {
        await writeThrough(addons.works, work.metadata, work, its.delete(WORKS, work.metadata, work.metadata));
        const others = addons.worksOn(cluster, addon).filter(({ name }) => name !== work.name);
        auditEntries(telemetry, { cluster, addon }, cause, work.entries, others);
      }
      return true;
    };
    this.task.run(removal(), (removed) => {
      if (removed) io.note(`Removed ${living.map(({ name }) => name).join(', ')}, confirmed as unwanted`);
      else this.task.backOff();
    });
  }

  private get hasAgent(): boolean {
    const cluster = this.deps.caches.cluster(this.deps.name);
    return typeof cluster !== 'string' && !isDirect(cluster);
  }

  /** Mends the strategies of a work that was on its way out, or was written for a direct member, if it needs that. */
  private withStrategies({ entries }: AddonWork): ManifestEntry[] | undefined {
    const lacks = ({ serverSide, ref, manifest }: ManifestEntry): boolean =>
      !serverSide && this.hasAgent && needsServerSideApply(ref, manifest);
    if (!isFrozen(entries) && !entries.some(lacks)) return undefined;
    return entries.map((entry) => ({ ...entry, createOnly: false, serverSide: entry.serverSide || lacks(entry) }));
  }

  /**
   * OCM's agent deletes what a deleted work owns. That may be an object which only the chart's next version marks to be
   * kept, since the new work has an orphaning rule and so does not own it. The old work therefore gets the rules first,
   * under `CreateOnly` so that the agent does not put the old version back. Undefined if it lacks no rule.
   */
  private withRules(work: AddonWork): ManifestEntry[] | undefined {
    if (!work.pulled || !this.hasAgent) return undefined;
    const all = this.deps.addons.worksOn(work.cluster, this.registration).flatMap(({ entries }) => entries);
    const kept = new Set(all.filter((entry) => entry.orphan || entry.manifest.markedToKeep).map(({ ref }) => ref.key));
    const entries = work.entries.map((entry) => ({ ...entry, createOnly: true, orphan: kept.has(entry.ref.key) }));
    return entries.some(({ orphan }, index) => orphan && !work.entries[index]?.orphan) ? entries : undefined;
  }

  private mark(works: readonly AddonWork[], mark: string | null, newEntries: NewEntries): void {
    const { addons, its } = this.deps;
    const writes = works.map((work) => {
      const entries = newEntries(work);
      const metadata = { resourceVersion: work.resourceVersion, annotations: { [REMOVING]: mark } };
      const sent = its.mergePatch(WORKS, work.metadata, { metadata, spec: entries && settingsFor(entries) });
      return writeThrough(addons.works, work.metadata, work, sent);
    });
    this.task.run(Promise.all(writes), () => undefined);
  }

  /** The policies' works in the mailbox. Undefined if the caches are out of date in anything else that counts. */
  private async readIfCurrent(): Promise<Work[] | undefined> {
    const { caches, identity, its, settings, verifier, wds, addons, name: cluster } = this.deps;
    const { registration } = this;
    const workloads: Work[] = [];
    const own = new Map<string, string>();
    const labelSelector = `${WDS_LABEL}=${settings.wdsName}`;
    for await (const { items } of its.list(WORKS, { namespace: cluster, labelSelector })) {
      for (const item of items) {
        const { name, labels, resourceVersion } = item.metadata;
        if (labels?.[BINDING_LABEL] === undefined) own.set(name, resourceVersion);
        else workloads.push(parseWork(item, caches.catalog));
      }
    }
    const deployment = addons.registrations.get(registration)?.deployment;
    const [presentIdentity, policies, ...current] = await Promise.all([
      identityOf(wds),
      verifier.wds.policies(caches.policies.items.size),
      isCurrent(verifier.wds, addons.stored, registration),
      deployment === undefined || isCurrent(verifier.wds, addons.deployments, deployment),
      isCurrent(verifier.its, caches.clusters, cluster, refTo(CLUSTERS, '', cluster).key),
    ]);
    const samePolicies = policies.every((metadata) => {
      const cached = caches.policies.items.get(metadata.name);
      return cached !== undefined && versionOf(cached.metadata) === versionOf(metadata);
    });
    const sameWorks = addons
      .worksOn(cluster, registration)
      .every((work) => own.get(work.name) === work.resourceVersion);
    return presentIdentity === identity && samePolicies && sameWorks && current.every(Boolean) ? workloads : undefined;
  }

  /** Rejects if the works may seem unwanted only because one of Bindery's own CRDs was deleted, with its objects. */
  private async requireOwnCrds(works: readonly AddonWork[]): Promise<void> {
    const { caches, addons, verifier, name: cluster } = this.deps;
    const { registration } = this;
    const [since] = works.flatMap(({ metadata }) => metadata.creationTimestamp ?? []).sort();
    const stored = addons.stored.items.get(registration);
    const deployment = addons.registrations.get(registration)?.deployment;
    const missing: [ResourceType, boolean][] = [
      [REGISTRATIONS, stored === undefined],
      [DEPLOYMENTS, deployment !== undefined && !addons.deployments.items.has(deployment)],
      [INSTALLATIONS, addons.installation(registration, cluster) === undefined],
      [CLUSTERS, caches.cluster(cluster) === 'absent'],
    ];
    const checks = missing.map(async ([type, isMissing]) => {
      // A terminating registration is an object of the present CRD, however new that CRD is.
      if (!isMissing && !(type === REGISTRATIONS && !isLive(stored))) return;
      if (isLostSince(await verifier.ownCrds.read(type), isMissing ? since : undefined))
        throw new Error(lostCrdMessage(type));
    });
    await Promise.all([...checks, ...[POLICIES, BINDINGS, CLUSTERS].map((type) => verifier.ownCrds.vouchFor(type))]);
  }
}

/** Whether the cache has the object as a consistent read finds it, or lacks it as the server does. */
async function isCurrent(reader: Verifier['wds'], cache: Lister<Cached>, name: string, key = name): Promise<boolean> {
  const found = await reader.get(cache.source.type, { name }, { metadataOnly: true });
  return found?.metadata.resourceVersion === cache.items.get(key)?.resourceVersion;
}

function isMarked({ metadata }: Work): boolean {
  return REMOVING in (metadata.annotations ?? {});
}

/** Only a work that has been given rules on its way out has `CreateOnly`. */
function isFrozen(entries: readonly ManifestEntry[]): boolean {
  return entries.some(({ createOnly }) => createOnly);
}

function awaitsAgent(work: Work): boolean {
  return isFrozen(work.entries) && work.entries.some(({ orphan, ref }) => orphan && !isApplied(work, ref.key));
}
