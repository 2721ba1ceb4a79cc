import type { ActorDetail, ActorItem, Completeness } from '../cluster/console/wire.js';
import { messageOf } from '../src/kube/errors.js';
import { isRecord } from '../src/util/json.js';
import { printData, table, warn } from './output.js';

const TIMEOUT_MS = 10_000;
const ERROR_WIDTH = 80;

export interface ActorsFlags {
  inspectUrl: URL;
  inspectToken?: string;
  kind?: string;
  output: 'table' | 'json';
}

type Page = Completeness & { items: ActorItem[]; continue?: string };

/** Prints every actor of every replica, or one actor with what it last did. */
export async function actors(which: string | undefined, flags: ActorsFlags): Promise<void> {
  const found = which === undefined ? await list(flags) : await get<ActorDetail & Completeness>(flags, pathOf(which));
  if (flags.output === 'json') printData('json', found);
  else process.stdout.write('items' in found ? tableOf(found.items) : tableOf([found]) + recentOf(found));
  const gaps = found.unreachable.map(({ replica, reason }) => `replica ${replica} is missing, as ${reason}`);
  if (found.partial) warn(`this answer is partial: ${gaps.join('; ') || 'some shards are changing hands'}`);
}

function pathOf(which: string): string {
  const [, kind = 'policy', name = ''] = /^(?:([^/]+)\/)?(.*)$/s.exec(which) ?? [];
  return `actors/${encodeURIComponent(kind)}/${encodeURIComponent(name)}`;
}

async function list(flags: ActorsFlags): Promise<Page> {
  const all: Page = { items: [], partial: false, unreachable: [] };
  let next: string | undefined = '';
  while (next !== undefined) {
    const query = new URLSearchParams({ kind: flags.kind ?? '', limit: '5000', continue: next });
    const page: Page = await get<Page>(flags, `actors?${query.toString()}`);
    all.items.push(...page.items);
    if (page.partial) Object.assign(all, { partial: true, unreachable: page.unreachable });
    next = page.continue;
  }
  if (all.items.length === 0 && flags.kind) {
    const kinds = new Set((await list({ ...flags, kind: undefined })).items.map(({ kind }) => kind));
    warn(`no ${flags.kind} actor is running; the kinds that are: ${[...kinds].join(', ')}`);
  }
  return all;
}

async function get<T>({ inspectUrl, inspectToken }: ActorsFlags, path: string): Promise<T> {
  const { origin, pathname } = inspectUrl;
  let response: Response;
  try {
    response = await fetch(`${origin}${pathname.replace(/\/$/, '')}/api/v1/${path}`, {
      headers: inspectToken === undefined ? {} : { authorization: `Bearer ${inspectToken}` },
      redirect: 'error',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
  } catch (error) {
    throw new Error(
      `Cannot reach a replica at ${origin}: ${messageOf(error instanceof Error ? (error.cause ?? error) : error)}. ` +
        "Set --inspect-url to a replica's --inspect-bind-address, or forward that port with kubectl.",
      { cause: error },
    );
  }
  const body: unknown = await response.json().catch(() => undefined);
  if (response.ok && isRecord(body) && Array.isArray(body.unreachable)) return body as T;
  if (response.status === 401) throw new Error(`${origin} refused the request. Set --inspect-token to its token.`);
  if (isRecord(body) && typeof body.error === 'string') throw new Error(body.error);
  throw new Error(`${origin} is not Bindery's inspection port (it answered ${response.status}). Check --inspect-url.`);
}

function tableOf(items: readonly ActorItem[]): string {
  const rows = items.map(({ kind, name, replica, shard, epoch, phase, inboxDepth, restarts, lastError }) => {
    const error = lastError?.text ?? '';
    const brief = error.length > ERROR_WIDTH ? `${error.slice(0, ERROR_WIDTH - 1)}…` : error;
    return [kind, name, replica ?? '-', shard ?? '-', epoch ?? '-', phase, inboxDepth, restarts, brief].map(String);
  });
  return table(['KIND', 'NAME', 'REPLICA', 'SHARD', 'EPOCH', 'PHASE', 'INBOX', 'RESTARTS', 'LAST ERROR'], rows);
}

function recentOf({ recent }: ActorDetail): string {
  const rows = recent.map(({ time, text }) => [time, text]);
  return rows.length === 0 ? '' : `\n${table(['TIME', 'WHAT AND WHY'], rows)}`;
}
