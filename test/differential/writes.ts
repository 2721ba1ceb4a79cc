// The requests that kubectl and Helm send. Starting either program would cost more than the rest of a history.
import { isDeepStrictEqual } from 'node:util';
import type { Api, Json } from '../support/api.js';
import { isMap } from './fields.js';
import type { Installer } from './history.js';

const MEDIA_TYPES = { merge: 'application/merge-patch+json', apply: 'application/apply-patch+yaml' };

/** Like `put` below, it gives the stored object, or undefined if the server finds the result invalid. */
export async function patch(api: Api, type: keyof typeof MEDIA_TYPES, url: string, body: Json): Promise<Json> {
  const reply = await send(
    api,
    'PATCH',
    url,
    type === 'apply' ? asYaml(body) : JSON.stringify(body),
    MEDIA_TYPES[type],
  );
  // This is how server-side apply refuses a repeated key.
  return reply.status === 500 && /duplicate entries/.test(reply.text) ? undefined : outcomeOf(url, reply);
}

/** Writes `manifest` over the stored object, as `kubectl replace` does. */
export async function put(api: Api, path: string, query: string, manifest: Json): Promise<Json> {
  for (;;) {
    const stored = await api.find(path);
    if (stored === undefined) return undefined;
    const body = structuredClone(manifest);
    body.metadata.resourceVersion = stored.metadata.resourceVersion;
    if (stored.kind === 'Job') keepGeneratedSelector(body.spec, stored.spec);
    const reply = await send(api, 'PUT', `${path}?${query}`, JSON.stringify(body));
    if (reply.status !== 409 && reply.status !== 404) return outcomeOf(path, reply);
  }
}

/** The server drops the connection in place of refusing some updates that make a Service headless. */
function send(api: Api, method: string, url: string, body: string, type?: string) {
  return api.raw(method, url, body, type).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ECONNRESET' || !body.includes('"clusterIP":"None"')) throw error;
    return { status: 422, text: '' };
  });
}

function keepGeneratedSelector(spec: Json, stored: Json) {
  const generated = Object.entries(stored.template.metadata.labels).filter(([key]) => /uid$|job-name$/.test(key));
  const { metadata } = spec.template;
  spec.selector = stored.selector;
  spec.template.metadata = { ...metadata, labels: { ...metadata?.labels, ...Object.fromEntries(generated) } };
}

function outcomeOf(url: string, { status, text }: { status: number; text: string }): Json {
  if (status < 300) return JSON.parse(text);
  // The admission plugin for resizing claims answers 403.
  if (status === 422 || status === 403) return undefined;
  throw new Error(`A write to ${url} answered ${status}: ${text}`);
}

/** JSON is YAML once these characters, which YAML folds or forbids, are escaped. */
function asYaml(body: Json): string {
  return JSON.stringify(body).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** What server-side apply refuses is applied client-side, as a user would. */
export async function install(api: Api, collection: string, by: Installer, manifest: Json): Promise<Json> {
  const { metadata } = manifest;
  const marked = (labels: Json, annotations: Json) => ({
    ...manifest,
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, ...labels },
      annotations: { ...metadata.annotations, ...annotations },
    },
  });
  if (by === 'helm install') {
    const release = { 'meta.helm.sh/release-name': 'app', 'meta.helm.sh/release-namespace': 'default' };
    return api.create(`${collection}?fieldManager=helm`, marked({ 'app.kubernetes.io/managed-by': 'Helm' }, release));
  }
  if (by === 'kubectl apply --server-side') {
    const applied = await patch(api, 'apply', `${collection}/${metadata.name}?fieldManager=kubectl`, manifest);
    if (applied) return applied;
  }
  const lastApplied = { 'kubectl.kubernetes.io/last-applied-configuration': `${JSON.stringify(manifest)}\n` };
  return api.create(`${collection}?fieldManager=kubectl-client-side-apply`, marked({}, lastApplied));
}

/** The JSON merge patch that makes `before` into `after`. */
export function mergePatch(before: Json, after: Json): Json {
  if (!isMap(before) || !isMap(after)) return after ?? null;
  const changed = Object.keys({ ...before, ...after }).filter((key) => !isDeepStrictEqual(before[key], after[key]));
  return Object.fromEntries(changed.map((key) => [key, mergePatch(before[key], after[key])]));
}

export async function remove(api: Api, path: string) {
  const { status, text } = await api.raw('DELETE', `${path}?propagationPolicy=Background`);
  if (status >= 300 && status !== 404) throw new Error(`DELETE ${path} answered ${status}: ${text}`);
}
