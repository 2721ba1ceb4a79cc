import type { Addons } from '../src/features/addons/addons.js';
import { Registrar } from '../src/features/addons/registrar.js';
import { SeedKeeper, type SeedNews } from '../src/features/addons/seed-keeper.js';
import { Actor } from './actor.js';
import type { ActorSystem } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** The name is the member's. */
export function spawnSeedKeeper(
  system: ActorSystem,
  name: string,
  workplace: WorkplaceFor,
  addons: Addons,
): Actor<SeedNews> {
  return new Actor<SeedNews>(system, {
    kind: 'addons',
    name,
    noNews: () => ({ needs: false }),
    create: (io) => new SeedKeeper(workplace(io), addons),
  });
}

export function spawnRegistrar(
  system: ActorSystem,
  name: string,
  workplace: WorkplaceFor,
  addons: Addons,
): Actor<object> {
  return new Actor<object>(system, {
    kind: 'registration',
    name,
    noNews: () => ({}),
    create: (io) => new Registrar(workplace(io), addons),
  });
}
