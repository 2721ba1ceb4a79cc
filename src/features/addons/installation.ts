import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition, type StoredCondition } from '../../api/conditions.js';
import { apiVersionOf } from '../../api/identity.js';
import { ADDON } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import { CLUSTERS } from '../../api/well-known.js';
import { runWrite, writeThrough } from '../../cache/write-through.js';
import { shortName } from '../../model/work/names.js';
import { Task } from '../../runtime/task.js';
import { isRecord } from '../../util/json.js';
import { digest, storable } from '../../util/text.js';
import type { AddonDependencies, CoreCaches, Installation } from './addons.js';
import { DEPLOYMENTS, INSTALLATIONS, REGISTRATIONS, type ControllerInstallation, type Departure } from './api.js';
import type { Resource } from './registration.js';

const TYPE_META = { apiVersion: apiVersionOf(INSTALLATIONS), kind: INSTALLATIONS.kind };

/** By policy, the order in which it and the add-on go. Stored, because a policy that is deleted no longer says. */
export type Users = Readonly<Record<string, User>>;

interface User extends Pick<Resource['lifecycle'], Departure> {
  /** Its objects stay on the member when it is deleted, and go on needing the add-on. */
  readonly orphans?: true;
}

/** With `orphans` as each policy says, for as long as there is a policy to say it. */
export function withOrphaning(caches: CoreCaches, users: Users): Users {
  const entries = Object.entries(users).map(([policy, { orphans, ...order }]): [string, User] => {
    const { uid, guards } = caches.policy(policy);
    return [policy, (uid === '' ? orphans : guards.orphans) ? { ...order, orphans: true } : order];
  });
  return Object.fromEntries(entries);
}

/** The deleted policies that have left their objects on the member. */
export function orphaningUsers(caches: CoreCaches, users: Users): string[] {
  return Object.entries(withOrphaning(caches, users)).flatMap(([policy, { orphans }]) =>
    orphans && caches.policy(policy).source === 'none' ? [policy] : [],
  );
}

export function usersIn(installation: ControllerInstallation | undefined): Users {
  const users = installation?.status?.providerStatus?.neededBy;
  if (!isRecord(users)) return {};
  return Object.fromEntries(Object.entries(users).filter(([, order]) => isRecord(order))) as Users;
}

/** The add-on outlasts the workload if any of its resources says so. */
export function orderOf(resources: readonly Resource[]): User {
  const phaseOf = (step: Departure): User[Departure] =>
    resources.some(({ lifecycle }) => lifecycle[step] === 'AfterKubeAPIServer')
      ? 'AfterKubeAPIServer'
      : 'BeforeKubeAPIServer';
  return { delete: phaseOf('delete'), migrate: phaseOf('migrate') };
}

export function conditionOf(stored: ControllerInstallation | undefined, type: string): StoredCondition | undefined {
  return stored?.status?.conditions?.find((condition) => condition.type === type);
}

/** Writes the ControllerInstallation of one add-on on one member. */
export class InstallationWriter {
  constructor(
    private readonly deps: AddonDependencies,
    private readonly registration: string,
    readonly task = new Task(deps.io),
  ) {}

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
    this.run(name, wds.replace(INSTALLATIONS, { name }, { ...TYPE_META, metadata, spec, status }, 'status'));
  }

  /** False if there is none of Bindery's own left to delete. */
  delete(): boolean {
    const metadata = this.stored?.metadata;
    if (metadata?.labels?.[ADDON] === undefined || metadata.deletionTimestamp !== undefined) return false;
    if (this.task.free) this.run(metadata.name, this.deps.wds.delete(INSTALLATIONS, metadata, metadata));
    return true;
  }

  private create(deploymentRef: object | undefined): void {
    const { wds, name: cluster } = this.deps;
    const { registration } = this;
    // The digest tells add-on "a-b" on cluster "c" from add-on "a" on cluster "b-c".
    const name = `${shortName(registration)}-${shortName(cluster)}-${digest(`${registration} ${cluster}`, 5)}`;
    const metadata = { name, labels: { [ADDON]: shortName(registration) } };
    const registrationRef = referenceTo(REGISTRATIONS, registration);
    const spec = { registrationRef, seedRef: referenceTo(CLUSTERS, cluster), deploymentRef };
    this.run(name, wds.create(INSTALLATIONS, undefined, { ...TYPE_META, metadata, spec }));
  }

  private run(name: string, sent: Parameters<typeof writeThrough>[3]): void {
    const { stored } = this;
    runWrite(this.task, writeThrough(this.deps.addons.installations, { name }, stored, sent), stored?.resourceVersion);
  }
}

function referenceTo(type: ResourceType, name: string): { apiVersion: string; kind: string; name: string } {
  return { apiVersion: apiVersionOf(type), kind: type.kind, name };
}
