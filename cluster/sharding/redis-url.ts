import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { RedisOptions } from 'ioredis';
import { messageOf } from '../../src/kube/errors.js';
import { secureContextFor } from '../../src/kube/trust.js';

export interface RedisSource {
  readonly url: string;
  /** Overrides the URL's, and needs no escaping. */
  readonly password?: string;
  /** The certificates to trust for TLS, in place of the system's. */
  readonly caFile?: string;
}

export interface RedisTarget {
  readonly options: RedisOptions;
  /** Safe to print: it holds no credentials. */
  readonly label: string;
}

const FORMS =
  'Use redis://[USER:PASSWORD@]HOST[:PORT][/DB] or redis+sentinel://[USER:PASSWORD@]HOST[:PORT],…/MASTER[/DB], ' +
  'with rediss for TLS and special characters percent-encoded.';
const SHAPE = /^(rediss?)(\+sentinel)?:\/\/(?:([^:@/]*)(?::([^/]*))?@)?([^@/?]+)(?:\/([^?@]*))?(?:\?(.*))?$/;
const ADDRESS = /^(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/;

/** No error quotes the URL: one that does not parse may have its password anywhere. */
export function parseRedisUrl({ url, password, caFile }: RedisSource): RedisTarget {
  const [, scheme, sentinel, user, secret, hosts = '', path = '', query] = SHAPE.exec(url.trim()) ?? [];
  if (scheme === undefined) throw invalid('is not a Redis URL');
  const addresses = hosts.split(',').map((address) => parseAddress(address, sentinel ? 26379 : 6379));
  const segments = path.split('/').filter(Boolean).map(decode);
  const master = sentinel ? segments.shift() : undefined;
  const [db = '0', ...extra] = segments;
  const [first] = addresses;
  if (first === undefined || (!sentinel && addresses.length > 1)) throw invalid('has several hosts but no Sentinel');
  if (sentinel && master === undefined) throw invalid('does not name the Sentinel master');
  if (!/^\d{1,5}$/.test(db) || extra.length > 0) throw invalid('has a path that is not a database number');
  if (caFile !== undefined && scheme === 'redis') throw invalid('has no TLS, yet --redis-ca-file is set');
  const parameters = new URLSearchParams(query);
  if ([...parameters.keys()].some((key) => !sentinel || !['sentinelUsername', 'sentinelPassword'].includes(key))) {
    throw invalid("has a parameter other than a Sentinel URL's sentinelUsername and sentinelPassword");
  }
  const ca = caFile === undefined ? undefined : readCa(caFile);
  const tls = scheme === 'rediss' ? { secureContext: secureContextFor({ ca }) } : undefined;
  const common = {
    username: decode(user ?? '') || undefined,
    password: password ?? (decode(secret ?? '') || undefined),
    db: Number(db),
  };
  const options: RedisOptions = sentinel
    ? {
        ...common,
        name: master,
        sentinels: addresses,
        sentinelUsername: parameters.get('sentinelUsername') ?? undefined,
        sentinelPassword: parameters.get('sentinelPassword') ?? undefined,
        failoverDetector: true,
        ...(tls && { tls, sentinelTLS: tls, enableTLSForSentinelMode: true }),
      }
    : { ...common, ...first, ...(tls && { tls: { ...tls, servername: isIP(first.host) ? undefined : first.host } }) };
  return { options, label: `${scheme}${sentinel ?? ''}://${hosts}${master === undefined ? '' : `/${master}`}` };
}

function parseAddress(text: string, defaultPort: number): { host: string; port: number } {
  const [, ipv6, name, port = defaultPort] = ADDRESS.exec(text) ?? [];
  const host = ipv6 ?? name;
  if (host === undefined || Number(port) < 1 || Number(port) > 65535) throw invalid('has a bad host or port');
  return { host, port: Number(port) };
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalid('has a "%" that starts no escape');
  }
}

function readCa(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw new Error(`Cannot read --redis-ca-file: ${messageOf(error)}.`, { cause: error });
  }
}

function invalid(cause: string): Error {
  return new Error(`--redis-url ${cause}. ${FORMS}`);
}
