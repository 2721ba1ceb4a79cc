import { typeKey } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { KubeClient } from '../../kube/client.js';
import { ensureCrds } from '../../kube/crds.js';
import { discover, type ServedType } from '../../kube/discovery.js';
import { poll } from '../../kube/requests.js';
import { groupKind } from '../../model/object-id.js';
import { fieldsOf } from '../../model/strip/fields.js';
import { OWN_TYPES } from './rules.js';

const SERVED_TIMEOUT_MS = 30_000;

/** By `groupKind`. */
export type ServedTypes = ReadonlyMap<string, ServedType>;

export async function servedTypes(client: KubeClient): Promise<ServedTypes> {
  return new Map((await discover(client)).types.map((type) => [`${type.group}/${type.kind}`, type]));
}

/** Waits for the types of `objects` that these CRDs define, and installs those of Bindery's that are still missing. */
export async function awaitTypes(
  client: KubeClient,
  objects: readonly KubeObject[],
  crds: readonly KubeObject[],
): Promise<{ types: ServedTypes; problems: string[] }> {
  const used = new Set(objects.map(groupKind));
  const coming = crds
    .map(({ spec }) => `${String(fieldsOf(spec).group)}/${String(fieldsOf(fieldsOf(spec).names).kind)}`)
    .filter((key) => used.has(key));
  const own = OWN_TYPES.filter(({ group, kind }) => used.has(`${group}/${kind}`));
  const problems = await ensureCrds(client, own.map(typeKey));
  if (problems.length === 0) coming.push(...own.map(({ group, kind }) => `${group}/${kind}`));
  let types: ServedTypes = new Map();
  await poll(SERVED_TIMEOUT_MS, async () => {
    types = await servedTypes(client);
    return coming.every((key) => types.has(key));
  });
  return { types, problems };
}
