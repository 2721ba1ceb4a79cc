import { TransformReporter } from '../src/controllers/transport/transform-reporter.js';
import { Actor, type AnyActor } from './actor.js';
import type { ActorSystem } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** The one actor of a CustomTransform. It writes only the status: transport actors read transforms from the cache. */
export class TransformActor {
  private readonly reporter: Actor<object>;

  constructor(system: ActorSystem, name: string, workplace: WorkplaceFor) {
    const create = (io: Parameters<WorkplaceFor>[0]): TransformReporter => new TransformReporter(workplace(io));
    this.reporter = new Actor<object>(system, { kind: 'transform', name, noNews: () => ({}), create });
  }

  wake(): void {
    this.reporter.post(() => undefined);
  }

  actors(): AnyActor[] {
    return [this.reporter];
  }
}
