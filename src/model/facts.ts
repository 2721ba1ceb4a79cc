import type { ObjectRef } from '../api/identity.js';
import type { CompiledPolicy, Facts } from './policy/compiled-policy.js';
import type { Work } from './work/work.js';

/** What a removal is judged on, beyond one policy's own selection. */
export interface FleetFacts extends Facts {
  policy(name: string): CompiledPolicy | 'unknown';
  /** At least every claim that selects the object. */
  policiesFor(ref: ObjectRef): Iterable<CompiledPolicy> | 'unknown';
  /** With `only`, the key of the one work that is of interest: the others may be left out, and are not read. */
  carriers(objectKey: string, cluster: string, only?: string): readonly Work[];
}
