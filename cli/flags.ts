import { isIPv6 } from 'node:net';
import { InvalidArgumentError, Option, type Command } from 'commander';
import type { BindAddress } from '../cluster/http/listeners.js';
import { isDnsLabel } from '../src/api/identity.js';
import { parseDurationMs } from '../src/util/duration.js';

/** An option that can also be set by a variable: --wds-name by BINDERY_WDS_NAME. */
export function flag<T>(usage: string, description: string, parse?: (text: string, earlier: T) => T): Option {
  const option = new Option(usage, description);
  if (parse) option.argParser(parse);
  return option.env(`BINDERY_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

export function durationFlag(name: string, description: string): Option {
  return flag(`${name} <duration>`, description, parseDuration);
}

export function countFlag(name: string, description: string): Option {
  return flag(`${name} <count>`, description, parseWholeNumber);
}

export function withOptions(command: Command, options: readonly Option[]): Command {
  return options.reduce((each, option) => each.addOption(option), command);
}

/** The value is optional, not absent: commander would read any variable as true, even "false". */
export function booleanFlag(name: string, description: string): Option {
  return flag(`${name} [boolean]`, description, parseBoolean);
}

export function parseBoolean(text: string): boolean {
  if (/^(true|1)$/i.test(text)) return true;
  if (/^(false|0)$/i.test(text)) return false;
  throw new InvalidArgumentError('Use true, false, 1 or 0.');
}

export function parseWholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Use a whole number, in digits only.');
  return Math.min(Number(text), Number.MAX_SAFE_INTEGER);
}

export function parseDuration(text: string): number {
  const durationMs = text === '0' ? 0 : parseDurationMs(text);
  if (durationMs === undefined) throw new InvalidArgumentError('Use a number with a unit, such as 500ms, 3s or 1m.');
  return durationMs;
}

export function parseHttpUrl(text: string): URL {
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') throw new InvalidArgumentError('Use http://HOST:PORT.');
  return url;
}

export function parseList(text: string): string[] {
  return [...new Set(text.split(',').map((item) => item.trim()))];
}

/** No text at all sets no limit: a template with nothing to fill in must not narrow Bindery to the core group. */
export function parseApiGroups(text: string): string[] | 'all' {
  if (text.trim() === '') return 'all';
  const groups = parseList(text).map((group) => (group === 'core' ? '' : group));
  const invalid = groups.find((group) => !/^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$/.test(group));
  if (invalid !== undefined) {
    throw new InvalidArgumentError(`"${invalid}" is not an API group. Use names such as core, apps or batch.`);
  }
  return [...new Set(groups)];
}

export function parseBindAddress(text: string): BindAddress | 'off' {
  if (text === '0') return 'off';
  const [, ipv6, name, port] = /^(?:\[(.+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535 || (ipv6 !== undefined && !isIPv6(ipv6))) {
    throw new InvalidArgumentError('Use HOST:PORT, [IPV6]:PORT, :PORT for all interfaces, or 0 for none.');
  }
  return { host: ipv6 ?? (name || undefined), port: Number(port) };
}

export function parseNamespace(text: string): string {
  if (isDnsLabel(text)) return text;
  throw new InvalidArgumentError('Give the name of a namespace: lower-case letters, digits and "-".');
}
