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
  private request: ClientRequest | undefined;

  private constructor(
    private readonly server: Reachable['server'],
    private readonly path: string,
    private readonly timeoutMs: number,
  ) {}

  /** `path` ends in a query. */
  static async start({ server, api }: Reachable, path: string, timeoutMs = 60_000) {
    const observer = new Observer(server, path, timeoutMs);
    await observer.watchFrom((await api.get(`${path}&limit=1`)).metadata.resourceVersion);
    return observer;
  }

  private async watchFrom(resourceVersion: string) {
    const { server, path } = this;
    const url = `${server.url}${path}&watch=true&timeoutSeconds=3600&resourceVersion=${resourceVersion}`;
    this.request = https.get(url, { ca: server.ca, headers: { authorization: `Bearer ${server.token}` } });
    const [response] = (await once(this.request, 'response')) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`The watch of ${path} answered ${response.statusCode}.`);
    // A watch that breaks, or cannot be resumed, shows as a timeout in `next`.
    this.request.on('error', () => undefined);
    let last: string | undefined;
    createInterface({ input: response })
      .on('error', () => undefined)
      .on('line', (line) => {
        [last, this.lastEventAt] = [line, performance.now()];
        for (const listener of this.listeners) listener(line, this.lastEventAt);
      })
      // The server ends a watch that falls behind, as this one can while many replicas have the cores.
      .on('close', () => {
        if (!this.request) return;
        const from = last === undefined ? resourceVersion : JSON.parse(last).object.metadata.resourceVersion;
        if (!from) return;
        console.error(`The server ended the watch of ${path}, which goes on from ${from}.`);
        this.watchFrom(from).catch(() => undefined);
      });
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

  /** Passes on the object of every event, until the returned function is called. */
  each(use: (object: Json) => unknown): () => void {
    const listener = (line: string) => void use(JSON.parse(line).object);
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  async quietFor(ms: number) {
    do await delay(ms);
    while (performance.now() - this.lastEventAt < ms);
  }

  stop() {
    this.request?.destroy();
    this.request = undefined;
  }
}
