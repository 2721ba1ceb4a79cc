import { RESTORE_KINDS } from '../api/stash.js';
import { groupKind } from '../model/object-id.js';
import type { DesiredObject } from './action.js';

export function runsOnce(desired: Pick<DesiredObject, 'object' | 'strategy'>): boolean {
  return desired.strategy === 'createOnly' || ['batch/Job', ...RESTORE_KINDS].includes(groupKind(desired.object));
}
