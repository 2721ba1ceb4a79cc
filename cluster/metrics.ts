import { Gauge, Registry } from 'prom-client';
import type { Session } from './session.js';

/** Gauges that are read from the running session when they are scraped. */
export function createMetrics(session: () => Session | undefined): Registry {
  const registry = new Registry();
  const registers = [registry];
  new Gauge({
    name: 'bindery_ready',
    help: '1 if this replica is ready.',
    registers,
    collect(): void {
      this.set(Number(session()?.readiness().ready ?? false));
    },
  });
  new Gauge({
    name: 'bindery_actors',
    help: 'Actors that run on this replica.',
    labelNames: ['kind'],
    registers,
    collect(): void {
      this.reset();
      for (const { spec } of session()?.actors() ?? []) this.inc({ kind: spec.kind });
    },
  });
  return registry;
}
