import { EPOCH, SOURCE } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { Origin } from '../policy/compiled-policy.js';

// An epoch is a time. One that is further ahead than this was written by hand, and is ignored: a replica that raised
// its own epoch past it would leave the shard's epoch in the far future for good.
const MAX_CLOCK_SKEW_MS = 365 * 24 * 3_600_000;

/** Who wrote a Binding or a work last, and from which generation of which policy. */
export interface Stamp extends Origin {
  readonly epoch: number;
}

export function stampOf({ annotations }: Metadata): Stamp {
  const [uid = '', generation] = annotations?.[SOURCE]?.split('/') ?? [];
  const epoch = Number(annotations?.[EPOCH]);
  const plausible = Number.isInteger(epoch) && epoch < Date.now() + MAX_CLOCK_SKEW_MS;
  return { uid, generation: Number(generation) || 0, epoch: plausible ? epoch : 0 };
}

/** Metadata for a write that is conditional on `base`, if there is one. An undefined annotation is removed. */
export function stampedMetadata(
  base: Metadata | undefined,
  stamp: Stamp,
  annotations: Record<string, string | undefined>,
): object {
  return {
    ...base,
    // Turns field tracking off, which halves the cost of replacing a large object.
    managedFields: base && [{}],
    annotations: {
      ...base?.annotations,
      ...annotations,
      [SOURCE]: `${stamp.uid}/${stamp.generation}`,
      [EPOCH]: String(stamp.epoch),
    },
  };
}
