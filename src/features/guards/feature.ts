import type { FeatureFactory } from '../feature.js';
import { removalsHeld } from './conditions.js';
import { HOLD_KEY, holdGate, limitGate } from './gates.js';
import { RemovalGuard } from './removal-guard.js';
import { RemovalLimiter } from './removal-limiter.js';
import { replacementsKey } from './replacements.js';
import { recountOnLoss } from './triggers.js';

/** Holds removals that look like an accident: most of the fleet at once, or more than a policy's `max-removals`. */
export const feature: FeatureFactory = () => ({
  start: (manager) => {
    const { hub } = manager.services;
    const guard = new RemovalGuard(hub, () => manager.wake(HOLD_KEY));
    recountOnLoss(guard, hub);
    manager.gates.push(limitGate(hub), holdGate(guard, hub));
    manager.policyGates.push((policy) => new RemovalLimiter(policy, hub));
    manager.conditionSources.push(removalsHeld(guard, hub));
    manager.notes.push(() => [guard.reason]);
    hub.works.on('change', ({ before, after }) => {
      for (const work of [before, after]) if (work?.replacing.length) manager.wake(replacementsKey(work.binding));
    });
  },
});
