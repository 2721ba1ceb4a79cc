import { unescape } from 'node:querystring';
import { isRecord } from '../util/json.js';
import { parsePath } from './paths.js';

export interface StatusDetails {
  name?: string;
  kind?: string;
  causes?: { reason?: string; field?: string; message?: string }[];
}

/** A request, as far as an error needs to know it. */
export interface RequestSummary {
  server: string;
  method: string;
  path: string;
  watch?: boolean;
  /** The object's name, for a create, whose path has none. */
  name?: string;
}

export class ApiError extends Error {
  override readonly name = 'ApiError';
  /** 0 when no HTTP answer came. */
  readonly status: number;
  readonly reason: string;
  readonly retryAfterMs?: number;
  readonly details?: StatusDetails;

  constructor(message: string, facts: Pick<ApiError, 'status' | 'reason' | 'retryAfterMs' | 'details'>) {
    super(oneLine(message));
    this.status = facts.status;
    this.reason = facts.reason;
    this.retryAfterMs = facts.retryAfterMs;
    this.details = facts.details;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For a `catch` that takes these statuses for no result, and passes every other error on. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
  };
}

export function isConflict(error: unknown): boolean {
  return hasStatus(error, 409);
}

export function isNotFound(error: unknown): boolean {
  return hasStatus(error, 404);
}

export function isTooLarge(error: unknown): boolean {
  return error instanceof ApiError && (error.status === 413 || error.reason === TOO_LARGE);
}

export function messageOf(error: unknown): string {
  // A host with several addresses fails with an AggregateError that has no message of its own.
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join('; ');
  return oneLine(error instanceof Error ? error.message || error.name : String(error));
}

const TOO_LARGE = 'RequestEntityTooLarge';
const TOO_LARGE_TEXT = /request is too large|message larger than max/;
// Only this sentence of a 403 is safe: admission webhooks and policies also answer 403, with any text they like.
const RBAC_DENIAL =
  /User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*" (?:in the namespace "[^"]*"|at the cluster scope)/;
const MAX_CAUSE_LENGTH = 1000;
const VERBS: Readonly<Record<string, string>> = { GET: 'get', POST: 'create', PUT: 'update' };

/** A failure that the server did not put into words. */
export function requestError(request: RequestSummary, reason: string, cause: string, status = 0): ApiError {
  return new ApiError(`${describe(request)}: ${cause}`, { status, reason });
}

/** The server's refusal. A body that is not a Status, such as a proxy's page, is never quoted. */
export function statusError(request: RequestSummary, status: number, body: unknown, retryAfter?: string): ApiError {
  const isStatus = isRecord(body) && body.kind === 'Status';
  const answer = isStatus ? body : {};
  const text = textOf(answer.message) ?? '';
  const reason = status === 500 && TOO_LARGE_TEXT.test(text) ? TOO_LARGE : textOf(answer.reason) || 'Unknown';
  const confidential = mayEchoSecret(request);
  const rawDetails = isRecord(answer.details) ? answer.details : undefined;
  const details = rawDetails && readDetails(rawDetails, confidential);

  let cause = confidential ? safeCause(status, text, details) : text;
  if (!isStatus) cause = 'the answer is not a Kubernetes Status';
  if (status === 401) cause = 'the credentials were refused; renew those in the kubeconfig';
  const heading = reason === 'Unknown' ? `HTTP ${status}` : `${status} ${reason}`;
  const retryAfterMs = readRetryAfterMs(retryAfter ?? rawDetails?.retryAfterSeconds);
  const message = `${describe(request)}: ${heading}${cause && `: ${cause.slice(0, MAX_CAUSE_LENGTH)}`}`;
  return new ApiError(message, { status, reason, details, retryAfterMs });
}

function describe({ server, method, path, watch, name: createdName }: RequestSummary): string {
  const target = parsePath(path);
  let verb = VERBS[method] ?? method.toLowerCase();
  if (!target) return `Cannot ${verb} ${path} on ${server}`;
  const name = target.name ? unescape(target.name) : createdName;
  if (method === 'GET' && !name) verb = watch ? 'watch' : 'list';
  const namespace = target.namespace && unescape(target.namespace);
  const where = name ? ` ${namespace ? `${namespace}/` : ''}${name}` : namespace ? ` in namespace ${namespace}` : '';
  return `Cannot ${verb} ${target.resource}${where} on ${server}`;
}

function mayEchoSecret({ method, path }: RequestSummary): boolean {
  const resource = parsePath(path)?.resource.split('.')[0];
  return resource === 'secrets' || (resource === 'manifestworks' && method !== 'GET');
}

function safeCause(status: number, text: string, details: StatusDetails | undefined): string {
  const denial = status === 403 ? RBAC_DENIAL.exec(text)?.[0] : undefined;
  if (denial) return `forbidden: ${denial}`;
  if (status === 404 && details?.name) return `${details.kind ?? 'object'} "${details.name}" not found`;
  const causes = details?.causes ?? [];
  return causes.map(({ field, reason }) => [field, reason && `(${reason})`].filter(Boolean).join(' ')).join(', ');
}

function readDetails(raw: Record<string, unknown>, confidential: boolean): StatusDetails {
  const causes = Array.isArray(raw.causes) ? raw.causes.filter(isRecord) : undefined;
  return {
    name: textOf(raw.name),
    kind: textOf(raw.kind),
    causes: causes?.map((cause) => ({
      reason: textOf(cause.reason),
      field: textOf(cause.field),
      message: confidential ? undefined : textOf(cause.message),
    })),
  };
}

function readRetryAfterMs(value: unknown): number | undefined {
  if (typeof value !== 'string' && typeof value !== 'number') return undefined;
  const delayMs = /^\d+$/.test(String(value)) ? Number(value) * 1000 : Date.parse(String(value)) - Date.now();
  return Number.isNaN(delayMs) ? undefined : Math.max(delayMs, 0);
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\s]+/gu, ' ').trim();
}

const FAILED_REQUEST = /^Cannot .*? on (https?:\/\/\S+): (.*)$/;
// Each of these has a fix of its own, so it is worth reporting even in the middle of an outage.
const NEEDS_A_FIX = /^(HTTP )?40[134]\b|certificate/i;

/**
 * Whether two failures, as worded, are one outage of one server. A server that is down is reset, refused, silent or a
 * gateway's 503 by turns. It compares messages, so that a replica can use the one that another has stored.
 */
export function isSameOutage(earlier: string, later: string): boolean {
  const serverOf = (message: string): string | undefined => {
    const [, server, cause = ''] = FAILED_REQUEST.exec(message) ?? [];
    return NEEDS_A_FIX.test(cause) ? undefined : server;
  };
  const server = serverOf(earlier);
  return earlier === later || (server !== undefined && server === serverOf(later));
}
