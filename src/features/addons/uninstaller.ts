import { BINDING_LABEL, REMOVING, WDS_LABEL } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import { CLUSTERS, WORKS } from '../../api/well-known.js';
import { writeThrough } from '../../cache/write-through.js';
import type { Workplace } from '../../hub/workplace.js';
import { identityOf } from '../../kube/identity.js';
import { isDirect } from '../../model/cluster-record.js';
import { versionOf } from '../../model/policy/from-policy.js';
import { settingsFor } from '../../model/work/encode.js';
import { needsServerSideApply } from '../../model/work/strategy.js';
import { isApplied, parseWork, type ManifestEntry, type Work } from '../../model/work/work.js';
import type { Task } from '../../runtime/task.js';
import type { AddonWork } from './addon-work.js';
import type { Addons } from './addons.js';
import { DEPLOYMENTS, REGISTRATIONS } from './api.js';
import { auditEntries } from './audit.js';
import { requireOwnCrds } from './lost-crds.js';

/**
 * Removes an add-on's works as every removal goes: mark, confirm by consistent reads, delete the marked version.
 * An owner that still wants a work clears its mark, so a deletion that is sent late meets a conflict.
 */
export class Uninstaller {
  constructor(
    private readonly at: Workplace,
    private readonly addons: Addons,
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
    const { hub, gates, io, name: cluster } = this.at;
    const addon = this.registration;
    const living = works.filter((work) => !work.terminating);
    if (living.length === 0 || gates.holdDeletion({})) return;
    const unmarked = living.filter((work) => !(REMOVING in (work.metadata.annotations ?? {})) || this.withRules(work));
    if (unmarked.length > 0) return this.mark(unmarked, 'all', (work) => this.withRules(work));
    if (hub.cluster(cluster) !== 'absent' && living.some(awaitsAgent)) return;
    const removal = async (): Promise<boolean> => {
      const workloads = await this.readIfCurrent();
      if (workloads === undefined || !stillUnwanted(workloads)) return false;
      await requireOwnCrds(this.at, this.addons, addon, living);
      if (await gates.confirmDeletion({})) return false;
      for (const work of living) {
        await writeThrough(this.addons.works, work.metadata, work, hub.its.delete(WORKS, work.metadata, work.metadata));
        const others = this.addons.worksOn(cluster, addon).filter(({ name }) => name !== work.name);
        auditEntries(hub, { cluster, addon }, cause, work.entries, others);
      }
      return true;
    };
    this.task.run(removal(), (removed) => {
      if (removed) io.note(`Removed ${living.map(({ name }) => name).join(', ')}, confirmed as unwanted`);
      else this.task.backOff();
    });
  }

  private get hasAgent(): boolean {
    const cluster = this.at.hub.cluster(this.at.name);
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
    const all = this.addons.worksOn(work.cluster, this.registration).flatMap(({ entries }) => entries);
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
        this.addons.works,
        work.metadata,
        work,
        this.at.hub.its.mergePatch(WORKS, work.metadata, { metadata, spec: entries && settingsFor(entries) }),
      );
    });
    this.task.run(Promise.all(writes), () => undefined);
  }

  /** The policies' works in the mailbox. Undefined if the caches are out of date in anything else that counts. */
  private async readIfCurrent(): Promise<Work[] | undefined> {
    const { hub, name: cluster } = this.at;
    const { addons, registration } = this;
    const workloads: Work[] = [];
    const own = new Map<string, string>();
    for await (const { items } of hub.its.list(WORKS, {
      namespace: cluster,
      labelSelector: `${WDS_LABEL}=${hub.settings.wdsName}`,
    })) {
      for (const item of items) {
        if (item.metadata.labels?.[BINDING_LABEL] === undefined)
          own.set(item.metadata.name, item.metadata.resourceVersion);
        else workloads.push(parseWork(item, hub.catalog));
      }
    }
    const isCurrent = async (
      type: ResourceType,
      name: string | undefined,
      cached: () => string | undefined,
    ): Promise<boolean> => {
      const reader = type === CLUSTERS ? hub.verifier.its : hub.verifier.wds;
      const found = name === undefined ? undefined : await reader.get(type, { name }, { metadataOnly: true });
      return found?.metadata.resourceVersion === cached();
    };
    const deployment = addons.registrations.get(registration)?.deployment;
    const [identity, policies, ...current] = await Promise.all([
      identityOf(hub.wds),
      hub.verifier.wds.policies(hub.policies.items.size),
      isCurrent(REGISTRATIONS, registration, () => addons.stored.items.get(registration)?.resourceVersion),
      isCurrent(DEPLOYMENTS, deployment, () => addons.deployments.items.get(deployment ?? '')?.resourceVersion),
      isCurrent(CLUSTERS, cluster, () => {
        const record = hub.cluster(cluster);
        return typeof record === 'string' ? undefined : record.resourceVersion;
      }),
    ]);
    const samePolicies = policies.every((metadata) => {
      const cached = hub.policies.items.get(metadata.name);
      return cached !== undefined && versionOf(cached.metadata) === versionOf(metadata);
    });
    const sameWorks = addons
      .worksOn(cluster, registration)
      .every((work) => own.get(work.name) === work.resourceVersion);
    return identity === hub.identity && samePolicies && sameWorks && current.every(Boolean) ? workloads : undefined;
  }
}

/** Only a work that has been given rules on its way out has `CreateOnly`. */
function isFrozen(entries: readonly ManifestEntry[]): boolean {
  return entries.some(({ createOnly }) => createOnly);
}

function awaitsAgent(work: Work): boolean {
  return isFrozen(work.entries) && work.entries.some(({ orphan, ref }) => orphan && !isApplied(work, ref.key));
}
