/** In the order in which they are shown. Scripts use these names. */
export const CHECK_NAMES = [
  'workload-controllers',
  'backends',
  'rights',
  'tokens',
  'stranded',
  'helm-secrets',
  'hub-pods',
  'envelopes',
  'profiles',
  'overrides',
  'rollouts',
] as const;

export type CheckName = (typeof CHECK_NAMES)[number];
