// A kube-apiserver takes seconds of CPU to start, so each worker keeps some, and lends them to one file after another.
import { expect } from 'vitest';
import type { ApiServer } from '../../src/tools/sandbox/api-server.js';
import { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { Api, eventually, type Json } from './api.js';

// An idle server costs CPU too, and few files need more.
const MOST_SHARED = 2;
const FLAGS = [
  // Otherwise a server that lives for minutes would compact its history in the middle of some test.
  '--etcd-compaction-interval=0',
  // It costs CPU on every request and at rest, and no test overloads a shared server.
  '--enable-priority-and-fairness=false',
];
// A server makes these just after it is ready, and would be slow to make them again.
const LATE_OBJECTS = ['namespaces/kube-public', 'namespaces/kube-node-lease', 'namespaces/default/services/kubernetes'];
// These are read from the server's caches, which follow etcd with some delay.
const CACHED_LISTS = [
  '/api/v1/namespaces',
  '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
  '/apis/apiregistration.k8s.io/v1/apiservices',
  '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings',
  '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
  '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations',
  '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings',
];
const MOST_OPERATIONS_IN_TRANSACTION = 128;
// The gateway of etcd refuses an answer of over 4 MiB, and a test may leave much more than that behind.
const KEYS_PER_PAGE = 2_000;

let sandbox: Promise<Sandbox> | undefined;
let started = 0;
let alive = 0;
const idle: SharedServer[] = [];

export class SharedServer {
  private readonly api: Api;
  /** What the new server had in etcd: values by key, both in base64. */
  private pristine = new Map<string, string>();
  /** The revision at which each key was last known to have that value. */
  private revisions = new Map<string, string>();
  private pristineNames: string[][] = [];

  private constructor(
    readonly server: ApiServer,
    private readonly etcdUrl: string,
  ) {
    this.api = new Api(server);
  }

  /** A server that holds only what a new one does, or undefined if all are lent. */
  static async borrow(): Promise<SharedServer | undefined> {
    const used = idle.pop();
    if (used) return used.reset();
    if (alive === MOST_SHARED) return undefined;
    alive += 1;
    const home = await (sandbox ??= Sandbox.start());
    return new SharedServer(await home.startApiServer(`shared-${++started}`, FLAGS), home.etcd.url).record();
  }

  giveBack() {
    idle.push(this);
  }

  async discard() {
    alive -= 1;
    await this.server.stop();
  }

  private async record() {
    for (const path of LATE_OBJECTS) await eventually(() => this.api.get(`/api/v1/${path}`));
    const stored = await this.stored({ withValues: true });
    this.pristine = new Map(stored.map(({ key, value }) => [key, value]));
    this.revisions = new Map(stored.map(({ key, mod_revision }) => [key, mod_revision]));
    this.pristineNames = await this.servedNames();
    return this;
  }

  /** It writes to etcd, where no finalizer, webhook or missing controller can hold up a deletion. */
  private async reset() {
    const stored = new Map((await this.stored()).map(({ key, mod_revision }) => [key, mod_revision]));
    const operations = [
      ...[...stored.keys()].filter((key) => !this.pristine.has(key)).map((key) => ({ request_delete_range: { key } })),
      ...[...this.pristine]
        .filter(([key]) => stored.get(key) !== this.revisions.get(key))
        .map(([key, value]) => ({ request_put: { key, value } })),
    ];
    while (operations.length > 0) {
      const success: Json[] = operations.splice(0, MOST_OPERATIONS_IN_TRANSACTION);
      const { header } = await this.etcd('txn', { success });
      for (const { request_put: put } of success) if (put) this.revisions.set(put.key, header.revision);
    }
    await eventually(async () => expect(await this.servedNames()).toEqual(this.pristineNames));
    return this;
  }

  private async stored({ withValues = false } = {}): Promise<Json[]> {
    const prefix = `/${this.server.name}`;
    // "0" follows "/" in ASCII, so this is every key under the prefix.
    const range = { range_end: btoa(`${prefix}0`), keys_only: !withValues, limit: KEYS_PER_PAGE };
    const found: Json[] = [];
    for (let from = `${prefix}/`, more = true; more;) {
      const page = await this.etcd('range', { ...range, key: btoa(from) });
      found.push(...page.kvs);
      more = page.more;
      from = `${atob(found.at(-1).key)}\0`;
    }
    return found.filter(({ key }) => !atob(key).startsWith(`${prefix}/leases/kube-system/apiserver-`));
  }

  private async servedNames(): Promise<string[][]> {
    const lists = await Promise.all(CACHED_LISTS.map((path) => this.api.list(`${path}?resourceVersion=0`)));
    const { groups } = await this.api.get('/apis');
    return [groups, ...lists].map((items) => items.map((item: Json) => (item.metadata ?? item).name).sort());
  }

  private async etcd(method: string, body: Json): Promise<Json> {
    const response = await fetch(`${this.etcdUrl}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`etcd answered ${response.status}: ${await response.text()}`);
    return response.json();
  }
}
