import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Logger } from 'pino';
import { messageOf } from '../../src/kube/errors.js';
import type { KeyPair } from '../../src/tools/admission/certificates.js';

// Whoever can reach the port may open a request, so none may hold its memory for long.
const TLS_LIMITS = { handshakeTimeout: 10_000, requestTimeout: 10_000, connectionsCheckingInterval: 2_000 };
// Longer than the 90 s for which the API server keeps an idle connection, so that it never uses one as it closes.
const TLS_KEEP_ALIVE_MS = 120_000;

export interface BindAddress {
  /** Absent for all interfaces. */
  readonly host?: string;
  readonly port: number;
  /** Nobody asked for this address, so failing to get it is only a warning. */
  readonly isDefault?: boolean;
}

export interface Reply {
  status: number;
  body: string;
  contentType?: string;
  headers?: Record<string, string>;
}

export type Handler = (request: IncomingMessage) => Reply | Promise<Reply>;

export interface Listener {
  readonly flag: string;
  /** What it serves, for messages. */
  readonly serves: string;
  readonly address: BindAddress | 'off';
  readonly handler: Handler;
  /** Makes it HTTPS. It is given a function to call with each certificate; until the first, handshakes fail. */
  readonly tls?: (use: (pair: KeyPair) => void) => void;
}

/** Opens the listeners that have an address. Resolves to a function that closes them. */
export async function serve(listeners: readonly Listener[], logger: Logger): Promise<() => void> {
  const wanted = listeners.flatMap(({ address, ...rest }) => (address === 'off' ? [] : [{ address, ...rest }]));
  // Chosen addresses go first, so that a default never takes the port of one.
  wanted.sort((a, b) => Number(a.address.isDefault ?? false) - Number(b.address.isDefault ?? false));

  const open = new Map<Server, string>();
  const close = (): void => {
    for (const server of open.keys()) server.close().closeAllConnections();
  };
  for (const listener of wanted) {
    const { flag, serves, address, tls } = listener;
    try {
      open.set(await listen(address, listener, logger), serves);
    } catch (error) {
      const problem =
        `Cannot serve ${serves} on ${formatAddress(address.host ?? '', address.port)}: ${messageOf(error)}. ` +
        `Set ${flag} to a free address of this machine${tls ? '' : ', or to 0 for none'}.`;
      if (!address.isDefault) {
        close();
        throw new Error(problem, { cause: error });
      }
      logger.warn(problem);
    }
  }
  for (const [server, serves] of open) {
    const { address, port } = server.address() as AddressInfo;
    logger.info({ address: formatAddress(address, port) }, `Serving ${serves}`);
  }
  return close;
}

async function listen({ host, port }: BindAddress, { handler, tls }: Listener, logger: Logger): Promise<Server> {
  const respond = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    try {
      send(response, await handler(request));
    } catch (error) {
      logger.error(`Cannot answer ${request.url?.split('?')[0]}: ${messageOf(error)}`);
      send(response, { status: 500, body: 'failed; see the log\n' });
    }
  };
  const server = tls ? secureServer(tls) : createServer();
  server.on('request', (request, response) => void respond(request, response));
  await once(server.listen({ host, port }), 'listening');
  server.on('error', (error) => logger.error(`A listener failed: ${messageOf(error)}`));
  return server;
}

function secureServer(tls: NonNullable<Listener['tls']>): Server {
  const server = createTlsServer({ ...TLS_LIMITS, keepAliveTimeout: TLS_KEEP_ALIVE_MS });
  tls((pair) => server.setSecureContext(pair));
  return server;
}

function send(response: ServerResponse, reply: Reply): void {
  const { status, body, contentType = 'text/plain; charset=utf-8', headers } = reply;
  response.writeHead(status, { ...headers, 'content-type': contentType, 'x-content-type-options': 'nosniff' });
  response.end(body);
}

function formatAddress(host: string, port: number): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
