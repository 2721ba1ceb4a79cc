import { EventEmitter, once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import type { Json } from '../support/api.js';
import type { Reachable } from './hub.js';

const TIMEOUT_MS = 60_000;

/** A third party's watch, which notes when each event arrived. It ends with the server. */
export class Observer {
  private lastEventAt = 0;
  private readonly events = new EventEmitter();

  private constructor(private readonly path: string) {}

  /** `path` ends in a query. */
  static async start({ server, api }: Reachable, path: string) {
    const observer = new Observer(path);
    const { resourceVersion } = (await api.get(`${path}&limit=1`)).metadata;
    const url = `${server.url}${path}&watch=true&resourceVersion=${resourceVersion}`;
    const request = https.get(url, { ca: server.ca, headers: { authorization: `Bearer ${server.token}` } });
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`The watch of ${path} answered ${response.statusCode}.`);
    // A watch that breaks early shows as a timeout in `next`.
    request.on('error', () => undefined);
    createInterface({ input: response })
      .on('error', () => undefined)
      .on('line', (line) => observer.events.emit('line', line, (observer.lastEventAt = performance.now())));
    return observer;
  }

  /** The next event that holds `text`. Others are not parsed, which keeps the observer's own cost low. */
  next(text: string): Promise<{ object: Json; at: number }> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`No event of ${this.path} held ${text}.`)), TIMEOUT_MS);
      const listener = (line: string, at: number) => {
        if (!line.includes(text)) return;
        clearTimeout(timer);
        this.events.off('line', listener);
        resolve({ object: JSON.parse(line).object, at });
      };
      this.events.on('line', listener);
    });
  }

  async quietFor(ms: number) {
    do await delay(ms);
    while (performance.now() - this.lastEventAt < ms);
  }
}
