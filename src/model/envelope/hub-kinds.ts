const ADMISSION_KINDS = ['WebhookConfiguration', 'AdmissionPolicy', 'AdmissionPolicyBinding'];

/** An API server acts on objects of these kinds as soon as it stores them, so they belong in Envelopes. */
export const ACT_ON_THE_HUB: ReadonlySet<string> = new Set([
  ...ADMISSION_KINDS.flatMap((kind) =>
    ['Validating', 'Mutating'].map((how) => `admissionregistration.k8s.io/${how}${kind}`),
  ),
  'apiregistration.k8s.io/APIService',
]);
