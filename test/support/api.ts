// A client that shares no code with the product's, so that a bug there cannot hide itself.
import type { IncomingMessage } from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import type { Endpoint } from '../../src/tools/sandbox/api-server.js';

export { eventually, until } from './eventually.js';

export type Json = any;

export interface History {
  /** Every event so far, oldest first. Throws if the watch broke, since events could then be missing. */
  readonly events: { type: 'ADDED' | 'MODIFIED' | 'DELETED'; object: Json }[];
  stop(): void;
}

export class ApiError extends Error {
  constructor(
    request: string,
    readonly status: number,
    readonly body: string,
  ) {
    super(`${request} answered ${status}: ${body}`);
  }
}

export class Api {
  /** How many it has sent for API resources, watches apart. */
  resourceRequests = 0;
  private readonly agent: https.Agent;

  constructor(private readonly endpoint: Endpoint) {
    this.agent = new https.Agent({ keepAlive: true, ca: endpoint.ca });
  }

  get(path: string): Promise<Json> {
    return this.json('GET', path);
  }

  /** Like `get`, but undefined for 404. */
  async find(path: string): Promise<Json> {
    try {
      return await this.get(path);
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return undefined;
      throw error;
    }
  }

  async list(collection: string): Promise<Json[]> {
    return (await this.get(collection)).items;
  }

  create(collection: string, object: Json): Promise<Json> {
    return this.json('POST', collection, object);
  }

  replace(path: string, object: Json): Promise<Json> {
    return this.json('PUT', path, object);
  }

  /** A JSON merge patch: null removes a field. */
  patch(path: string, patch: Json): Promise<Json> {
    return this.json('PATCH', path, patch, 'application/merge-patch+json');
  }

  delete(path: string, options?: Json): Promise<Json> {
    return this.json('DELETE', path, options);
  }

  /** Sends and returns text untouched, whatever the status. */
  async raw(method: string, path: string, body?: string, contentType?: string) {
    if (path.startsWith('/api')) this.resourceRequests += 1;
    const response = await this.send(method, path, body, contentType);
    return { status: response.statusCode ?? 0, headers: response.headers, text: await text(response) };
  }

  /** Records a collection: an ADDED for each object that exists now, then every change. */
  async watch(collection: string): Promise<History> {
    const { items, metadata } = await this.get(collection);
    const events: History['events'] = items.map((object: Json) => ({ type: 'ADDED', object }));
    const query = `watch=true&timeoutSeconds=3600&resourceVersion=${metadata.resourceVersion}`;
    const response = await this.send('GET', `${collection}${collection.includes('?') ? '&' : '?'}${query}`);
    if (response.statusCode !== 200) {
      throw new ApiError(`WATCH ${collection}`, response.statusCode ?? 0, await text(response));
    }

    let stopped = false;
    let broken: string | undefined;
    const breakOff = (why: string) => {
      if (!stopped) broken ??= why;
    };
    response.on('close', () => breakOff('the connection closed'));
    createInterface({ input: response })
      .on('error', (error: Error) => breakOff(error.message))
      .on('line', (line) => {
        const event = JSON.parse(line);
        if (event.type === 'ERROR') breakOff(line);
        else events.push(event);
      });
    return {
      get events() {
        if (broken) throw new Error(`The history of ${collection} is incomplete: ${broken}`);
        return events;
      },
      stop() {
        stopped = true;
        response.destroy();
      },
    };
  }

  close() {
    this.agent.destroy();
  }

  private async json(method: string, path: string, body?: Json, contentType?: string): Promise<Json> {
    const reply = await this.raw(method, path, body === undefined ? undefined : JSON.stringify(body), contentType);
    if (reply.status >= 300) throw new ApiError(`${method} ${path}`, reply.status, reply.text);
    return JSON.parse(reply.text);
  }

  private send(method: string, path: string, body = '', contentType = 'application/json') {
    const headers = {
      authorization: `Bearer ${this.endpoint.token}`,
      'content-type': contentType,
      'content-length': Buffer.byteLength(body),
    };
    return new Promise<IncomingMessage>((resolve, reject) => {
      https
        .request(this.endpoint.url + path, { method, headers, agent: this.agent }, resolve)
        .on('error', reject)
        .end(body);
    });
  }
}
