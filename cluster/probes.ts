import { once } from 'node:events';
import { createServer, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Logger } from 'pino';
import { messageOf } from '../src/kube/errors.js';

export interface BindAddress {
  /** Absent for all interfaces. */
  readonly host?: string;
  readonly port: number;
  /** Nobody asked for this address, so failing to get it is only a warning. */
  readonly isDefault?: boolean;
}

export interface Probed {
  readiness(): { ready: boolean; notes: string[] };
  metrics(): Promise<string>;
}

interface Reply {
  status: number;
  body: string;
  contentType?: string;
}

type Routes = ReadonlyMap<string, () => Reply | Promise<Reply>>;

const OK: Reply = { status: 200, body: 'ok\n' };
const PROMETHEUS_TEXT = 'text/plain; version=0.0.4; charset=utf-8';

/** Opens the health and metrics listeners that have an address. Resolves to a function that closes them. */
export async function serveProbes(
  probed: Probed,
  addresses: { health?: BindAddress; metrics?: BindAddress },
  logger: Logger,
): Promise<() => void> {
  const listeners = [
    { flag: '--health-probe-bind-address', address: addresses.health, routes: healthRoutes(probed) },
    { flag: '--metrics-bind-address', address: addresses.metrics, routes: metricsRoutes(probed) },
  ];
  // Chosen addresses go first, so that a default never takes the port of one.
  listeners.sort((a, b) => Number(a.address?.isDefault ?? false) - Number(b.address?.isDefault ?? false));

  const open = new Map<Server, string>();
  const close = (): void => {
    for (const server of open.keys()) server.close().closeAllConnections();
  };
  for (const { flag, address, routes } of listeners) {
    if (!address) continue;
    const paths = [...routes.keys()].join(' and ');
    try {
      open.set(await listen(address, routes, logger), paths);
    } catch (error) {
      const problem =
        `Cannot serve ${paths} on ${formatAddress(address.host ?? '', address.port)}: ${messageOf(error)}. ` +
        `Set ${flag} to a free address of this machine, or to 0 for none.`;
      if (!address.isDefault) {
        close();
        throw new Error(problem, { cause: error });
      }
      logger.warn(problem);
    }
  }
  for (const [server, paths] of open) {
    const { address, port } = server.address() as AddressInfo;
    logger.info({ address: formatAddress(address, port) }, `Serving ${paths}`);
  }
  return close;
}

function healthRoutes(probed: Probed): Routes {
  const readyz = (): Reply => {
    const { ready, notes } = probed.readiness();
    return ready ? OK : { status: 503, body: `${notes.join('\n') || 'not ready'}\n` };
  };
  return new Map([
    ['/healthz', (): Reply => OK],
    ['/readyz', readyz],
  ]);
}

function metricsRoutes(probed: Probed): Routes {
  const metrics = async (): Promise<Reply> => ({
    status: 200,
    body: await probed.metrics(),
    contentType: PROMETHEUS_TEXT,
  });
  return new Map([['/metrics', metrics]]);
}

async function listen({ host, port }: BindAddress, routes: Routes, logger: Logger): Promise<Server> {
  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0] ?? '';
    answer(routes, path).then(
      (reply) => send(response, reply),
      (error: unknown) => {
        logger.error(`Cannot answer ${path}: ${messageOf(error)}`);
        send(response, { status: 500, body: 'failed; see the log\n' });
      },
    );
  });
  await once(server.listen({ host, port }), 'listening');
  server.on('error', (error) => logger.error(`A probe listener failed: ${messageOf(error)}`));
  return server;
}

async function answer(routes: Routes, path: string): Promise<Reply> {
  return routes.get(path)?.() ?? { status: 404, body: `not found; try ${[...routes.keys()].join(' or ')}\n` };
}

function send(response: ServerResponse, { status, body, contentType = 'text/plain; charset=utf-8' }: Reply): void {
  response.writeHead(status, { 'content-type': contentType, 'x-content-type-options': 'nosniff' }).end(body);
}

function formatAddress(host: string, port: number): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
