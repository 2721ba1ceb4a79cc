import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { Customiser } from '../../../src/controllers/transport/customiser.js';
import { ManifestLoader } from '../../../src/controllers/transport/manifest-loader.js';
import { yieldToStaged } from '../../../src/controllers/transport/staged-rivals.js';
import { Staging } from '../../../src/controllers/transport/staging.js';
import { Catalog } from '../../../src/model/catalog.js';
import { revisionObjectOf } from '../../../src/model/revision/content.js';
import { workText } from '../../../src/model/work/draft.js';
import { manifestOf } from '../../../src/model/work/manifest.js';
import { pack, partsOf } from '../../../src/model/work/packed.js';
import { heldRevision } from '../../../src/model/work/rollout-mark.js';
import { policyShard } from '../../../src/model/shard.js';
import { Fleet } from '../../features/fleet.js';
import { content } from '../../model/revision/fixtures.js';
import type { Json } from '../../support/api.js';

const served = (group: string, resource: string, kind: string) => {
  const verbs = ['get', 'list', 'watch'];
  return {
    group,
    version: 'v1',
    resource,
    kind,
    namespaced: true,
    shortNames: [],
    singular: '',
    hasStatus: true,
    verbs,
  };
};
const TYPES = {
  ConfigMap: served('', 'configmaps', 'ConfigMap'),
  Secret: served('', 'secrets', 'Secret'),
  PersistentVolumeClaim: served('', 'persistentvolumeclaims', 'PersistentVolumeClaim'),
  Deployment: served('apps', 'deployments', 'Deployment'),
  Job: served('batch', 'jobs', 'Job'),
};
type Kind = keyof typeof TYPES;

/** The staged policy `web` and its cluster `c`, in real caches that are filled by hand. No read is ever started. */
class Setting extends Fleet {
  readonly selected = new Map<string, Json>();
  readonly revisions = new Map<string, Json>();
  readonly io: Json = { after: () => () => undefined, watch: () => () => undefined };
  optsOut = false;
  private decision = 0;

  constructor() {
    super();
    const { caches } = this;
    caches.setCatalog(new Catalog({ types: Object.values(TYPES), failedGroups: new Map() }, undefined));
    for (const type of Object.values(TYPES)) (caches.cacheOf(type) ?? caches.addType(type)).synced = true;
    for (const cache of [...caches.rollouts.caches, caches.transforms, caches.crds]) cache.synced = true;
    caches.revisions = { content: (name: string) => this.revisions.get(name) ?? { problem: 'lost' } } as Json;
    this.put(
      caches.rollouts.strategies,
      { name: 'careful' },
      { spec: { stages: [{ name: 'all', clusterSelectors: [{}] }] } },
    );
    this.addPolicy('web', { 'bindery.dev/rollout': 'careful', 'bindery.dev/dependencies': 'secrets' });
  }

  addPolicy(name: string, annotations: Json) {
    const downsync = [{ namespaces: ['ns'], objectSelectors: [{ matchLabels: { app: 'web' } }] }];
    this.put(this.caches.policies, { name, annotations }, { spec: { clusterSelectors: [{}], downsync } });
  }

  /** Creates or edits a hub object, and gives it as a revision would hold it. */
  apply(kind: Kind, name: string, body: Json, { isSelected = true, metadata = {} as Json } = {}) {
    const cache: Json = this.caches.cacheOf(TYPES[kind]);
    this.put(cache, { name, namespace: 'ns', labels: isSelected ? { app: 'web' } : {}, ...metadata });
    const object = [...cache.items.values()].find((each: Json) => each.name === name);
    const apiVersion = [TYPES[kind].group, 'v1'].filter(Boolean).join('/');
    const selected = {
      object,
      modulation: {},
      asOf: 1,
      body: manifestOf({ apiVersion, kind, metadata: { name, namespace: 'ns' }, ...body }),
    };
    if (isSelected) this.selected.set(object.key, selected);
    else this.selected.delete(object.key);
    return revisionObjectOf({ ...selected, followed: !isSelected }, selected.body);
  }

  cut(number: number, ...items: Json[]) {
    this.revisions.set(`web-${number}-ab`, { ...content(items), number, hub: this.identity });
    this.target(number);
  }

  target(number: number, decision = ++this.decision) {
    const rollout = { clusters: { c: { revision: `web-${number}-ab`, decision } } };
    this.put(this.caches.rollouts.states, { name: 'web' }, { spec: { policyUid: 'uid-web', decision, rollout } });
  }

  deps(name = 'web'): Json {
    return { caches: this.caches, settings: this.settings, identity: this.identity, io: this.io, name };
  }

  source(): Json {
    const wanted: Json = {
      policy: this.caches.policy('web'),
      entries: this.selected,
      destinations: new Map([['c', 1]]),
    };
    return new Staging(this.deps(), { isConfirmed: () => this.optsOut } as Json, 'c', () => undefined).sourceFor(
      wanted,
    );
  }

  /** What the loader answers for each object that the cluster is to hold, by name. */
  load(): Record<string, Json> {
    const source = this.source();
    const freshness: Json = { validSince: 0, isFresh: () => true, covers: () => true };
    const customiser = new Customiser(
      this.deps(),
      freshness,
      () => this.caches.policy('web'),
      () => undefined,
    );
    const loader = new ManifestLoader(this.deps(), freshness, customiser, () => undefined);
    const all: Json[] = [...source.keys()].flatMap((key) => source.objects.selected(key) ?? []);
    return Object.fromEntries(all.map((each) => [each.object.name, loader.entryFor(this.request(each), true)]));
  }

  request(selected: Json, binding = 'web'): Json {
    const stored = this.caches.works
      .inMailbox(binding, 'c')[0]
      ?.entries.find(({ ref }) => ref.key === selected.object.key);
    return { selected, cluster: 'c', stored, orphan: false, reported: false, pulled: false, handingOver: false };
  }

  deliver(entries = Object.values(this.load()), binding = 'web') {
    const rollout = binding === 'web' ? this.source().mark : undefined;
    const draft = { name: binding, base: undefined, entries, removing: [], orphans: false, applyOptions: {}, rollout };
    const sender = {
      binding,
      bindingGeneration: 1,
      wdsName: this.settings.wdsName,
      hub: 'hub',
      stamp: { uid: '', generation: 1, epoch: 1 },
    };
    const { metadata, spec } = JSON.parse(workText('c', draft, sender));
    this.put(this.caches.works, metadata, { spec });
  }
}

const bodyOf = (entry: Json) => JSON.parse(entry.manifest.text);
const data = (value: string) => ({ data: { value } });
const running = (image: string, replicas = 1, secret = 'none') => ({
  spec: { replicas, template: { spec: { containers: [{ image, envFrom: [{ secretRef: { name: secret } }] }] } } },
});

describe('what a mailbox is planned from', () => {
  const optOut = (it: Setting) => {
    it.addPolicy('web', { 'bindery.dev/rollout': 'none' });
    it.list(it.caches.rollouts.states);
  };
  test.each<[string, (it: Setting) => unknown, string]>([
    ['its target', () => undefined, 'revision'],
    ['an earlier revision under a later decision', (it) => it.target(1), 'revision'],
    ['a decision below that of its works', (it) => it.target(1, 1), 'wait'],
    ['a lost revision', (it) => it.revisions.clear(), 'frozen'],
    ['no strategy', (it) => it.list(it.caches.rollouts.strategies), 'frozen'],
    ['no PolicyState', (it) => it.list(it.caches.rollouts.states), 'frozen'],
    ['a policy that only the cache shows without stages', optOut, 'wait'],
    ['one that reads confirm to be so', (it) => [optOut(it), (it.optsOut = true)], 'hub'],
  ])('%s', (_what, change, from) => {
    const it = new Setting();
    it.cut(1, it.apply('ConfigMap', 'a', data('1')));
    it.cut(2, it.apply('ConfigMap', 'a', data('2')));
    it.deliver();
    change(it);
    expect(it.source().from).toBe(from);
  });
});

test("a cluster gets its revision's content with the hub's count, and holds it once that is written", () => {
  const it = new Setting();
  it.cut(1, it.apply('Deployment', 'web', running('one')));
  it.apply('Deployment', 'web', running('two', 7));
  expect(bodyOf(it.load().web)).toMatchObject(running('one', 7));
  it.deliver();
  expect(heldRevision(it.caches.works.inMailbox('web', 'c'))).toMatchObject({ revision: 'web-1-ab', decision: 1 });
  it.selected.clear();
  expect(bodyOf(it.load().web)).toMatchObject(running('one', 7));
});

test('a rollback outranks what it replaces, and leaves claims and Jobs as they are', () => {
  const it = new Setting();
  const release = (value: string) => [
    it.apply('ConfigMap', 'a', data(value)),
    it.apply('PersistentVolumeClaim', 'data', { spec: { value } }),
    it.apply('Job', 'migrate', {}, { metadata: { uid: `run-${value}` } }),
  ];
  it.cut(1, ...release('1'), it.apply('Job', 'seed', {}));
  it.cut(2, ...release('2'));
  const later = it.load().a;
  it.deliver();
  it.target(1);
  const { a, data: claim, migrate, ...others } = it.load();
  expect([bodyOf(a).data.value, bodyOf(claim).spec.value, migrate.uid, others]).toEqual(['1', '2', 'run-2', {}]);
  expect(a.resourceVersion).toBe(later.resourceVersion);
  expect(a.renderHash.patch.at).toBeGreaterThan(later.renderHash.patch.at);
  it.deliver();
  expect(heldRevision(it.caches.works.inMailbox('web', 'c'))).toMatchObject({ revision: 'web-1-ab', highest: 2 });
});

test.each<[string, boolean, Json, string | undefined]>([
  ['is still selected', true, {}, 'loading'],
  ['has been deselected', true, { isSelected: false }, undefined],
  ["only the revision's workload refers to", false, { isSelected: false }, 'loading'],
  [
    'has come to refuse to follow',
    false,
    { isSelected: false, metadata: { annotations: { 'bindery.dev/follow': 'false' } } },
    undefined,
  ],
  ['is another of the same name', false, { isSelected: false, metadata: { uid: 'other' } }, undefined],
])('a Secret that %s is sent after live reads, or not at all', (_what, isSelected, now, answer) => {
  const it = new Setting();
  const unused = it.apply('Secret', 'unused', data('1'), { isSelected: false });
  it.cut(
    1,
    it.apply('Secret', 'login', data('1'), { isSelected }),
    unused,
    it.apply('Deployment', 'web', running('one', 1, 'login')),
  );
  it.apply('Secret', 'login', data('2'), now);
  const { login, ...others } = it.load();
  expect([login, Object.keys(others)]).toEqual([answer, ['web']]);
});

test("another policy adds nothing ahead of the staged one, and then holds that one's copy", () => {
  const it = new Setting();
  it.addPolicy('plain', { 'bindery.dev/priority': '9' });
  it.cut(1, it.apply('ConfigMap', 'a', data('1')));
  const { object, manifest } = it.apply('ConfigMap', 'a', data('2'));
  const own: Json = {
    ref: object,
    manifest,
    uid: object.uid,
    resourceVersion: object.resourceVersion,
    createOnly: false,
    serverSide: false,
    orphan: false,
    reported: false,
  };
  const ask = (): Json => yieldToStaged(it.deps('plain'), it.request({ object }, 'plain'), own);
  expect(ask().result).toMatchObject({ state: 'waiting' });
  it.deliver();
  expect(bodyOf(ask().result).data.value).toBe('1');
  it.deliver([ask().result], 'plain');
  expect(ask()).toMatchObject({
    result: { state: 'waiting' },
    conflict: expect.stringContaining('rollout of policy web'),
  });
  it.cut(2, it.apply('ConfigMap', 'a', data('2')));
  it.deliver();
  expect(ask()).toMatchObject({ result: { manifest }, conflict: undefined });
});

const ownEntry = ({ object, manifest }: Json): Json => ({
  ...{ ref: object, manifest, uid: object.uid, resourceVersion: object.resourceVersion },
  ...{ createOnly: false, serverSide: false, orphan: false, reported: false },
});

test.each<[string, string, (it: Setting) => unknown, string | undefined]>([
  ["the cluster's revision has it", 'a', () => undefined, 'checking'],
  ['that revision is lost', 'b', (it) => it.revisions.clear(), 'checking'],
  ['the staged policy has no PolicyState yet', 'b', (it) => it.list(it.caches.rollouts.states), 'checking'],
  ['that revision lacks it, it does not', 'b', () => undefined, undefined],
])(
  'an edit of what a staged policy does not select waits for its works on another replica if %s',
  (_what, name, change, state) => {
    const it = new Setting();
    it.addPolicy('plain', {});
    it.cut(1, it.apply('ConfigMap', 'a', data('1')));
    (it.caches.works.shards as Set<number>).delete(policyShard('web'));
    change(it);
    const edited = it.apply('ConfigMap', name, data('2'), { isSelected: false });
    const yielded: Json = yieldToStaged(it.deps('plain'), it.request(edited, 'plain'), ownEntry(edited));
    expect(yielded?.result.state).toBe(state);
  },
);

test('another policy sends its own parts of a large object once the staged one holds the same content', () => {
  const it = new Setting();
  it.addPolicy('plain', {});
  const large = it.apply('ConfigMap', 'a', data(randomBytes(40_000).toString('hex')));
  it.cut(1, large);
  const inParts = (limit: number) => pack(large.manifest!, limit);
  // Only its stub is known, as when another process has packed it.
  const stub = JSON.parse(inParts(20_000).text);
  stub['bindery.dev/packed'].digest = 'of another process';
  it.deliver([{ ...it.load().a, manifest: manifestOf(stub) }]);
  const own = { ...ownEntry(large), manifest: inParts(20_000) };
  const { result, conflict }: Json = yieldToStaged(it.deps('plain'), it.request(large, 'plain'), own);
  expect([result.manifest?.hash, conflict]).toEqual([large.manifest?.hash, undefined]);
  expect(partsOf(result.manifest)).not.toHaveLength(0);
});

describe('a revision from the hub before a restore', () => {
  function restored() {
    const it = new Setting();
    const job = (uid: string) => it.apply('Job', 'migrate', {}, { metadata: { uid } });
    it.cut(1, job('of the old hub'));
    it.revisions.get('web-1-ab').hub = 'old';
    job('imported');
    return { it, job };
  }

  test('does not run its Job again when a later release creates that anew', () => {
    const { it, job } = restored();
    expect(it.load().migrate.uid).toBe('imported');
    it.deliver();
    job('of the next release');
    expect(it.load().migrate.uid).toBe('imported');
  });

  test('waits until the new UIDs are known', () => {
    const { it } = restored();
    it.caches.cacheOf(TYPES.Job)!.synced = false;
    expect(it.source().from).toBe('wait');
  });
});

test('a replica that cannot render yet leaves a whole revision whole, so that no soak restarts', () => {
  const it = new Setting();
  const envFrom = [{ configMapRef: { name: 'settings' } }];
  const release = (image: string) => [
    it.apply('Deployment', 'web', { spec: { template: { spec: { containers: [{ image, envFrom }] } } } }),
    it.apply('ConfigMap', 'settings', data('1'), { isSelected: false }),
  ];
  it.cut(1, ...release('one'));
  it.deliver();
  const held = heldRevision(it.caches.works.inMailbox('web', 'c'));
  expect(held).toMatchObject({ objects: 2 });
  it.caches.transforms.synced = false;
  expect(it.source().mark).toEqual(held);
  it.cut(2, ...release('two'));
  expect(it.source().mark).toMatchObject({ objects: 3 });
});
