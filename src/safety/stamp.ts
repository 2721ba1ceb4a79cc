import { EPOCH, SOURCE } from '../api/marks.js';
import type { Metadata } from '../api/object.js';
import type { Origin } from '../binding/claim.js';

/** Who wrote a Binding or a work last, and from which generation of which policy. */
export interface Stamp extends Origin {
  readonly epoch: number;
}

export function stampOf({ annotations }: Metadata): Stamp {
  const [uid = '', generation] = annotations?.[SOURCE]?.split('/') ?? [];
  // Milliseconds since 1970. Anything longer was written by hand, and could not be outbid.
  const epoch = annotations?.[EPOCH] ?? '';
  return { uid, generation: Number(generation) || 0, epoch: /^\d{1,13}$/.test(epoch) ? Number(epoch) : 0 };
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
