import type { Condition } from '../api/conditions.js';
import { isRecord } from '../kube/json.js';
import type { Installation } from './addons.js';
import type { Lifecycle } from './api.js';
import type { Resource } from './registration.js';

/** By policy, the order in which it and the add-on go. Stored, because a policy that is deleted no longer says. */
export type Users = Readonly<Record<string, Pick<Lifecycle, 'delete' | 'migrate'>>>;

export function usersIn(installation: Installation | undefined): Users {
  const users = installation?.status?.providerStatus?.neededBy;
  return isRecord(users)
    ? (Object.fromEntries(Object.entries(users).filter(([, order]) => isRecord(order))) as Users)
    : {};
}

/** The add-on outlasts the workload if any of its resources says so. */
export function orderOf(resources: readonly Resource[]): Users[string] {
  const turnOf = (step: 'delete' | 'migrate'): Lifecycle['delete'] =>
    resources.some(({ lifecycle }) => lifecycle[step] === 'AfterKubeAPIServer')
      ? 'AfterKubeAPIServer'
      : 'BeforeKubeAPIServer';
  return { delete: turnOf('delete'), migrate: turnOf('migrate') };
}

export function conditionOf(installation: Installation | undefined, type: string): Condition | undefined {
  return installation?.status?.conditions?.find((condition) => condition.type === type);
}
