import { isDeepStrictEqual } from 'node:util';
import { OWN_PREFIX } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { hasMetadata } from '../../kube/client.js';
import type { AdmissionContext, AdmissionRule } from '../../model/admission.js';
import { isRecord } from '../../util/json.js';
import { quote } from '../../util/text.js';
import type { Phase } from './settings.js';

export interface AdmissionRequest {
  readonly uid: string;
  readonly resource: { readonly group?: unknown; readonly resource?: unknown };
  readonly subResource?: unknown;
  readonly object?: unknown;
  readonly oldObject?: unknown;
}

export interface AdmissionResponse {
  readonly allowed: boolean;
  readonly status?: { readonly code: number; readonly reason: string; readonly message: string };
  readonly warnings?: readonly string[];
  readonly patchType?: 'JSONPatch';
  readonly patch?: string;
}

const ALLOWED: AdmissionResponse = { allowed: true };
const MAX_LINES = 10;

/** Undefined if the body is not an AdmissionReview. */
export function requestIn(body: unknown): AdmissionRequest | undefined {
  const request = isRecord(body) ? body.request : undefined;
  if (!isRecord(request) || typeof request.uid !== 'string' || !isRecord(request.resource)) return undefined;
  return { ...request, uid: request.uid, resource: request.resource };
}

export function review(
  phase: Phase,
  { resource, subResource, object, oldObject }: AdmissionRequest,
  rules: readonly AdmissionRule[],
  context: AdmissionContext,
): AdmissionResponse {
  const rule = rules.find(({ type }) => type.group === resource.group && type.resource === resource.resource);
  // A deletion has no object.
  if (rule === undefined || subResource || !hasMetadata(object) || rule.concerns?.(object) === false) return ALLOWED;
  const old = hasMetadata(oldObject) ? oldObject : undefined;
  return phase === 'mutate' ? fillDefaults(rule, object, old) : validate(rule, context, object, old);
}

function fillDefaults(rule: AdmissionRule, object: KubeObject, old?: KubeObject): AdmissionResponse {
  const { spec } = object;
  // An update that leaves the spec alone must not start a new generation.
  if (!isRecord(spec) || isDeepStrictEqual(spec, old?.spec)) return ALLOWED;
  const filled = rule.withDefaults?.(object).spec ?? { ...rule.defaults, ...spec };
  const patch = Object.entries(filled)
    .filter(([field, value]: [string, unknown]) => !isDeepStrictEqual(spec[field], value))
    .map(([field, value]: [string, unknown]) => ({ op: 'add', path: `/spec/${field}`, value }));
  if (patch.length === 0) return ALLOWED;
  return { allowed: true, patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
}

function validate(rule: AdmissionRule, wds: AdmissionContext, object: KubeObject, old?: KubeObject): AdmissionResponse {
  const keepsSpec = old !== undefined && isDeepStrictEqual(object.spec, old.spec);
  if (keepsSpec && isDeepStrictEqual(optionsOf(object), optionsOf(old))) return ALLOWED;
  const found = rule.validate(object, wds, old);
  // It must stay possible to suspend a policy that is broken already, and to help a deletion along.
  const before = keepsSpec ? rule.validate(old, wds).errors : [];
  const excused = new Set(old?.metadata.deletionTimestamp && !rule.strictInDeletion ? found.errors : before);
  const errors = found.errors.filter((error) => !excused.has(error));
  const warnings = firstFew([...found.errors.filter((error) => excused.has(error)), ...(found.warnings ?? [])]);
  if (errors.length === 0) return { allowed: true, warnings };
  const message = `${rule.type.kind} ${quote(object.metadata.name)} is invalid: ${firstFew(errors).join(' ')}`;
  // Not 422: kubectl would show the causes of such a Status in place of its message.
  return { allowed: false, status: { code: 400, reason: 'BadRequest', message }, warnings };
}

function optionsOf({ metadata }: KubeObject): Record<string, string> {
  return Object.fromEntries(Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith(OWN_PREFIX)));
}

/** On one line each: they reach terminals, and the API server drops a warning that has control characters. */
function firstFew(lines: readonly string[]): string[] {
  const shown = lines.slice(0, MAX_LINES).map((line) => line.replace(/[\p{Cc}\p{Cf}]+/gu, ' '));
  return lines.length > MAX_LINES ? [...shown, `And ${lines.length - MAX_LINES} more.`] : shown;
}
