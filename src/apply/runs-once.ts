import { RESTORE_KINDS } from '../restore/restore.js';
import type { Wish } from './goal.js';
import { groupKind } from './object-id.js';

export function runsOnce(wish: Pick<Wish, 'object' | 'strategy'>): boolean {
  return wish.strategy === 'createOnly' || ['batch/Job', ...RESTORE_KINDS].includes(groupKind(wish.object));
}
