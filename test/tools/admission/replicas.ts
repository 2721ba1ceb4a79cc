import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { pino } from 'pino';
import { expect } from 'vitest';
import { Controller, type ControllerOptions } from '../../../cluster/controller.js';
import { serve, type Handler } from '../../../cluster/http/listeners.js';
import { LOOPBACK } from '../../../src/tools/sandbox/port.js';
import { eventually, until, type Json } from '../../support/api.js';
import { FaultProxy } from '../../support/proxy.js';
import { POLICIES } from '../../support/scene.js';
import type { TestCluster } from '../../support/servers.js';

const REGISTRATION = '/apis/admissionregistration.k8s.io/v1';
export const VALIDATING = `${REGISTRATION}/validatingwebhookconfigurations/bindery-wds1`;
export const MUTATING = `${REGISTRATION}/mutatingwebhookconfigurations/bindery-wds1`;
export const SECRET = '/api/v1/namespaces/bindery-system/secrets/bindery-wds1-webhook-tls';

export const object = (kind: string, name: string, spec: Json, metadata: Json = {}) => ({
  apiVersion: kind === 'ManagedResource' ? 'resources.gardener.cloud/v1alpha1' : 'control.kubestellar.io/v1alpha1',
  kind,
  metadata: { name, ...metadata },
  spec,
});
export const BROKEN = { clusterSelectors: [{ matchExpressions: [{ key: 'a', operator: 'Is' }] }] };

/** What the API server would answer to a create, which is not stored. */
export async function attempt({ api }: TestCluster, collection: string, body: Json) {
  const { status, text, headers } = await api.raw('POST', `${collection}?dryRun=All`, JSON.stringify(body));
  return { status, body: JSON.parse(text), warnings: (headers.warning ?? '').replaceAll('\\"', '"') };
}

export const isGuarded = async (hub: TestCluster) =>
  (await attempt(hub, POLICIES, object('BindingPolicy', 'probe', BROKEN))).status === 400;

export interface Replica {
  port: number;
  controller: Controller;
  /** The reviews that it was sent. */
  calls: number;
  stop(): Promise<void>;
}

/** Replicas behind one address that hands each connection to the next of them, as a Service does. */
export class Fleet {
  readonly replicas: Replica[] = [];
  readonly logs: string[] = [];
  private turn = 0;
  private readonly balancer = createServer((client) => {
    const replica = this.replicas[this.turn++ % this.replicas.length];
    if (replica) pipeline(client, connect(replica.port, LOOPBACK), client, () => undefined);
    else client.destroy();
  });

  private constructor(
    private readonly hub: TestCluster,
    readonly proxy: FaultProxy,
  ) {}

  static async open(hub: TestCluster) {
    const fleet = new Fleet(hub, await FaultProxy.start(hub.server));
    await once(fleet.balancer.listen(0, LOOPBACK), 'listening');
    return fleet;
  }

  get port() {
    return (this.balancer.address() as AddressInfo).port;
  }

  /** The writes to Secrets and webhook configurations so far. */
  get writes() {
    return this.proxy.requests.filter(({ isWrite, path }) => isWrite && /secrets|webhookconf/.test(path));
  }

  async add(options: ControllerOptions = {}) {
    const own: string[] = [];
    const write = (line: string) => [own, this.logs].forEach((lines) => lines.push(line));
    const logger = pino({ level: 'trace' }, { write });
    const webhooks = { validating: true, mutating: true, url: `https://${LOOPBACK}:${this.port}`, ...options.webhooks };
    const controller = await Controller.create({ wds: this.proxy.kubeconfig, logger, ...options, webhooks });
    const endpoint = controller.webhookEndpoint()!;
    // Each call then takes a handshake of its own, which shows whether the certificate is trusted at that moment.
    const handler: Handler = async (request) => {
      replica.calls += 1;
      return { ...(await endpoint.handler(request)), headers: { connection: 'close' } };
    };
    const address = { host: LOOPBACK, port: 0 };
    const close = await serve([{ ...endpoint, handler, flag: '', serves: 'webhooks', address }], logger);
    const stop = async () => {
      this.replicas.splice(this.replicas.indexOf(replica), 1);
      close();
      await controller.stop();
    };
    const replica: Replica = {
      port: Number(/"address":"[\d.]+:(\d+)"/.exec(own.join())![1]),
      controller,
      calls: 0,
      stop,
    };
    await controller.start();
    await until(() => controller.readiness().ready);
    this.replicas.push(replica);
    return replica;
  }

  /** Until the API server has had a refusal from each replica in turn. */
  expectGuarded() {
    return eventually(async () => {
      const before = this.replicas.map(({ calls }) => calls);
      for (let left = before.length; left > 0; left -= 1) expect(await isGuarded(this.hub)).toBe(true);
      this.replicas.forEach(({ calls }, index) => expect(calls).toBeGreaterThan(before[index]!));
    });
  }

  async stopAll() {
    await Promise.all([...this.replicas].map((replica) => replica.stop()));
  }

  async close() {
    await this.stopAll();
    for (const path of [VALIDATING, MUTATING, SECRET]) await this.hub.api.raw('DELETE', path);
    this.balancer.close();
    await this.proxy.close();
  }
}
