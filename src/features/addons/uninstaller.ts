import { BINDING_LABEL, REMOVING, WDS_LABEL } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import { CLUSTERS, WORKS } from '../../api/well-known.js';
import { writeThrough } from '../../cache/write-through.js';
import { identityOf } from '../../kube/identity.js';
import { isDirect } from '../../model/cluster-record.js';
import { versionOf } from '../../model/policy/from-policy.js';
import { settingsFor } from '../../model/work/encode.js';
import { needsServerSideApply } from '../../model/work/strategy.js';
import { isApplied, parseWork, type ManifestEntry, type Work } from '../../model/work/work.js';
import type { Task } from '../../runtime/task.js';
import type { AddonWork } from './addon-work.js';
import { DEPLOYMENTS, REGISTRATIONS } from './api.js';
import { auditEntries } from './audit.js';
import type { AddonDependencies } from './dependencies.js';
import { requireOwnCrds } from './lost-crds.js';

/**
 * Removes an add-on's works as every removal goes: mark, confirm by consistent reads, delete the marked version.
 * An owner that still wants a work clears its mark, so a deletion that is sent late meets a conflict.
 */
export class Uninstaller {
  constructor(
    private readonly deps: AddonDependencies,
    private readonly registration: string,
    private readonly task: Task,
  ) {}

  /** Takes the mark off works that are wanted, and mends their update strategies. True if it has started to. */
  spare(works: readonly AddonWork[]): boolean {
    const marked = works.filter(
      (work) => !work.terminating && (REMOVING in (work.metadata.annotations ?? {}) || this.withStrategies(work)),
    );
    if (marked.length > 0) this.mark(marked, null, (work) => this.withStrategies(work));
    return marked.length > 0;
  }

  /** `stillUnwanted` is asked again once the caches are known to be current, with the workloads' works as read. */
  remove(
    works: readonly AddonWork[],
    cause: 'AddonNotRequired' | 'AddonChanged',
    stillUnwanted: (workloads: readonly Work[]) => boolean,
  ): void {
    const { caches, its, gates, io, name: cluster } = this.deps;
    const addon = this.registration;
    const living = works.filter((work) => !work.terminating);
    if (living.length === 0 || gates.holdDeletion({})) return;
    const unmarked = living.filter((work) => !(REMOVING in (work.metadata.annotations ?? {})) || this.withRules(work));
    if (unmarked.length > 0) return this.mark(unmarked, 'all', (work) => this.withRules(work));
    if (caches.cluster(cluster) !== 'absent' && living.some(awaitsAgent)) return;
    const removal = async (): Promise<boolean> => {
      const workloads = await this.readIfCurrent();
      if (workloads === undefined || !stillUnwanted(workloads)) return false;
      await requireOwnCrds(this.deps, addon, living);
      if (await gates.confirmDeletion({})) return false;
      for (const work of living) {
        await writeThrough(
          this.deps.addons.works,
          work.metadata,
          work,
          its.delete(WORKS, work.metadata, work.metadata),
        );
        const others = this.deps.addons.worksOn(cluster, addon).filter(({ name }) => name !== work.name);
        auditEntries(this.deps.telemetry, { cluster, addon }, cause, work.entries, others);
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

  /** For a work that was on its way out, or was written without the strategies that an agent needs. */
  private withStrategies({ entries }: AddonWork): ManifestEntry[] | undefined {
    const lacks = ({ serverSide, ref, manifest }: ManifestEntry): boolean =>
      !serverSide && this.hasAgent && needsServerSideApply(ref, manifest);
    if (!isFrozen(entries) && !entries.some(lacks)) return undefined;
    return entries.map((entry) => ({ ...entry, createOnly: false, serverSide: entry.serverSide || lacks(entry) }));
  }

  /**
   * An agent deletes what a deleted work owns. That may be an object which only the next version marks to be kept, as
   * a work with a rule does not own it. Such a work gets the rules first, under `CreateOnly`, so that the agent does not
   * put the old version back. Undefined if it lacks no rule.
   */
  private withRules(work: AddonWork): ManifestEntry[] | undefined {
    if (!work.pulled || !this.hasAgent) return undefined;
    const all = this.deps.addons.worksOn(work.cluster, this.registration).flatMap(({ entries }) => entries);
    const kept = new Set(
      all.flatMap(({ ref, orphan, manifest }) => (orphan || manifest.markedToKeep ? [ref.key] : [])),
    );
    const entries = work.entries.map((entry) => ({ ...entry, createOnly: true, orphan: kept.has(entry.ref.key) }));
    return entries.some(({ orphan }, index) => orphan && !work.entries[index]?.orphan) ? entries : undefined;
  }

  /** `settle` gives a work's objects as they are to be treated from now on, if that changes. */
  private mark(
    works: readonly AddonWork[],
    mark: string | null,
    settle: (work: AddonWork) => ManifestEntry[] | undefined,
  ): void {
    const writes = works.map((work) => {
      const entries = settle(work);
      const metadata = { resourceVersion: work.resourceVersion, annotations: { [REMOVING]: mark } };
      return writeThrough(
        this.deps.addons.works,
        work.metadata,
        work,
        this.deps.its.mergePatch(WORKS, work.metadata, { metadata, spec: entries && settingsFor(entries) }),
      );
    });
    this.task.run(Promise.all(writes), () => undefined);
  }

  /** The policies' works in the mailbox. Undefined if the caches are out of date in anything else that counts. */
  private async readIfCurrent(): Promise<Work[] | undefined> {
    const { caches, identity, its, settings, verifier, wds, addons, name: cluster } = this.deps;
    const { registration } = this;
    const workloads: Work[] = [];
    const own = new Map<string, string>();
    for await (const { items } of its.list(WORKS, {
      namespace: cluster,
      labelSelector: `${WDS_LABEL}=${settings.wdsName}`,
    })) {
      for (const item of items) {
        if (item.metadata.labels?.[BINDING_LABEL] === undefined)
          own.set(item.metadata.name, item.metadata.resourceVersion);
        else workloads.push(parseWork(item, caches.catalog));
      }
    }
    const isCurrent = async (
      type: ResourceType,
      name: string | undefined,
      cached: () => string | undefined,
    ): Promise<boolean> => {
      const reader = type === CLUSTERS ? verifier.its : verifier.wds;
      const found = name === undefined ? undefined : await reader.get(type, { name }, { metadataOnly: true });
      return found?.metadata.resourceVersion === cached();
    };
    const deployment = addons.registrations.get(registration)?.deployment;
    const [presentIdentity, policies, ...current] = await Promise.all([
      identityOf(wds),
      verifier.wds.policies(caches.policies.items.size),
      isCurrent(REGISTRATIONS, registration, () => addons.stored.items.get(registration)?.resourceVersion),
      isCurrent(DEPLOYMENTS, deployment, () => addons.deployments.items.get(deployment ?? '')?.resourceVersion),
      isCurrent(CLUSTERS, cluster, () => {
        const record = caches.cluster(cluster);
        return typeof record === 'string' ? undefined : record.resourceVersion;
      }),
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
}

/** Only a work that has been given rules on its way out has `CreateOnly`. */
function isFrozen(entries: readonly ManifestEntry[]): boolean {
  return entries.some(({ createOnly }) => createOnly);
}

function awaitsAgent(work: Work): boolean {
  return isFrozen(work.entries) && work.entries.some(({ orphan, ref }) => orphan && !isApplied(work, ref.key));
}
