import { DELIVERY, LEAVING } from '../api/marks.js';
import type { ObjectInfo } from './object-info.js';

/** `clearing` removes everything, as `leave --delete-workloads` asks. `departing` forgets it, and removes nothing. */
export type Mode = 'serving' | 'clearing' | 'departing';

export function isDirect(cluster: ObjectInfo): boolean {
  return cluster.options[DELIVERY] === 'direct';
}

export function modeOf(cluster: ObjectInfo | string | undefined): Mode {
  if (typeof cluster !== 'object' || cluster.terminating || !isDirect(cluster)) return 'departing';
  return cluster.options[LEAVING] === 'delete-workloads' ? 'clearing' : 'serving';
}
