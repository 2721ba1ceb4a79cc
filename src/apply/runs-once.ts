import { RESTORE_KINDS } from '../features/restore/restore.js';
import type { Wish } from './action.js';
import { groupKind } from '../model/object-id.js';

export function runsOnce(wish: Pick<Wish, 'object' | 'strategy'>): boolean {
  return wish.strategy === 'createOnly' || ['batch/Job', ...RESTORE_KINDS].includes(groupKind(wish.object));
}
