import { EventEmitter, once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import type { Json } from '../support/api.js';
import { ADDON_COPY, ADDON_WORK, COPY, copyId, RESOURCES, STAGED, State, type Change } from './model.js';
import { eventually, PATIENCE_MS } from './patience.js';

/** The API server must store JSON, and keep every revision. */
export const RECORDABLE = ['--storage-media-type=application/json', '--etcd-compaction-interval=0'];

/** Any other server on the etcd is a direct member, under its cluster's name. */
export const HUB = 'hub';

/** Longer than any pause that a replica makes before it writes. */
const QUIET_MS = 2_000;

const EVERY_KEY = { key: 'AA==', range_end: 'AA==' };
const KINDS: Record<string, string> = {
  ...Object.fromEntries(Object.entries(RESOURCES).map(([kind, resource]) => [resource, kind])),
  namespaces: 'Namespace',
  bindingpolicies: 'BindingPolicy',
  bindings: 'Binding',
  overrides: 'Override',
  policystates: 'PolicyState',
  approvals: 'Approval',
  managedclusters: 'ManagedCluster',
  manifestworks: 'ManifestWork',
  workstatuses: 'WorkStatus',
  combinedstatuses: 'CombinedStatus',
};

const decode = (text: string) => Buffer.from(text, 'base64').toString();

/** Reads etcd's own history, which an API server's restart cannot break. A missing revision is an error. */
export class Recorder {
  readonly state = new State();
  /** The latest that it has read. */
  revision = 1;
  /** How many changes it has passed on. API servers also write things that it leaves out, such as their Leases. */
  private recorded = 0;
  private broken: string | undefined;
  private stream: IncomingMessage | undefined;
  private readonly changes = new EventEmitter();

  constructor(
    private readonly etcdUrl: string,
    private readonly onChange: (change: Change) => void,
  ) {}

  async start() {
    this.stream = await this.post('watch', { create_request: { ...EVERY_KEY, start_revision: 2 } });
    this.stream.on('close', () => (this.broken ??= 'the watch closed'));
    createInterface({ input: this.stream })
      .on('error', (error: Error) => (this.broken ??= error.message))
      .on('line', (line) => {
        const { result } = JSON.parse(line);
        if (!result || result.canceled) this.broken ??= line;
        for (const event of result?.events ?? []) this.record(event);
        this.changes.emit('change');
      });
  }

  /** Resolves at the first change after which `holds` is true. */
  async until(what: string, holds: (state: State) => unknown) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    for (;;) {
      if (this.broken) throw new Error(`The history is incomplete: ${this.broken}`);
      if (holds(this.state)) return;
      if (signal.aborted) throw new Error(`Waited ${PATIENCE_MS / 1000} s for ${what}`);
      await once(this.changes, 'change', { signal }).catch(() => undefined);
    }
  }

  /** Resolves once every write made so far is in the history. */
  async catchUp() {
    const { header }: Json = await json(await this.post('kv/range', { key: EVERY_KEY.key }));
    await this.until(`revision ${header.revision}`, () => this.revision >= Number(header.revision));
  }

  /** Resolves once nothing has been written for a while. That nothing more will come has no other sign. */
  async quiet() {
    await eventually(async () => {
      const before = this.recorded;
      await delay(QUIET_MS);
      await this.catchUp();
      if (this.recorded > before) throw new Error('The writes did not end');
    });
  }

  stop() {
    this.stream?.destroy();
  }

  private record({ type, kv }: Json) {
    const revision = Number(kv.mod_revision);
    if (revision > this.revision + 1) this.broken ??= `revision ${this.revision + 1} is missing`;
    this.revision = revision;
    // /SERVER/[GROUP/]RESOURCE/[NAMESPACE/]NAME
    const [, server = '', resource = '', id = ''] =
      /^\/([^/]+)\/(?:[^/]+\.[^/]+\/)?([^/]+)\/(.+)$/.exec(decode(kv.key)) ?? [];
    const kind = KINDS[resource];
    if (kind === undefined) return;
    // An API server keeps ConfigMaps of its own in kube-system.
    if (server !== HUB && (!(kind in RESOURCES) || id.startsWith('kube-system/'))) return;
    const object = type === 'DELETE' ? undefined : JSON.parse(decode(kv.value));
    if (object) object.metadata = { ...object.metadata, resourceVersion: String(revision), managedFields: undefined };
    const where =
      server === HUB
        ? { kind: kind === 'ManifestWork' && id.includes('/addon-') ? ADDON_WORK : kind, id }
        : { kind: id.startsWith('extension-') ? ADDON_COPY : COPY, id: copyId(server, `${resource}/${id}`) };
    if (/(^|\/)staged-/.test(id)) where.kind = STAGED + where.kind;
    const change = { revision, ...where, object, seenAt: Date.now() };
    this.recorded++;
    this.state.apply(change);
    this.onChange(change);
  }

  private post(path: string, body: Json): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      request(`${this.etcdUrl}/v3/${path}`, { method: 'POST', agent: false }, resolve)
        .on('error', reject)
        .end(JSON.stringify(body));
    });
  }
}
