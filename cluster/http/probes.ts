import type { Handler, Reply } from './listeners.js';

const OK: Reply = { status: 200, body: 'ok\n' };
const PROMETHEUS_TEXT = 'text/plain; version=0.0.4; charset=utf-8';

export function healthRoutes(readiness: () => { ready: boolean; notes: string[] }): Handler {
  const readyz = (): Reply => {
    const { ready, notes } = readiness();
    const lines = ready ? ['ok', ...notes] : notes;
    return { status: ready ? 200 : 503, body: `${lines.join('\n') || 'not ready'}\n` };
  };
  return byPath({ '/healthz': () => OK, '/readyz': readyz });
}

export function metricsRoutes(metrics: () => Promise<string>): Handler {
  return byPath({ '/metrics': async () => ({ status: 200, body: await metrics(), contentType: PROMETHEUS_TEXT }) });
}

function byPath(handlers: Record<string, () => Reply | Promise<Reply>>): Handler {
  const routes = new Map(Object.entries(handlers));
  return ({ url }) =>
    routes.get(url?.split('?')[0] ?? '')?.() ?? {
      status: 404,
      body: `not found; try ${[...routes.keys()].join(' or ')}\n`,
    };
}
