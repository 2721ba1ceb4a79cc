import { once } from 'node:events';
import type { ClientRequest, IncomingMessage } from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import type { Json } from '../support/api.js';
import type { Reachable } from './hub.js';

/** A third party's watch, which notes when each event arrived. It ends with the server, unless it is stopped. */
export class Observer {
  private lastEventAt = 0;
  private readonly listeners = new Set<(line: string, at: number) => void>();

  private constructor(
    private readonly path: string,
    private readonly request: ClientRequest,
    private readonly timeoutMs: number,
  ) {}

  /** `path` ends in a query. */
  static async start({ server, api }: Reachable, path: string, timeoutMs = 60_000) {
    const { resourceVersion } = (await api.get(`${path}&limit=1`)).metadata;
    const url = `${server.url}${path}&watch=true&timeoutSeconds=3600&resourceVersion=${resourceVersion}`;
    const request = https.get(url, { ca: server.ca, headers: { authorization: `Bearer ${server.token}` } });
    const observer = new Observer(path, request, timeoutMs);
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`The watch of ${path} answered ${response.statusCode}.`);
    // A watch that breaks early shows as a timeout in `next`.
    request.on('error', () => undefined);
    createInterface({ input: response })
      .on('error', () => undefined)
      .on('line', (line) => {
        observer.lastEventAt = performance.now();
        for (const listener of observer.listeners) listener(line, observer.lastEventAt);
      });
    return observer;
  }

  /** The next event that holds `text` and is accepted. Others are not parsed, which keeps the observer's cost low. */
  next(
    text: string,
    accept: (object: Json, type: string) => boolean = () => true,
  ): Promise<{ object: Json; at: number }> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`No event of ${this.path} held ${text}.`)), this.timeoutMs);
      const listener = (line: string, at: number) => {
        if (!line.includes(text)) return;
        const { object, type } = JSON.parse(line);
        if (!accept(object, type)) return;
        clearTimeout(timer);
        this.listeners.delete(listener);
        resolve({ object, at });
      };
      this.listeners.add(listener);
    });
  }

  async quietFor(ms: number) {
    do await delay(ms);
    while (performance.now() - this.lastEventAt < ms);
  }

  stop() {
    this.request.destroy();
  }
}
