import { setTimeout as delay } from 'node:timers/promises';
import { destination, pino, type Logger } from 'pino';
import type { Controller } from '../cluster/controller.js';
import { serveProbes } from '../cluster/probes.js';
import { controllerOptions, type RunFlags } from './run-flags.js';

const STOP_TIMEOUT_MS = 5000;

/** Runs the controller until SIGTERM or SIGINT, then ends the process. */
export async function run(flags: RunFlags): Promise<never> {
  const signalled = nextSignal();
  const logger = pino({ level: flags.logLevel }, destination({ fd: process.stderr.fd, sync: true }));
  const controller = await Promise.race([createController(flags, logger), signalled]);
  if (typeof controller === 'string') process.exit(0);

  const { healthProbeBindAddress: health, metricsBindAddress: metrics } = flags;
  const closeProbes = await serveProbes(
    controller,
    { health: health === 'off' ? undefined : health, metrics: metrics === 'off' ? undefined : metrics },
    logger,
  );
  const signal = await Promise.race([signalled, controller.start().then(() => signalled)]);

  logger.info({ signal }, 'Stopping');
  closeProbes();
  // Every write is conditional, so one that a dead server holds up is safe to abandon.
  await Promise.race([controller.stop(), nextSignal(), delay(STOP_TIMEOUT_MS)]);
  process.exit(0);
}

async function createController(flags: RunFlags, logger: Logger): Promise<Controller> {
  // Loading takes over a second, so it comes after the signal handlers are in place.
  const { Controller } = await import('../cluster/controller.js');
  return Controller.create({ ...controllerOptions(flags), logger });
}

function nextSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    process.on('SIGTERM', resolve).on('SIGINT', resolve);
  });
}
