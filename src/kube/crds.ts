import { readFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { parse } from 'yaml';
import type { KubeObject } from '../api/object.js';
import { CRDS } from '../api/well-known.js';
import { packagePath } from '../util/package-root.js';
import type { KubeClient } from './client.js';
import { ApiError, isConflict, messageOf } from './errors.js';

interface Schema {
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  [PRESERVES]?: boolean;
}

interface Crd extends KubeObject {
  spec: {
    group: string;
    names: { plural: string };
    versions: { name: string; served: boolean; schema?: { openAPIV3Schema?: Schema } }[];
  };
  status?: { conditions?: { type: string; status: string; message?: string }[] | null };
}

export interface CrdSchema {
  /** Whether the server stores a dotted path such as `status.conditions.reason`. Arrays are stepped through. */
  keeps(path: string): boolean;
}

const PRESERVES = 'x-kubernetes-preserve-unknown-fields';
const REVISION = 'bindery.dev/schema-revision';
// `kubectl apply` of another CRD over ours leaves our annotations in place, but raises the generation past this one.
const INSTALLED_GENERATION = 'bindery.dev/installed-generation';
const WRITE_ATTEMPTS = 5;
const SERVED_TIMEOUT_MS = 15_000;
const POLL_MS = 50;
const shipped = new Map<string, Crd>();

/**
 * Installs the named CRDs that are absent, upgrades those that Bindery installed, and waits until they are served.
 * Resolves to one line for each that needs another try. Rejects only if the server cannot be reached.
 * With `terminatingWillDo`, one that is being deleted counts as served.
 */
export async function ensureCrds(
  client: KubeClient,
  names: readonly string[],
  terminatingWillDo = false,
): Promise<string[]> {
  const problems = await Promise.all(names.map((name) => ensureCrd(client, name, terminatingWillDo)));
  return problems.filter((problem) => problem !== undefined);
}

/** Undefined if the CRD, or that version of it, is absent or cannot be read. */
export async function readCrdSchema(client: KubeClient, name: string, version: string): Promise<CrdSchema | undefined> {
  const crd = await client.get<Crd>(CRDS, { name }).catch(() => undefined);
  const schema = crd?.spec.versions.find((each) => each.name === version && each.served)?.schema?.openAPIV3Schema;
  return schema && { keeps: (path): boolean => keeps(schema, path.split('.')) };
}

function keeps(schema: Schema, path: readonly string[]): boolean {
  const [field, ...rest] = path;
  if (field === undefined) return true;
  const preserves = schema[PRESERVES] === true;
  if (schema.items) return keeps(preserves ? { ...schema.items, [PRESERVES]: true } : schema.items, path);
  const child = schema.properties?.[field] ?? schema.additionalProperties;
  if (!child) return preserves;
  return keeps(child === true ? {} : child, rest);
}

async function ensureCrd(client: KubeClient, name: string, terminatingWillDo: boolean): Promise<string | undefined> {
  const wanted =
    shipped.get(name) ?? (parse(await readFile(packagePath('k8s', 'crds', `${name}.yaml`), 'utf8')) as Crd);
  shipped.set(name, wanted);
  try {
    const installed = await install(client, wanted);
    if (terminatingWillDo && installed.metadata.deletionTimestamp) return undefined;
    const obstacle = await waitUntilServed(client, wanted, installed);
    return obstacle && `The CRD ${name} is not served: ${obstacle}`;
  } catch (error) {
    if (!isAnswer(error)) throw error;
    const { status, message } = error;
    if (status === 401) return `The CRD ${name} cannot be checked: ${message}.`;
    if (status === 429 || status >= 500) {
      return `The CRD ${name} cannot be checked: ${message}. Check the API server's health.`;
    }
    // A refusal will not pass by itself, and does no harm if somebody else has installed the type.
    if (await isServed(client, wanted)) return undefined;
    return (
      `The CRD ${name} is not served and cannot be installed: ${message}. Grant Bindery's account "get", "create" ` +
      `and "update" on customresourcedefinitions, or have an administrator apply Bindery's k8s/crds/${name}.yaml.`
    );
  }
}

/** Resolves to the CRD that the server then holds. */
async function install(client: KubeClient, wanted: Crd): Promise<Crd> {
  const { name } = wanted.metadata;
  for (let attempt = 1; ; attempt++) {
    const found = await client.get<Crd>(CRDS, { name });
    if (found && !isOursAndOlder(found, wanted)) return found;
    const annotations = {
      ...found?.metadata.annotations,
      ...wanted.metadata.annotations,
      [INSTALLED_GENERATION]: String((found?.metadata.generation ?? 0) + 1),
    };
    const body = { ...wanted, metadata: { ...found?.metadata, name, annotations } };
    try {
      return await (found ? client.replace<Crd>(CRDS, { name }, body) : client.create<Crd>(CRDS, undefined, body));
    } catch (error) {
      // Another replica wrote first, perhaps a newer revision.
      if (!isConflict(error) || attempt === WRITE_ATTEMPTS) throw error;
    }
  }
}

function isOursAndOlder({ metadata }: Crd, wanted: Crd): boolean {
  return (
    !metadata.deletionTimestamp &&
    Number(metadata.generation) <= Number(metadata.annotations?.[INSTALLED_GENERATION]) &&
    Number(metadata.annotations?.[REVISION]) < Number(wanted.metadata.annotations?.[REVISION])
  );
}

/** Resolves to what stands in the way, and its fix, if the type does not come to be served. */
async function waitUntilServed(client: KubeClient, wanted: Crd, installed: Crd): Promise<string | undefined> {
  const deadline = Date.now() + SERVED_TIMEOUT_MS;
  const version = versionOf(wanted);
  for (let crd: Crd | undefined = installed; ; crd = await client.get<Crd>(CRDS, wanted.metadata)) {
    if (!crd || crd.metadata.deletionTimestamp) {
      return 'it is being deleted. Let that finish, by clearing the finalizers of its objects if it is stuck.';
    }
    if (!crd.spec.versions.some(({ name, served }) => name === version && served)) {
      return `the installed one lacks version ${version}. Upgrade it to one that serves ${version}.`;
    }
    if (await isServed(client, wanted)) return undefined;
    const clash = crd.status?.conditions?.find(({ type, status }) => type === 'NamesAccepted' && status === 'False');
    if (clash) return `${messageOf(clash.message)}. Rename or remove the other CRD of ${wanted.spec.group}.`;
    if (Date.now() > deadline) {
      return `discovery still lacks it after ${SERVED_TIMEOUT_MS / 1000} s. See "kubectl describe crd" for why.`;
    }
    await delay(POLL_MS);
  }
}

async function isServed(client: KubeClient, wanted: Crd): Promise<boolean> {
  const path = `/apis/${wanted.spec.group}/${versionOf(wanted)}`;
  try {
    const list = await client.request<{ resources?: { name: string }[] | null }>('GET', path);
    return list.resources?.some(({ name }) => name === wanted.spec.names.plural) ?? false;
  } catch (error) {
    if (!isAnswer(error)) throw error;
    return false;
  }
}

/** Each of the project's CRDs has one version. */
function versionOf(wanted: Crd): string | undefined {
  return wanted.spec.versions[0]?.name;
}

function isAnswer(error: unknown): error is ApiError {
  return error instanceof ApiError && error.status !== 0;
}
