import http from 'node:http';
import https from 'node:https';

const TIMEOUT_MS = 5_000;

/** Whether a GET is answered with 200. A server that is not listening yet is simply not ready. */
export function answersOk(url: string, options: https.RequestOptions = {}): Promise<boolean> {
  const client = url.startsWith('https:') ? https : http;
  return new Promise((resolve) => {
    client
      .get(url, { ...options, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) }, (response) => {
        response.resume();
        resolve(response.statusCode === 200);
      })
      .on('error', () => resolve(false));
  });
}
