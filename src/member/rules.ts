import { isMarkedToKeep } from '../api/keep-marks.js';
import { refTo } from '../api/identity.js';
import type { ApplyRules } from '../apply/goal.js';
import { isCreatedBy } from '../apply/stamps.js';
import type { Workplace } from '../hub/workplace.js';

/** How a direct member uses the applier. */
export function memberRules({ hub, guard, name }: Workplace, confirm: () => Promise<unknown>): ApplyRules {
  const { itsIdentity: owner, settings, telemetry } = hub;
  return {
    owner,
    overrules: settings.adopt,
    maxRequeues: settings.maxNumRequeues,
    confirm,
    met: (since) => telemetry.took('apply', since),
    reasonToLeave: (live) => {
      if (isMarkedToKeep(live.metadata)) return 'it is marked to be kept';
      return isCreatedBy(owner, live) ? undefined : 'Bindery did not create it';
    },
    reasonToHold: ({ address }) =>
      guard.confirmedReasonToHold({ key: refTo(address.type, address.namespace, address.name).key, cluster: name }),
  };
}
