import { pino } from 'pino';
import { chromium } from 'playwright-core';
import { serve } from '../../../cluster/http/listeners.js';
import type { Inspector } from '../../../cluster/inspection/inspector.js';
import { inspectionRoutes } from '../../../cluster/inspection/routes.js';
import { findChromium } from '../../support/chromium.js';

/** It asks nothing of the network by itself, and can look up no name. */
export function launchChromium() {
  return chromium.launch({
    executablePath: findChromium(),
    args: [
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-gpu',
      '--disable-sync',
      '--no-proxy-server',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
}

/** Serves the inspection port as `bindery run` does. */
export async function serveConsole(source: { inspector(): Inspector | string }, token?: string) {
  let url = '';
  const logger = pino({}, { write: (line) => void (url ||= `http://${JSON.parse(line).address}`) });
  const handler = inspectionRoutes(() => source.inspector(), token);
  const close = await serve([{ flag: '', serves: '', address: { host: '127.0.0.1', port: 0 }, handler }], logger);
  return { url, close };
}
