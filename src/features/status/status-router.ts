import { refOfKey, typeKey, type GroupResource } from '../../api/identity.js';
import type { Binding } from '../../api/policy.js';
import type { Change } from '../../cache/cache.js';
import { ALL } from '../../cache/transform-cache.js';
import type { Hub } from '../../hub/hub.js';
import { hasTemplates, type ObjectInfo } from '../../model/object-info.js';
import { contentsOf } from '../../model/policy/binding-spec.js';
import { asksForStatus } from '../../model/policy/modulation.js';
import type { WorkStatus } from '../../model/status/work-status.js';
import type { Work } from '../../model/work/work.js';
import type { Changed, ShardedActors } from '../../runtime/behaviour.js';
import { hasSameSpec, type StoredCollector } from './collector-cache.js';
import { isSubject, subjectKeys } from './status-index.js';
import type { StatusMessage } from './status-keeper.js';

export interface StatusRecipients {
  readonly objects: ShardedActors<StatusMessage>;
  readonly collectors: ShardedActors<Changed>;
  policyChanged(name: string): void;
  typesChanged(): void;
}

/** Turns each change in a cache into news for the status actors that it concerns. */
export class StatusRouter {
  constructor(
    private readonly hub: Hub,
    private readonly to: StatusRecipients,
  ) {
    const wakeAll = (): void => this.wakeAll();
    hub.on('health', wakeAll).on('catalog', wakeAll);
    hub.on('object', (change) => this.objectChanged(change));
    hub.on('properties', (cluster) => (cluster === ALL ? wakeAll() : this.propertiesChanged()));
    hub.on('transforms', (type) => this.removalsChanged(type));
    hub.namespaces.on('health', wakeAll);
    hub.bindings.on('change', ({ after, listed }) => listed && after && this.bindingListed(after));
    hub.works.on('change', (change) => this.workChanged(change));
    hub.workStatuses.on('change', (change) => this.reportChanged(change)).on('health', wakeAll);
    hub.combined.on('change', ({ before, after }) => {
      for (const key of new Set([before?.subject, after?.subject])) if (key !== undefined) this.wake(key);
    });
    hub.combined.on('health', wakeAll);
    hub.collectors.on('change', (change) => this.collectorChanged(change));
    hub.collectors.on('health', () => {
      for (const name of hub.collectors.items.keys()) to.collectors.sync(name, { type: 'changed' });
      wakeAll();
    });
  }

  objectChanged({ before, after, whole }: Change<ObjectInfo>): void {
    const object = after ?? before;
    if (object === undefined) return;
    if (after?.reported) this.hub.subjects.types.add(typeKey(after));
    if (!before?.reported && !isSubject(this.hub, object.key)) return;
    this.to.objects.sync(object.key, { type: 'objectChanged', object: after && whole });
  }

  workChanged({ before, after }: Change<Work>): void {
    for (const { ref } of (after ?? before)?.entries ?? []) {
      if (this.hub.subjects.askers.get(ref.key).size > 0) this.wake(ref.key);
    }
  }

  reportChanged({ before, after, listed }: Change<WorkStatus>): void {
    for (const report of [before, after]) {
      if (report === undefined || !this.hub.workStatuses.isOfThisWds(report)) continue;
      if (listed) this.watch(report.subject);
      if (this.hub.subjects.askers.get(report.subject.key).size > 0) this.wake(report.subject.key);
    }
  }

  /** What a member should hold has changed, which no work shows while its policy is suspended or its template fails. */
  propertiesChanged(): void {
    for (const key of [...this.hub.subjects.askers.keys()]) {
      const object = this.hub.object(refOfKey(key));
      if (typeof object !== 'string' && hasTemplates(object)) this.wake(key);
    }
  }

  removalsChanged(type: string): void {
    for (const key of [...this.hub.subjects.askers.keys()]) {
      if (type === ALL || typeKey(refOfKey(key)) === type) this.wake(key);
    }
  }

  /** A policy may have changed while Bindery was down. Its Binding still says where a status may have been left. */
  bindingListed({ spec }: Binding): void {
    for (const entry of contentsOf(spec).entries.values()) if (asksForStatus(entry)) this.watch(entry);
  }

  wakeAll(): void {
    for (const key of subjectKeys(this.hub)) this.wake(key);
    for (const name of this.hub.subjects.surveyed.keys()) this.to.policyChanged(name);
  }

  wake(key: string): void {
    this.to.objects.sync(key, { type: 'inputChanged' });
  }

  private collectorChanged({ before, after }: Change<StoredCollector>): void {
    const { hub } = this;
    const name = (after ?? before)?.key ?? '';
    this.to.collectors.sync(name, { type: 'changed' });
    if (!hub.collectors.synced || hasSameSpec(before, after)) return;
    const users = new Set(
      [...hub.policyIndex.names()].filter((policy) =>
        hub.policy(policy).statusRequest?.statusCollectors?.includes(name),
      ),
    );
    for (const policy of users) this.to.policyChanged(policy);
    for (const key of users.size > 0 ? [...hub.subjects.askers.keys()] : []) {
      if ([...hub.subjects.askers.get(key)].some((policy) => users.has(policy))) this.wake(key);
    }
  }

  private watch(type: GroupResource): void {
    const { subjects, catalog } = this.hub;
    const served = catalog.find(type);
    if (subjects.types.has(typeKey(type)) || !served || !catalog.deliverable.includes(served)) return;
    subjects.types.add(typeKey(type));
    this.to.typesChanged();
  }
}
