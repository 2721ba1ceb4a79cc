import type { IncomingMessage } from 'node:http';
import { requestIn, type AdmissionRequest, type AdmissionResponse } from '../../src/tools/admission/review.js';
import type { Phase } from '../../src/tools/admission/settings.js';
import { parseOrUndefined } from '../../src/util/json.js';
import type { Handler, Reply } from './listeners.js';

// A review holds two versions of an object, and the API server takes none over 3 MiB.
const MAX_BODY_BYTES = 7 * 2 ** 20;
const MAX_HELD_BYTES = 8 * MAX_BODY_BYTES;

/** `answer` gives undefined while it cannot tell. The API server admits the object after any reply but a 200. */
export function webhookRoutes(
  phases: readonly Phase[],
  answer: (phase: Phase, request: AdmissionRequest) => AdmissionResponse | undefined,
): Handler {
  const held = { bytes: 0 };
  return async (message) => {
    const phase = phases.find((each) => message.url?.split('?')[0] === `/${each}`);
    if (phase === undefined) return refusal(404, `not found; try ${phases.map((each) => `/${each}`).join(' or ')}`);
    if (message.method !== 'POST') return refusal(405, 'use POST', { allow: 'POST' });
    const body = await readBody(message, held);
    if (typeof body !== 'string') return body;
    const request = requestIn(parseOrUndefined(body));
    if (request === undefined) return refusal(400, 'the body is not an AdmissionReview');
    const response = answer(phase, request);
    if (response === undefined) return refusal(503, 'this replica is not ready');
    const review = {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: { uid: request.uid, ...response },
    };
    return { status: 200, contentType: 'application/json', body: JSON.stringify(review) };
  };
}

/** `held` counts the bytes of all the bodies that are being read. */
async function readBody(message: IncomingMessage, held: { bytes: number }): Promise<string | Reply> {
  const tooLarge = refusal(413, `the body is over ${MAX_BODY_BYTES} bytes`);
  if (Number(message.headers['content-length']) > MAX_BODY_BYTES) return tooLarge;
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of message.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      held.bytes += chunk.length;
      if (bytes > MAX_BODY_BYTES) return tooLarge;
      if (held.bytes > MAX_HELD_BYTES) return refusal(503, 'too many large requests at once');
      chunks.push(chunk);
    }
    return Buffer.concat(chunks).toString();
  } catch {
    return refusal(400, 'the body was cut short');
  } finally {
    held.bytes -= bytes;
  }
}

function refusal(status: number, why: string, headers: Record<string, string> = {}): Reply {
  // Closing saves reading the rest of the body.
  return { status, body: `${why}\n`, headers: { ...headers, connection: 'close' } };
}
