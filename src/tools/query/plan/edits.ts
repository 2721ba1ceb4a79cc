import { distance } from 'fastest-levenshtein';
import pLimit from 'p-limit';
import { ENVELOPES, refusalOf, targetOf, type Envelope } from '../../../api/envelope.js';
import { apiVersionOf, groupOf, refTo, typeKey, type GroupResource, type ObjectRef } from '../../../api/identity.js';
import type { KubeObject, ResourceType } from '../../../api/object.js';
import { OVERRIDES } from '../../../api/override.js';
import type { BindingPolicy } from '../../../api/policy.js';
import {
  BINDINGS,
  CLUSTERS,
  CRDS,
  NAMESPACES,
  POLICIES,
  PROPERTIES_NAMESPACE,
  TRANSFORMS,
} from '../../../api/well-known.js';
import type { KubeClient } from '../../../kube/client.js';
import { isNotFound, messageOf } from '../../../kube/errors.js';
import { Schemas, typesDefinedBy, type Defined } from '../../../kube/schemas.js';
import { Catalog } from '../../../model/catalog.js';
import { excessIn } from '../../../model/policy/limits.js';
import { minBy } from '../../../util/collections.js';
import { quote } from '../../../util/text.js';
import type { Observer, Servers } from '../observer.js';
import { applied, type Target } from './applied.js';
import { PlanError, type Input } from './sources.js';
import { fieldErrors } from './validate.js';

const READS_AT_ONCE = 8;
const OWN_TYPES = [POLICIES, BINDINGS, TRANSFORMS, OVERRIDES, ENVELOPES];

/** An input, and where it belongs. */
interface Placed extends Target {
  readonly input: Input;
  readonly ref: ObjectRef;
  readonly client: KubeClient;
}

/** What would become of one object on the hub. */
export interface HubChange extends Pick<Placed, 'type' | 'ref' | 'client'> {
  readonly live: KubeObject | undefined;
  /** The same as `live` if nothing changes, and undefined if it is deleted. */
  readonly next: KubeObject | undefined;
}

/** What the files would make of one object. */
export interface Edit extends Placed, Pick<HubChange, 'live'> {
  readonly next: KubeObject;
}

export interface Namespacing {
  /** For objects that name none. */
  readonly namespace: string;
  /** It was asked for, so an object that names another is a mistake. */
  readonly enforced: boolean;
}

export function isOfType(ref: GroupResource, type: GroupResource): boolean {
  return typeKey(ref) === typeKey(type);
}

export function isPropertyMap(ref: ObjectRef): boolean {
  return typeKey(ref) === 'configmaps' && ref.namespace === PROPERTIES_NAMESPACE;
}

export function serverOf({ wds, its }: Servers, ref: ObjectRef): KubeClient {
  return isOfType(ref, CLUSTERS) || isPropertyMap(ref) ? its : wds;
}

/** Checks the inputs, and merges each over its live object. `catalog` has the types that their CRDs would add. */
export async function readEdits(
  observer: Observer,
  inputs: readonly Input[],
  namespacing: Namespacing,
): Promise<{ edits: Edit[]; catalog: Catalog }> {
  const { caches } = observer;
  const defined = inputs.flatMap((input) => (isOf(input, CRDS) ? typesDefinedBy(input.manifest) : []));
  const unserved = defined.filter(({ type }) => !caches.catalog.find(type));
  const added = new Map(unserved.map(({ type }) => [typeKey(type), type]));
  const { types, failedGroups } = caches.catalog;
  const discovery = { types: [...types, ...added.values()], failedGroups: new Map(failedGroups) };
  const catalog = new Catalog(discovery, observer.settings.apiGroups);

  const schemas = new Schemas();
  const errors: string[] = [];
  const byObject = new Map<string, [Placed, ...Placed[]]>();
  for (const input of inputs) {
    const placed = await place(input, { servers: observer, catalog, defined, schemas, namespacing });
    if (Array.isArray(placed)) errors.push(...placed);
    else if (byObject.has(placed.ref.key)) byObject.get(placed.ref.key)?.push(placed);
    else byObject.set(placed.ref.key, [placed]);
  }
  if (errors.length > 0) throw new PlanError(errors);

  let begun = 0;
  const edits = await pLimit(READS_AT_ONCE).map(byObject.values(), async ([first, ...later]): Promise<Edit[]> => {
    observer.announce(`Reading object ${(begun += 1)} of ${byObject.size}`);
    try {
      const live = added.has(typeKey(first.type)) ? undefined : await readLive(first, caches.catalog, defined);
      const once = applied(first.input.manifest, live, first);
      const next = later.reduce((object, placed) => applied(placed.input.manifest, object, placed), once);
      return [{ ...(later.at(-1) ?? first), live, next }];
    } catch (error) {
      errors.push(`${first.input.where()}: ${messageOf(error)}`);
      return [];
    }
  });
  if (errors.length > 0) throw new PlanError(errors);
  return { edits: edits.flat(), catalog };
}

/** The namespaces that neither the hub nor the files have, each with the place of the first object that needs it. */
export async function missingNamespaces(edits: readonly Edit[]): Promise<Map<string, string>> {
  const checked = new Set(['', ...edits.filter(({ ref }) => isOfType(ref, NAMESPACES)).map(({ ref }) => ref.name)]);
  const missing = new Map<string, string>();
  for (const { ref, live, client, input } of edits) {
    const name = ref.namespace;
    if (live || checked.has(name)) continue;
    checked.add(name);
    const exists = await client.get(NAMESPACES, { name }, { metadataOnly: true }).then(Boolean, () => true);
    if (!exists) missing.set(name, input.where());
  }
  return missing;
}

interface Context {
  readonly servers: Servers;
  readonly catalog: Catalog;
  readonly defined: readonly Defined[];
  readonly schemas: Schemas;
  readonly namespacing: Namespacing;
}

/** Where an input belongs, or what is wrong with it. */
async function place(input: Input, context: Context): Promise<Placed | string[]> {
  const { servers, catalog, defined, schemas, namespacing } = context;
  const { apiVersion, kind, metadata } = input.manifest;
  const excess = isOf(input, POLICIES) ? excessIn(input.manifest.spec as BindingPolicy['spec']) : undefined;
  // No field is named, since finding its line would parse this oversized file again.
  if (excess !== undefined) return [`${input.where()}: ${kind} ${metadata.name}: ${excess}`];
  const refusal = isOf(input, ENVELOPES) && refusalOf(targetOf(input.manifest as Pick<Envelope, 'spec'>));
  if (refusal) return [`${input.where(['spec', 'manifest'])}: ${kind} ${metadata.name}: ${refusal}.`];
  const served = isOf(input, CLUSTERS) ? CLUSTERS : catalog.findKind(apiVersion, kind);
  if (served === undefined) return [`${input.where(['kind'])}: ${whyUnserved(apiVersion, kind, catalog)}`];
  const type = { ...served, version: apiVersion.slice(apiVersion.indexOf('/') + 1) };
  const namespace = type.namespaced ? metadata.namespace || namespacing.namespace : '';
  if (type.namespaced && namespacing.enforced && namespace !== namespacing.namespace) {
    const where = input.where(['metadata', 'namespace']);
    return [`${where}: its namespace is ${namespace}, but --namespace is ${namespacing.namespace}; drop one of them.`];
  }
  const ref = refTo(type, namespace, metadata.name);
  const client = serverOf(servers, ref);
  const own = OWN_TYPES.some((each) => isOf(input, each));
  const schema = own
    ? await schemas.ofOwn(type)
    : (definitionOf(type, defined)?.schema ?? (await schemas.of(client, type)));
  const errors = fieldErrors(input.manifest, schema);
  if (errors.length === 0) return { input, type, namespace, ref, client, schema };
  return errors.map(({ path, message }) => `${input.where(path)}: ${kind} ${metadata.name}: ${message}`);
}

async function readLive(placed: Placed, catalog: Catalog, defined: Defined[]): Promise<KubeObject | undefined> {
  const { client, type, ref } = placed;
  try {
    return await client.get(type, ref);
  } catch (error) {
    const preferred = catalog.find(type);
    if (!isNotFound(error) || preferred === undefined) throw error;
    if (definitionOf(type, defined)) return client.get(preferred, ref);
    const message = `the hub does not serve ${typeKey(type)} in version ${type.version}; use ${preferred.version}.`;
    throw new Error(message, { cause: error });
  }
}

function definitionOf(type: ResourceType, defined: readonly Defined[]): Defined | undefined {
  return defined.findLast((each) => isOfType(each.type, type) && each.type.version === type.version);
}

function isOf({ manifest }: Input, type: ResourceType): boolean {
  return manifest.kind === type.kind && groupOf(manifest.apiVersion) === type.group;
}

export function whyUnserved(apiVersion: string, kind: string, catalog: Catalog): string {
  const failure = catalog.failedGroups.get(groupOf(apiVersion));
  if (failure !== undefined) return `kind ${quote(kind)} is not known: ${failure}.`;
  const word = kind.toLowerCase();
  const meant = minBy(catalog.types, (type) => distance(type.kind.toLowerCase(), word));
  const fix =
    meant && distance(meant.kind.toLowerCase(), word) <= 2
      ? `Did you mean ${quote(meant.kind)} in ${apiVersionOf(meant)}?`
      : 'Install its CRD, or add that to the files.';
  return `the hub serves no kind ${quote(kind)} in ${apiVersion}. ${fix}`;
}
