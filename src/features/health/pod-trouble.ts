// A workload's own status never says why its Pods do not run, and only a Deployment's ever gives up. Its Pods tell.
import type { KubeObject } from '../../api/object.js';
import { LEAST_RESTARTS, LONG_RUN_MS } from '../../model/health/built-in.js';
import { compare } from '../../util/collections.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import { storable } from '../../util/text.js';

/** Something that has kept a Pod from running for too long to be part of an ordinary start. */
export interface PodTrouble {
  readonly reason: string;
  /** It names no Pod and no count, since those change while the trouble stays. */
  readonly message: string;
}

interface ContainerStatus {
  readonly name?: string;
  readonly image?: string;
  readonly ready?: boolean;
  readonly restartCount?: number;
  readonly state?: ContainerState;
  readonly lastState?: ContainerState;
}

interface ContainerState {
  readonly waiting?: { reason?: string; message?: string };
  readonly running?: { startedAt?: string };
  readonly terminated?: { reason?: string; exitCode?: number; startedAt?: string; finishedAt?: string };
}

export const CRASHING = 'CrashLoopBackOff';
/** A node may be on its way, so this alone is no failure. */
export const UNSCHEDULABLE = 'Unschedulable';
const NOT_PULLED = 'ImagePullBackOff';
const CANNOT_START = [
  NOT_PULLED,
  'InvalidImageName',
  'ErrImageNeverPull',
  'CreateContainerConfigError',
  'CreateContainerError',
];
/** The worst first. */
export const POD_REASONS: readonly string[] = [CRASHING, ...CANNOT_START, UNSCHEDULABLE];

const LASTING_MS = 30_000;

interface Circumstances {
  readonly now: number;
  /** What the last look at the same workload found. It keeps its wording for as long as it lasts. */
  readonly earlier: PodTrouble | undefined;
  /** A Job counts its Pods' crashes itself, against its `backoffLimit`. */
  readonly mayCrash: boolean;
}

/** The worst trouble among the Pods of a workload's present template. */
export function troubleOf(pods: readonly KubeObject[], circumstances: Circumstances): PodTrouble | undefined {
  const { earlier } = circumstances;
  const found = pods
    .filter((pod) => pod.metadata.deletionTimestamp === undefined)
    .flatMap((pod) => troublesOf(pod, circumstances));
  const rank = ({ reason }: Finding): number => POD_REASONS.indexOf(reason);
  const [worst] = found.sort((a, b) => rank(a) - rank(b) || compare(a.what, b.what));
  if (worst === undefined) return undefined;
  const lasts = ({ reason, what }: Finding): boolean =>
    reason === worst.reason && earlier?.message.startsWith(what) === true;
  if (earlier?.reason === worst.reason && found.some(lasts)) return earlier;
  return {
    reason: worst.reason,
    message: worst.detail ? `${worst.what} (${storable(worst.detail, 200)})` : worst.what,
  };
}

interface Finding {
  readonly reason: string;
  readonly what: string;
  readonly detail: string | undefined;
}

function troublesOf(pod: KubeObject, { now, earlier, mayCrash }: Circumstances): Finding[] {
  const listAt = (field: string): Record<string, unknown>[] => recordsIn(valueAt(pod, ['status', field]));
  const conditions = listAt('conditions') as Partial<
    Record<'type' | 'reason' | 'message' | 'lastTransitionTime', string>
  >[];
  // Each step of a start changes a condition, so the time that init containers took does not count against an image.
  const hasLasted = conditions.every(
    ({ lastTransitionTime = '' }) => now - Date.parse(lastTransitionTime) >= LASTING_MS,
  );
  const unscheduled = conditions.find(({ type, reason }) => type === 'PodScheduled' && reason === UNSCHEDULABLE);
  if (unscheduled)
    return hasLasted ? [{ reason: UNSCHEDULABLE, what: 'a Pod cannot be scheduled', detail: unscheduled.message }] : [];
  const containers = [...listAt('initContainerStatuses'), ...listAt('containerStatuses')] as ContainerStatus[];
  return containers.flatMap((container): Finding[] => {
    const { name = '', image, state, lastState } = container;
    const finding = (reason: string, detail?: string): Finding => ({
      reason,
      what: `container ${name} is in ${reason}`,
      detail,
    });
    const wasCrashing = earlier?.message.startsWith(finding(CRASHING).what) === true;
    if (!mayCrash && isCrashing(container, wasCrashing, now)) {
      const { reason, exitCode } = state?.terminated ?? lastState?.terminated ?? {};
      return [
        finding(
          CRASHING,
          reason === 'OOMKilled' ? reason : exitCode === undefined ? undefined : `exit code ${exitCode}`,
        ),
      ];
    }
    const reason = state?.waiting?.reason === 'ErrImagePull' ? NOT_PULLED : (state?.waiting?.reason ?? '');
    if (!hasLasted || !CANNOT_START.includes(reason)) return [];
    // Only the kubelet's own words are repeated, which name the ConfigMap or Secret. A runtime's may quote a value.
    if (reason === 'CreateContainerConfigError') return [finding(reason, state?.waiting?.message)];
    return [finding(reason, reason.includes('Image') && image ? `image ${image}` : undefined)];
  });
}

/** A container in a crash loop is by turns waiting, running and terminated, and without a probe it is even ready. */
function isCrashing({ ready, restartCount = 0, state }: ContainerStatus, wasCrashing: boolean, now: number): boolean {
  if (restartCount < LEAST_RESTARTS || state === undefined) return false;
  if (state.waiting) return state.waiting.reason === CRASHING;
  if (state.running) return wasCrashing && (!ready || now - Date.parse(state.running.startedAt ?? '') < LASTING_MS);
  const { exitCode, startedAt = '', finishedAt = '' } = state.terminated ?? {};
  // An init container that has done its work at last is ready.
  return !ready && (wasCrashing || (exitCode !== 0 && Date.parse(finishedAt) - Date.parse(startedAt) < LONG_RUN_MS));
}
