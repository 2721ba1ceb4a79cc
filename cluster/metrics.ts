import { Gauge, Registry } from 'prom-client';
import type { Session } from './session.js';

/** Gauges that are read from the running session when they are scraped. */
export function createMetrics(session: () => Session | undefined): Registry {
  const metrics = new Registry();
  const registers = [metrics];
  const gauge = (name: string, help: string, read: (running: Session) => number | boolean): Gauge =>
    new Gauge({
      name,
      help,
      registers,
      collect(): void {
        const running = session();
        this.set(running ? Number(read(running)) : 0);
      },
    });
  const shardsOf = ({ registry }: Session, replica: string | undefined): number =>
    registry.roster.holders.filter((holder) => holder?.replica === replica).length;

  gauge('bindery_ready', '1 if this replica is ready.', (running) => running.readiness().ready);
  gauge('bindery_registry_up', '0 while Redis cannot be used.', ({ registry }) => registry.trouble === undefined);
  gauge('bindery_replicas', 'Live replicas, as last heard.', ({ registry }) => registry.roster.replicas.length);
  gauge('bindery_shards_owned', 'Shards that this replica owns.', (running) => shardsOf(running, running.registry.id));
  gauge('bindery_shards_unowned', 'Shards that no live replica owns.', (running) => shardsOf(running, undefined));
  new Gauge({
    name: 'bindery_actors',
    help: 'Actors that run on this replica.',
    labelNames: ['kind'],
    registers,
    collect(): void {
      this.reset();
      for (const { actor } of session()?.running() ?? []) this.inc({ kind: actor.spec.kind });
    },
  });
  return metrics;
}
