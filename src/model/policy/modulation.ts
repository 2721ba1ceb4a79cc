import type { Modulation } from '../../api/policy.js';

export const PLAIN: Modulation = Object.freeze({});

/** Flags are ORed and collectors united. In the result, false and empty values are left out. */
export function mergeModulations(...parts: readonly Modulation[]): Modulation {
  const merged: Modulation = {};
  const collectors = new Set(parts.flatMap((part) => part.statusCollectors ?? []));
  if (parts.some((part) => part.createOnly)) merged.createOnly = true;
  if (collectors.size > 0) merged.statusCollectors = [...collectors].sort();
  if (parts.some((part) => part.wantSingletonReportedState)) merged.wantSingletonReportedState = true;
  if (parts.some((part) => part.wantMultiWECReportedState)) merged.wantMultiWECReportedState = true;
  return Object.keys(merged).length === 0 ? PLAIN : merged;
}

export function asksForStatus(modulation: Modulation): boolean {
  const { wantSingletonReportedState, wantMultiWECReportedState, statusCollectors } = modulation;
  return Boolean(wantSingletonReportedState || wantMultiWECReportedState || statusCollectors?.length);
}

/** All that these ask of status, or undefined if none asks. */
export function statusRequestOf(parts: Iterable<Modulation>): Modulation | undefined {
  let request: Modulation | undefined;
  for (const part of parts) if (asksForStatus(part)) request = mergeModulations(request ?? PLAIN, part);
  return request;
}

export function sameModulation(a: Modulation, b: Modulation): boolean {
  return (
    !a.createOnly === !b.createOnly &&
    !a.wantSingletonReportedState === !b.wantSingletonReportedState &&
    !a.wantMultiWECReportedState === !b.wantMultiWECReportedState &&
    sameNames(a.statusCollectors, b.statusCollectors)
  );
}

function sameNames(a: readonly string[] | undefined, b: readonly string[] | undefined): boolean {
  if (a === b) return true;
  const [left, right] = [new Set(a), new Set(b)];
  return left.size === right.size && [...left].every((name) => right.has(name));
}
