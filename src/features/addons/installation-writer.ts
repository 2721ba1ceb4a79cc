import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition } from '../../api/conditions.js';
import { apiVersionOf } from '../../api/identity.js';
import { ADDON } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import { CLUSTERS } from '../../api/well-known.js';
import { runWrite, writeThrough } from '../../cache/write-through.js';
import { shortName } from '../../model/work/names.js';
import { Task } from '../../runtime/task.js';
import { digest, storable } from '../../util/text.js';
import type { Installation } from './addons.js';
import { DEPLOYMENTS, INSTALLATIONS, REGISTRATIONS, type ObjectReference } from './api.js';
import type { AddonDependencies } from './dependencies.js';
import type { Users } from './record.js';

/** Writes the ControllerInstallation of one add-on on one member. */
export class InstallationWriter {
  readonly task: Task;

  constructor(
    private readonly deps: AddonDependencies,
    private readonly registration: string,
  ) {
    this.task = new Task(deps.io);
  }

  get stored(): Installation | undefined {
    return this.deps.addons.installation(this.registration, this.deps.name);
  }

  /** Conditions of other types stay as they are. */
  write(deployment: string | undefined, updates: readonly Condition[], neededBy: Users): void {
    const { wds } = this.deps;
    const { stored } = this;
    if (!this.task.free) return;
    const deploymentRef = deployment === undefined ? undefined : referenceTo(DEPLOYMENTS, deployment);
    if (stored === undefined) return this.create(deploymentRef);
    const { name, resourceVersion, generation } = stored.metadata;
    if (stored.spec.deploymentRef?.name !== deployment) {
      const patch = { metadata: { resourceVersion }, spec: { deploymentRef: deploymentRef ?? null } };
      return this.run(name, wds.mergePatch(INSTALLATIONS, { name }, patch));
    }
    const brief = updates.map((condition) => ({ ...condition, message: storable(condition.message) }));
    const conditions = withConditions(stored.status?.conditions ?? [], brief, new Date());
    const status = { ...stored.status, observedGeneration: generation, conditions, providerStatus: { neededBy } };
    if (isDeepStrictEqual(status, stored.status)) return;
    const { spec, metadata } = stored;
    const body = { apiVersion: apiVersionOf(INSTALLATIONS), kind: INSTALLATIONS.kind, metadata, spec, status };
    this.run(name, wds.replace(INSTALLATIONS, { name }, body, 'status'));
  }

  /** False if there is none of Bindery's own left to delete. */
  delete(): boolean {
    const metadata = this.stored?.metadata;
    if (metadata?.labels?.[ADDON] === undefined || metadata.deletionTimestamp !== undefined) return false;
    if (this.task.free) this.run(metadata.name, this.deps.wds.delete(INSTALLATIONS, metadata, metadata));
    return true;
  }

  private create(deploymentRef: ObjectReference | undefined): void {
    const { wds, name: cluster } = this.deps;
    const { registration } = this;
    // The digest tells add-on "a-b" on cluster "c" from add-on "a" on cluster "b-c".
    const name = `${shortName(registration)}-${shortName(cluster)}-${digest(`${registration} ${cluster}`, 5)}`;
    const body = {
      apiVersion: apiVersionOf(INSTALLATIONS),
      kind: INSTALLATIONS.kind,
      metadata: { name, labels: { [ADDON]: shortName(registration) } },
      spec: {
        registrationRef: referenceTo(REGISTRATIONS, registration),
        seedRef: referenceTo(CLUSTERS, cluster),
        deploymentRef,
      },
    };
    this.run(name, wds.create(INSTALLATIONS, undefined, body));
  }

  private run(name: string, sent: Parameters<typeof writeThrough>[3]): void {
    const { stored } = this;
    runWrite(this.task, writeThrough(this.deps.addons.installations, { name }, stored, sent), stored?.resourceVersion);
  }
}

function referenceTo(type: ResourceType, name: string): ObjectReference {
  return { apiVersion: apiVersionOf(type), kind: type.kind, name };
}
