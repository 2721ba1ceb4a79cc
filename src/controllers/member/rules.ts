import { refTo } from '../../api/identity.js';
import { isMarkedToKeep } from '../../api/keep-marks.js';
import { BINDING_LABEL, BINDING_NAME, HUB, WDS_LABEL } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import { POLICIES } from '../../api/well-known.js';
import type { ApplyRules, Deletion } from '../../apply/action.js';
import { isCreatedBy } from '../../apply/stamps.js';
import type { Hub } from '../../cache/caches.js';
import { reasonToHoldReplacement } from '../../features/guards/replacements.js';
import type { Workplace } from '../../hub/workplace.js';
import { messageOf } from '../../kube/errors.js';
import { idOf } from '../../model/object-id.js';
import { DeletionGate, type HoldCheck } from '../../verify/held-deletions.js';
import type { WorkIndex } from './work-index.js';

/** How a direct member uses the applier. `retry` has the applier look again at what waits. */
export function memberRules(
  at: Workplace,
  index: WorkIndex,
  { confirm, retry }: { confirm: () => Promise<unknown>; retry: () => void },
): ApplyRules {
  const { itsIdentity: owner, settings, telemetry } = at.hub;
  const gate = new DeletionGate(at, retry);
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
    reasonToHold: (deletion) => gate.reasonToHold(deletion.address.key, holdCheck(at, index, deletion)),
  };
}

function holdCheck(
  { hub, guard, name: cluster }: Workplace,
  index: WorkIndex,
  { action, address }: Deletion,
): HoldCheck {
  const delivery = { key: refTo(address.type, address.namespace, address.name).key, cluster };
  // A removal has passed its policy's guards already, when the work let go of the object.
  if (action.type === 'discard') {
    return { cached: () => guard.reasonToHold(delivery), confirmed: () => guard.confirmedReasonToHold(delivery) };
  }
  const policies = (): string[] =>
    index.demandsFor(idOf(action.object)).flatMap(({ work }) => policyOf(hub, work.metadata) ?? []);
  const reasonOf = (found: ({ metadata: Metadata } | undefined)[]): string | undefined =>
    found.map((policy) => reasonToHoldReplacement(policy?.metadata, delivery)).find(Boolean);
  return {
    cached: () => guard.reason ?? reasonOf(policies().map((name) => hub.policies.items.get(name))),
    confirmed: async () => {
      const reads = policies().map((name) => hub.wdsReader.get(POLICIES, { name }, { metadataOnly: true }));
      const ofPolicies = await Promise.all(reads).then(
        reasonOf,
        (error: unknown) => `Its policy cannot be read: ${messageOf(error)}`,
      );
      return ofPolicies ?? guard.confirmedReasonToHold();
    },
  };
}

/** Undefined for a work of an add-on, or of another hub. */
function policyOf({ identity, settings }: Hub, { labels, annotations }: Metadata): string | undefined {
  const ours =
    labels?.[WDS_LABEL] === settings.wdsName && (settings.adopt || (annotations?.[HUB] ?? identity) === identity);
  return ours ? (annotations?.[BINDING_NAME] ?? labels[BINDING_LABEL]) : undefined;
}
