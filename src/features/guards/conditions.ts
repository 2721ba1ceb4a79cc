import type { Condition } from '../../api/conditions.js';
import type { ConditionSource } from '../../model/condition-source.js';
import type { Settings } from '../../model/settings.js';
import { HOLD_KEY } from './gates.js';
import type { RemovalGuard } from './removal-guard.js';

const type = 'RemovalsHeld';

/** A hold that a count has started is shown on every policy, and any other only on those that it holds up. */
export function removalsHeld(
  guard: Pick<RemovalGuard, 'tripped' | 'reason' | 'decided'>,
  settings: Settings,
): ConditionSource {
  return {
    wakeOn: () => [HOLD_KEY],
    conditions: ({ held, storedConditions }): Condition[] => {
      const message = guard.tripped ? guard.reason : held;
      if (message === undefined) {
        const released = guard.decided && storedConditions.some((condition) => condition.type === type);
        return released ? [{ type, status: 'False', reason: 'Released', message: 'Removals go ahead.' }] : [];
      }
      const ofGuard = guard.tripped ? 'MassRemoval' : settings.holdRemovals ? 'Flag' : 'HoldUnreadable';
      return [{ type, status: 'True', reason: message === guard.reason ? ofGuard : 'MaxRemovals', message }];
    },
  };
}
