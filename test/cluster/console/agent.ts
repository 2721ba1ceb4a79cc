import type { Json } from '../../support/api.js';
import { CLUSTERS, workPath, type Scene } from '../../support/scene.js';

const condition = (type: string, holds: boolean, message: string) => ({
  type,
  status: holds ? 'True' : 'False',
  reason: 'Reported',
  message,
  lastTransitionTime: '2025-01-01T00:00:00Z',
});

/** Reports on a work as a pull member's agent does. */
export function report(scene: Scene, work: Json, failure?: string) {
  const applied = { ...condition('Applied', !failure, failure ?? ''), observedGeneration: work.metadata.generation };
  return scene.its.api.patch(`${workPath(work)}/status`, { status: { conditions: [applied] } });
}

export function reportUnavailable(scene: Scene, cluster: string, why: string) {
  const conditions = [condition('ManagedClusterConditionAvailable', false, why)];
  return scene.its.api.patch(`${CLUSTERS}/${cluster}/status`, { status: { conditions } });
}
