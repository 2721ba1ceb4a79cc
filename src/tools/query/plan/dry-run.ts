import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { ENVELOPES, targetOf, type Envelope } from '../../../api/envelope.js';
import { typeKey } from '../../../api/identity.js';
import { LAST_APPLIED } from '../../../api/marks.js';
import type { KubeObject } from '../../../api/object.js';
import { CRDS } from '../../../api/well-known.js';
import { isLasting } from '../../../apply/lasting-refusal.js';
import { ApiError, hasStatus, messageOf } from '../../../kube/errors.js';
import { collectionPath, objectPath } from '../../../kube/paths.js';
import type { Catalog } from '../../../model/catalog.js';
import { isSecret } from '../../../model/object-info.js';
import { without } from '../../../model/strip/fields.js';
import { isRecord, type Fields } from '../../../util/json.js';
import { count, someOf } from '../../../util/text.js';
import type { Observer } from '../observer.js';
import { PLANNED_VERSION } from './applied.js';
import { holdsSecret } from './diff.js';
import { isOfType, type Edit } from './edits.js';
import { PlanError } from './sources.js';
import { SERVER_METADATA } from './validate.js';

const REQUESTS_AT_ONCE = 8;
const QUERY = { dryRun: 'All', fieldManager: 'kubectl-client-side-apply', fieldValidation: 'Strict' };

/**
 * The edits as their servers would store them, after defaults and admission. A dry run stores nothing, so an object
 * that needs another from the files cannot have one, and stays as it was merged here.
 */
export async function dryRunEdits(
  observer: Observer,
  edits: readonly Edit[],
): Promise<{ edits: Edit[]; warnings: string[] }> {
  const changed = edits.filter(({ live, next }) => live !== next);
  const redefined = new Set(changed.filter(({ ref }) => isOfType(ref, CRDS)).map(({ ref }) => ref.name));
  const created = changed.filter(({ live }) => live === undefined).map(({ ref }) => ref);
  const lacksDependency = (error: unknown): boolean => {
    if (!(error instanceof ApiError) || !hasStatus(error, 403, 404)) return false;
    // A 403 that names a Namespace is a refusal of that Namespace, or of anything new in it.
    if (error.status === 404 && error.details?.kind === 'namespaces') return true;
    return created.some(({ name }) => error.message.includes(`"${name}" not found`));
  };
  const errors = new Map<Edit, string>();
  const untried = new Set<Edit>(changed.filter(({ type }) => redefined.has(typeKey(type))));
  const unchecked = new Set<Edit>();
  const results = await pLimit(REQUESTS_AT_ONCE).map(edits, async (edit, index) => {
    if (edit.live === edit.next || untried.has(edit)) return edit;
    observer.announce(`Dry run of object ${index + 1} of ${edits.length}`);
    try {
      const next = asPlanned(await send(edit), edit);
      if (isOfType(edit.ref, ENVELOPES) && !(await tryManifest(edit, observer.caches.catalog))) unchecked.add(edit);
      return { ...edit, next };
    } catch (error) {
      if (lacksDependency(error)) untried.add(edit);
      else errors.set(edit, `${edit.input.where()}: ${nameOf(edit)}: the dry run failed. ${causeOf(error, edit)}`);
      return edit;
    }
  });
  if (errors.size > 0) throw new PlanError(edits.flatMap((edit) => errors.get(edit) ?? []));
  const names = edits.filter((edit) => untried.has(edit)).map(nameOf);
  const warning =
    `${count(names.length, 'object')} had no dry run, for want of a namespace, a CRD or another object that is not ` +
    `applied yet: ${someOf(names)}.`;
  const envelopes = edits.filter((edit) => unchecked.has(edit)).map(nameOf);
  const ofManifests = `The hub could not check the manifests of ${someOf(envelopes)}, so only a member will.`;
  return {
    edits: results,
    warnings: [names.length > 0 && warning, envelopes.length > 0 && ofManifests].filter((line) => line !== false),
  };
}

/**
 * Has the hub validate an Envelope's manifest as a new object, and rejects if it is invalid. False if the hub cannot
 * tell: it lacks the type or the namespace, or refuses for a reason that need not hold on a member.
 */
async function tryManifest({ client, next }: Edit, catalog: Catalog): Promise<boolean> {
  const { spec } = next as Envelope;
  const { apiVersion, kind, namespace } = targetOf({ spec });
  const served = catalog.findKind(apiVersion, kind);
  if (served === undefined) return false;
  const type = { ...served, version: apiVersion.slice(apiVersion.indexOf('/') + 1) };
  const body = userFields(spec?.manifest as KubeObject);
  try {
    await client.request('POST', collectionPath(type, type.namespaced ? namespace : ''), { query: QUERY, body });
    return true;
  } catch (error) {
    if (isLasting(error, { apiVersion, kind, namespace, name: '' })) throw error;
    // The server validates an object before it finds that the name is taken.
    return hasStatus(error, 409);
  }
}

/** It uses the verbs that `kubectl apply` does, so that it needs the same rights. */
function send({ client, type, ref, live, next }: Edit): Promise<KubeObject> {
  if (live === undefined) {
    return client.request('POST', collectionPath(type, ref.namespace), { query: QUERY, body: userFields(next) });
  }
  const body = mergePatch(userFields(live), userFields(next));
  const contentType = 'application/merge-patch+json';
  return client.request('PATCH', objectPath(type, ref), { query: QUERY, contentType, body });
}

function userFields(object: KubeObject): Fields {
  const { metadata } = object;
  const annotations = without(metadata.annotations, [LAST_APPLIED]);
  return { ...without(object, ['status']), metadata: { ...without(metadata, SERVER_METADATA), annotations } };
}

/** The JSON merge patch that turns one value into the other. */
function mergePatch(from: unknown, to: unknown): unknown {
  if (!isRecord(from) || !isRecord(to)) return to ?? null;
  const [was, will] = [new Map(Object.entries(from)), new Map(Object.entries(to))];
  const keys = [...new Set([...was.keys(), ...will.keys()])];
  const differing = keys.filter((key) => !isDeepStrictEqual(was.get(key), will.get(key)));
  return Object.fromEntries(differing.map((key) => [key, mergePatch(was.get(key), will.get(key))]));
}

function asPlanned(stored: KubeObject, { live }: Edit): KubeObject {
  if (live && isDeepStrictEqual(userFields(stored), userFields(live))) return live;
  return { ...stored, metadata: { ...stored.metadata, resourceVersion: PLANNED_VERSION } };
}

/** A server or a webhook may quote the object. The client withholds such text only if the object is itself a Secret. */
function causeOf(error: unknown, { type, live, next }: Edit): string {
  if (!(error instanceof ApiError) || error.status === 0) return messageOf(error);
  const withheld = "The server's own words are left out, since they may quote a Secret.";
  if (isSecret(type)) return `${error.message}. ${withheld}`;
  return holdsSecret([live, next]) ? `${error.status} ${error.reason}. ${withheld}` : error.message;
}

function nameOf({ type, ref }: Edit): string {
  return `${type.kind} ${ref.name}`;
}
