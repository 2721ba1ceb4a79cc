import { BlockList, isIP } from 'node:net';

const PROXY_URL = /^(?:https?|socks5h?):\/\//i;
const LOOPBACK = ['localhost', '127.0.0.0/8', '::1'];

/** Undefined for text that is not an http, https or socks5 URL. */
export function parseProxyUrl(text: string): URL | undefined {
  return PROXY_URL.test(text) && URL.canParse(text) ? new URL(text) : undefined;
}

/** The proxy that kubectl would take from `HTTPS_PROXY` and `NO_PROXY` for this server. */
export function proxyFromEnvironment(server: URL, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const text = env.HTTPS_PROXY || env.https_proxy;
  if (!text || server.protocol !== 'https:') return undefined;
  const exceptions = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  if ([...LOOPBACK, ...exceptions].some((entry) => covers(entry.trim(), server))) return undefined;
  return parseProxyUrl(text.includes('://') ? text : `http://${text}`);
}

/** A URL's host, without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

function covers(entry: string, server: URL): boolean {
  if (entry === '*') return true;
  const host = hostOf(server);
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network !== undefined) return isInSubnet(host, network, Number(bits));
  const [, name = '', port] = isIP(entry) ? ['', entry] : (/^\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? []);
  if (name === '' || (port !== undefined && port !== (server.port || '443'))) return false;
  if (isIP(name) || isIP(host)) return isInSubnet(host, name, isIP(name) === 4 ? 32 : 128);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function isInSubnet(host: string, network: string, bits: number): boolean {
  const version = isIP(network);
  if (version === 0 || version !== isIP(host) || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const subnet = new BlockList();
  subnet.addSubnet(network, bits, family);
  return subnet.check(host, family);
}
