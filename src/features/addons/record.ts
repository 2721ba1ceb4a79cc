import type { StoredCondition } from '../../api/conditions.js';
import { isRecord } from '../../util/json.js';
import type { CoreCaches } from './addons.js';
import type { ControllerInstallation, Lifecycle } from './api.js';
import type { Resource } from './registration.js';

/** By policy, the order in which it and the add-on go. Stored, because a policy that is deleted no longer says. */
export type Users = Readonly<Record<string, User>>;

interface User extends Pick<Lifecycle, 'delete' | 'migrate'> {
  /** Its objects stay on the member when it is deleted, and go on needing the add-on. */
  readonly orphans?: true;
}

/** With `orphans` as each policy says, for as long as there is a policy to say it. */
export function withOrphaning(caches: CoreCaches, users: Users): Users {
  return Object.fromEntries(
    Object.entries(users).map(([policy, { orphans, ...order }]) => {
      const { uid, guards } = caches.policy(policy);
      return [policy, (uid === '' ? orphans : guards.orphans) ? { ...order, orphans: true } : order];
    }),
  );
}

/** The deleted policies that have left their objects on the member. */
export function orphaningUsers(caches: CoreCaches, users: Users): string[] {
  return Object.entries(withOrphaning(caches, users)).flatMap(([policy, { orphans }]) =>
    orphans && caches.policy(policy).source === 'none' ? [policy] : [],
  );
}

export function usersIn(installation: ControllerInstallation | undefined): Users {
  const users = installation?.status?.providerStatus?.neededBy;
  return isRecord(users)
    ? (Object.fromEntries(Object.entries(users).filter(([, order]) => isRecord(order))) as Users)
    : {};
}

/** The add-on outlasts the workload if any of its resources says so. */
export function orderOf(resources: readonly Resource[]): User {
  const phaseOf = (step: 'delete' | 'migrate'): Lifecycle['delete'] =>
    resources.some(({ lifecycle }) => lifecycle[step] === 'AfterKubeAPIServer')
      ? 'AfterKubeAPIServer'
      : 'BeforeKubeAPIServer';
  return { delete: phaseOf('delete'), migrate: phaseOf('migrate') };
}

export function conditionOf(
  installation: ControllerInstallation | undefined,
  type: string,
): StoredCondition | undefined {
  return installation?.status?.conditions?.find((condition) => condition.type === type);
}
