import { once } from 'node:events';
import http from 'node:http';
import net, { type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import tls, { type ConnectionOptions, type SecureContext } from 'node:tls';
import { Agent } from 'agent-base';
import { SocksClient } from 'socks';
import { messageOf } from './errors.js';
import { hostOf } from './proxy-environment.js';
import { proxyContextFor, type TlsFiles } from './trust.js';

export interface ProxyRoute {
  readonly server: URL;
  readonly proxy: URL;
  /** For a proxy that only the environment names, which may be meant for other traffic. */
  readonly tryDirectFirst: boolean;
  readonly files: TlsFiles;
  /** How the server's certificate is checked. */
  readonly tls: ConnectionOptions;
}

type Dial = (signal: AbortSignal) => Promise<Socket>;

const CONNECT_MS = 30_000;
const DIRECT_CONNECT_MS = 3_000;
const DEFAULT_PORTS: Readonly<Record<string, number>> = { 'http:': 80, 'https:': 443 };
const SOCKS_PORT = 1080;

/** Reaches one server through an http, https or SOCKS5 proxy, which also resolves the server's name. */
export class ProxyAgent extends Agent {
  private readonly connecting = new Set<AbortController>();
  private proxyContext: SecureContext | undefined;
  private proxyServedLast = false;
  private destroyed = false;

  constructor(
    private readonly route: ProxyRoute,
    options: http.AgentOptions,
  ) {
    super(options);
    this.protocol = route.server.protocol;
  }

  override async connect(): Promise<Socket> {
    const { tryDirectFirst, proxy } = this.route;
    const direct = (): Promise<Socket> => this.open((signal) => dialTcp(this.route.server, signal), DIRECT_CONNECT_MS);
    const proxied = (): Promise<Socket> =>
      this.open((signal) => this.dialThroughProxy(signal), CONNECT_MS).catch((error: unknown) => {
        throw new Error(`through the proxy ${proxy.protocol}//${proxy.host}: ${messageOf(error)}`);
      });
    if (!tryDirectFirst) return proxied();

    const failures: string[] = [];
    for (const way of this.proxyServedLast ? [proxied, direct] : [direct, proxied]) {
      try {
        const socket = await way();
        this.proxyServedLast = way === proxied;
        return socket;
      } catch (error) {
        failures.push(messageOf(error));
      }
    }
    throw new Error(failures.sort().join('; '));
  }

  override destroy(): void {
    this.destroyed = true;
    for (const attempt of this.connecting) attempt.abort();
    super.destroy();
  }

  /** Dials within `dialMs`, and then shakes hands with the server. Aborting destroys every socket of the attempt. */
  private async open(dial: Dial, dialMs: number): Promise<Socket> {
    if (this.destroyed) throw new Error('the client is closed');
    const { server } = this.route;
    const attempt = new AbortController();
    const { signal } = attempt;
    let timer = setTimeout(() => attempt.abort(), dialMs);
    this.connecting.add(attempt);
    try {
      const socket = await dial(signal);
      clearTimeout(timer);
      timer = setTimeout(() => attempt.abort(), CONNECT_MS);
      return server.protocol === 'https:' ? await shakeHands(socket, server, this.route.tls, signal) : socket;
    } catch (error) {
      const timedOut = signal.aborted;
      attempt.abort();
      throw timedOut ? new Error('no connection was made in time') : error;
    } finally {
      clearTimeout(timer);
      this.connecting.delete(attempt);
    }
  }

  private async dialThroughProxy(signal: AbortSignal): Promise<Socket> {
    const { proxy, server, files } = this.route;
    const socket = await dialTcp(proxy, signal);
    if (proxy.protocol.startsWith('socks')) return socksTunnel(socket, proxy, server);
    if (proxy.protocol === 'http:') return httpTunnel(socket, proxy, server);
    const options: ConnectionOptions = {
      secureContext: (this.proxyContext ??= proxyContextFor(files)),
      rejectUnauthorized: this.route.tls.rejectUnauthorized,
      // kubectl checks a proxy against the cluster's tls-server-name, so that name is accepted too.
      checkServerIdentity: (host, certificate) =>
        tls.checkServerIdentity(host, certificate) &&
        (this.route.tls.checkServerIdentity ?? tls.checkServerIdentity)(host, certificate),
    };
    return httpTunnel(await shakeHands(socket, proxy, options, signal), proxy, server);
  }
}

function portOf(url: URL): number {
  return Number(url.port) || (DEFAULT_PORTS[url.protocol] ?? SOCKS_PORT);
}

/** Whoever uses the socket listens for its errors. One that comes between two users must not end the process. */
function guarded<T extends Socket>(socket: T, signal: AbortSignal): T {
  signal.addEventListener('abort', () => socket.destroy(new Error('the connection was given up')));
  return socket.on('error', () => undefined);
}

async function dialTcp(url: URL, signal: AbortSignal): Promise<Socket> {
  const socket = guarded(net.connect({ host: hostOf(url), port: portOf(url), noDelay: true, keepAlive: true }), signal);
  await once(socket, 'connect');
  return socket;
}

async function shakeHands(socket: Socket, url: URL, options: ConnectionOptions, signal: AbortSignal): Promise<Socket> {
  const host = hostOf(url);
  const servername = net.isIP(host) ? undefined : host;
  const secure = guarded(tls.connect({ socket, host, servername, ALPNProtocols: ['http/1.1'], ...options }), signal);
  await once(secure, 'secureConnect');
  return secure;
}

async function socksTunnel(socket: Socket, proxy: URL, server: URL): Promise<Socket> {
  const login = { userId: unescape(proxy.username), password: unescape(proxy.password) };
  const tunnel = await SocksClient.createConnection({
    command: 'connect',
    existing_socket: socket,
    proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), ...login },
    destination: { host: hostOf(server), port: portOf(server) },
  });
  return tunnel.socket;
}

async function httpTunnel(socket: Socket, proxy: URL, server: URL): Promise<Socket> {
  const target = `${server.hostname}:${portOf(server)}`;
  const headers: http.OutgoingHttpHeaders = { Host: target, Connection: 'keep-alive' };
  if (proxy.username || proxy.password) {
    const login = `${unescape(proxy.username)}:${unescape(proxy.password)}`;
    headers['Proxy-Authorization'] = `Basic ${Buffer.from(login).toString('base64')}`;
  }
  const request = http.request({ method: 'CONNECT', path: target, headers, createConnection: () => socket });
  const [{ statusCode }] = (await once(request.end(), 'connect')) as [http.IncomingMessage];
  if (statusCode === 200) return socket;
  const fix = statusCode === 407 ? "; check the user and password in the proxy's URL" : '';
  throw new Error(`it answered HTTP ${statusCode}${fix}`);
}
