import type { Envelope } from '../../../api/envelope.js';
import { envelopeInfoOf } from '../../../model/envelope/envelope-info.js';
import { WrappedObjects } from '../../../model/envelope/wrapped-objects.js';
import { count } from '../../../util/text.js';
import type { Check, Finding } from '../check.js';

/** `found` are the errors that show without a controller. Its own count only while they are about the present manifest. */
export function judgeEnvelope({ metadata, status }: Envelope, found: readonly string[] = []): Finding[] {
  const reported = status && status.observedGeneration === metadata.generation ? (status.errors ?? []) : [];
  const errors = found.length > 0 ? found : reported;
  if (errors.length === 0) return [];
  return [
    {
      object: `Envelope ${metadata.name}`,
      cause: `Its manifest is not delivered. ${errors.join(' ')}`,
      fix: 'Correct the Envelope as that says, or delete it.',
    },
  ];
}

export const envelopes: Check = async (hub, results) => {
  const all = results.orNone('Envelopes', await hub.envelopes());
  const wrapped = new WrappedObjects(all.map(envelopeInfoOf), hub.catalog);
  results.add(all.flatMap((envelope) => judgeEnvelope(envelope, wrapped.remarksOn(envelope.metadata.name).errors)));
  return count(all.length, 'Envelope');
};
