import { describe, expect, test } from 'vitest';
import { refTo } from '../../../src/api/identity.js';
import { Catalog } from '../../../src/model/catalog.js';
import { isData, leftDataOn, leftDataRecord } from '../../../src/model/left-data.js';
import { infoOf } from '../../../src/model/object-info.js';
import { validatePolicy } from '../../../src/model/policy/awaited-types.js';
import { compilePolicy } from '../../../src/model/policy/from-policy.js';
import { compileProfile } from '../../../src/model/profile/compile.js';
import { NO_PROFILES } from '../../../src/model/profile/profile.js';
import { dependencyAnnotations, withDependencyMarks } from '../../../src/model/work/dependency-marks.js';
import { hubMark, hubOf } from '../../../src/model/work/hub-mark.js';
import { manifestOf } from '../../../src/model/work/manifest.js';
import { markOf } from '../../../src/model/work/names.js';
import { pack } from '../../../src/model/work/packed.js';
import { restartsOnChange, stampedLike, withRestartStamp } from '../../../src/model/work/restart-stamp.js';
import { awaitedBy } from '../../../src/stages/dependencies/order.js';
import { referencesOf } from '../../../src/stages/dependencies/references.js';
import { dependenciesIn, matchDependency, referencesIn } from '../../../src/stages/dependencies/resolve.js';
import { restartStampFor } from '../../../src/stages/dependencies/restart.js';
import { formerReferencesOf, stillUsed, usedAfterDeletion } from '../../../src/stages/dependencies/still-used.js';
import type { Json } from '../../support/api.js';

const served = (group: string, resource: string, kind: string, namespaced = true): Json => {
  return { group, version: 'v1', resource, kind, namespaced, shortNames: [], verbs: ['get', 'list', 'watch'] };
};
const TYPES = [
  ...['ConfigMap', 'Secret', 'ServiceAccount', 'PersistentVolumeClaim', 'Pod', 'Event', 'ReplicationController'].map(
    (kind) => served('', `${kind.toLowerCase()}s`, kind),
  ),
  served('', 'namespaces', 'Namespace', false),
  ...['Deployment', 'ReplicaSet', 'StatefulSet', 'DaemonSet'].map((kind) =>
    served('apps', `${kind.toLowerCase()}s`, kind),
  ),
  served('batch', 'jobs', 'Job'),
  served('batch', 'cronjobs', 'CronJob'),
  served('networking.k8s.io', 'ingresses', 'Ingress'),
  served('rbac.authorization.k8s.io', 'roles', 'Role'),
  served('example.com', 'databases', 'Database'),
];
const catalog = new Catalog({ types: TYPES, failedGroups: new Map() }, undefined);
const typeOf = (kind: string) => TYPES.find((type) => type.kind === kind);
const ref = (kind: string, name: string) => refTo(typeOf(kind), 'shop', name);
const object = (kind: string, name: string, rest: Json = {}, metadata: Json = {}): Json => {
  const { group } = typeOf(kind);
  return {
    apiVersion: group ? `${group}/v1` : 'v1',
    kind,
    metadata: { name, namespace: 'shop', ...metadata },
    ...rest,
  };
};
const pod = (spec: Json) => ({ spec: { template: { spec: { containers: [], ...spec } } } });
const mounting = (...names: string[]) => ({ volumes: names.map((name) => ({ configMap: { name } })) });
const OPTIONAL = { volumes: [{ configMap: { name: 'a', optional: true } }] };
const web = (spec: Json, metadata: Json = {}) => object('Deployment', 'web', pod(spec), metadata);
const stored = (list: string, resources = ['deployments', 'databases']): Json => ({
  metadata: { name: 'p', uid: 'p', annotations: { 'bindery.dev/dependencies': list } },
  spec: { clusterSelectors: [{}], downsync: [{ resources, objectNames: ['web'] }] },
});
const policyWith = (list = 'configmaps,secrets,serviceaccounts', resources?: string[]) =>
  compilePolicy(stored(list, resources), catalog);
const answering = (answer: Json) => ({
  profileFor: ({ resource }: Json) => (resource === 'databases' ? answer : undefined),
});
const profiled = (spec: Json) => answering(compileProfile('databases.example.com', spec));
const BY_PROFILE = profiled({ dependencies: [{ resource: 'configmaps', names: '[obj.spec.settings]' }] });
const UNREADABLE = answering({ reason: 'ProfileUnreadable', message: 'no right' });

describe('references', () => {
  const namesIn = (of: Json, profiles: Json = NO_PROFILES) =>
    referencesOf(ref(of.kind, of.metadata.name), manifestOf(of), profiles).references.map(
      ({ ref: { resource, name }, optional }) => `${resource}/${name}${optional ? '?' : ''}`,
    );
  const env = (field: string, valueFrom: Json) => ({ [field]: [{ env: [{ valueFrom }] }] });
  const drivers = ['cephfs', 'cinder', 'flexVolume', 'iscsi', 'rbd', 'scaleIO', 'storageos'];

  test.each<[string, Json, string[]]>([
    ['env', env('containers', { configMapKeyRef: { name: 'a' } }), ['configmaps/a']],
    [
      'env of an init container',
      env('initContainers', { secretKeyRef: { name: 'a', optional: true } }),
      ['secrets/a?'],
    ],
    ['env of an ephemeral container', env('ephemeralContainers', { secretKeyRef: { name: 'a' } }), ['secrets/a']],
    [
      'envFrom',
      { containers: [{ envFrom: [{ configMapRef: { name: 'a' } }, { secretRef: { name: 'b' } }] }] },
      ['configmaps/a', 'secrets/b'],
    ],
    [
      'volumes',
      { volumes: [{ configMap: { name: 'a' } }, { secret: { secretName: 'b', optional: true } }] },
      ['configmaps/a', 'secrets/b?'],
    ],
    [
      'projections',
      { volumes: [{ projected: { sources: [{ configMap: { name: 'a' } }, { secret: { name: 'b' } }] } }] },
      ['configmaps/a', 'secrets/b'],
    ],
    [
      'CSI and Azure files',
      { volumes: [{ azureFile: { secretName: 'a' } }, { csi: { nodePublishSecretRef: { name: 'b' } } }] },
      ['secrets/a', 'secrets/b'],
    ],
    [
      'older drivers',
      { volumes: drivers.map((name) => ({ [name]: { secretRef: { name } } })) },
      drivers.map((name) => `secrets/${name}`),
    ],
    ['claims', { volumes: [{ persistentVolumeClaim: { claimName: 'a' } }] }, ['persistentvolumeclaims/a']],
    ['pull Secrets', { imagePullSecrets: [{ name: 'a' }] }, ['secrets/a']],
    ['the ServiceAccount', { serviceAccountName: 'a', serviceAccount: 'old' }, ['serviceaccounts/a']],
    ['also by its old field', { serviceAccount: 'a' }, ['serviceaccounts/a']],
    ['not what each cluster makes', { serviceAccountName: 'default', ...mounting('kube-root-ca.crt') }, []],
    [
      'one required use outranks optional ones',
      { volumes: [...mounting('a').volumes, ...OPTIONAL.volumes] },
      ['configmaps/a'],
    ],
    ['no name reaches another namespace', mounting('../other/a', ''), []],
    ['a manifest of any shape is read', { volumes: [null, 7, { configMap: { name: 3 } }], containers: 'x' }, []],
  ])('in a Pod: %s', (_where, spec, expected) => expect(namesIn(web(spec))).toEqual(expected));

  const claims = (...pairs: string[][]) =>
    pairs.map(([name, claimName]) => ({ name, persistentVolumeClaim: { claimName } }));
  const set = pod({ volumes: claims(['data', 'replaced'], ['x', 'data'], ['y', 'shared']) }).spec;

  test.each<[string, Json, string[]]>([
    ...['ReplicaSet', 'StatefulSet', 'DaemonSet', 'Job', 'ReplicationController'].map((kind): Json => [
      kind,
      pod(mounting('a')),
      ['configmaps/a'],
    ]),
    ['Pod', { spec: mounting('a') }, ['configmaps/a']],
    ['CronJob', { spec: { jobTemplate: pod(mounting('a')) } }, ['configmaps/a']],
    [
      'StatefulSet',
      { spec: { ...set, volumeClaimTemplates: [{ metadata: { name: 'data' } }] } },
      ['persistentvolumeclaims/shared'],
    ],
    ['Ingress', { spec: { tls: [{ secretName: 'a' }, { hosts: [] }] } }, ['secrets/a']],
    ['ServiceAccount', { imagePullSecrets: [{ name: 'a' }], secrets: [{ name: 'token' }] }, ['secrets/a']],
    ['Database', { spec: { settings: 'a' } }, ['configmaps/a']],
  ])('of a %s', (kind, rest, expected) => expect(namesIn(object(kind, 'web', rest), BY_PROFILE)).toEqual(expected));

  test('a packed workload is read like any other', () => {
    const { references } = referencesOf(
      ref('Deployment', 'web'),
      pack(manifestOf(web(mounting('a'))), 10_000),
      NO_PROFILES,
    );
    expect(references.map((each) => each.ref.name)).toEqual(['a']);
  });
});

describe('the annotation', () => {
  test.each<[string, RegExp | undefined, RegExp?]>([
    ['configmaps, secrets,databases.example.com', undefined],
    ['secret', /"secret", which no API serves. Did you mean "secrets"\?/],
    ['databases', /Did you mean "databases.example.com"\?/],
    ['roles.rbac.authorization.k8s.io', /RBAC objects are never followed/],
    ['namespaces', /in no namespace/],
    ['events', /never delivered/],
    ['*', /list the types by name/],
    ['issuers.cert-manager.io', undefined, /install its CRD/],
  ])('%s', (list, error, warning) => {
    const { errors, warnings } = validatePolicy(stored(list), { catalog, apiGroups: undefined } as Json);
    const like = (pattern?: RegExp) => (pattern ? [expect.stringMatching(pattern)] : []);
    expect({ errors, warnings }).toEqual({ errors: like(error), warnings: like(warning) });
    expect(policyWith(list).unfrozen !== undefined).toBe(Boolean(error ?? warning));
  });

  test('a policy that a typo has frozen would still follow its valid types', () => {
    const { dependencies, unfrozen } = policyWith('configmaps,secret');
    expect([dependencies, unfrozen?.dependencies]).toEqual([undefined, [typeOf('ConfigMap')]]);
  });

  test('a type outside --api-groups freezes the policy', () => {
    const narrow = new Catalog({ types: TYPES, failedGroups: new Map() }, ['apps']);
    expect(compilePolicy(stored('secrets', ['deployments']), narrow).problems).toEqual([
      expect.stringContaining('Add core to --api-groups'),
    ]);
  });
});

function hubOfObjects(objects: Json[], more: Json = {}): Json {
  const infos = objects.map((each) =>
    infoOf(typeOf(each.kind), { uid: each.metadata.name, ...each.metadata }, each.type),
  );
  return {
    catalog,
    profiles: NO_PROFILES,
    cluster: () => 'absent',
    object: ({ key }: Json) => infos.find((info) => info.key === key) ?? 'absent',
    objectsIn: ({ resource }: Json, namespace: string) =>
      infos.filter((info) => info.resource === resource && info.namespace === namespace),
    rendered: (_policy: Json, info: Json) => manifestOf(objects[infos.indexOf(info)]),
    ...more,
  };
}

describe('whether a ConfigMap follows', () => {
  const a = (metadata: Json = {}) => object('ConfigMap', 'a', {}, metadata);
  const following = (value: string) => ({ annotations: { 'bindery.dev/follow': value } });
  const gap = (verdict: string) => () => ({ verdict, message: 'why' });
  const owner = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid: 'web', controller: true };
  const database = object('Database', 'web', { spec: {} });

  test.each<[string, Json[], string, Json?, Json?]>([
    ['a selected workload brings it', [web(mounting('a')), a()], 'yes'],
    ['one that is not selected does not', [object('Deployment', 'other', pod(mounting('a'))), a()], 'no'],
    ['nor one in another namespace', [web(mounting('a'), { namespace: 'other' }), a()], 'no'],
    ['its type must be listed', [web(mounting('a')), a()], 'no', {}, policyWith('secrets')],
    ['it may refuse', [web(mounting('a')), a(following('false'))], 'no'],
    ['a misspelt refusal counts', [web(mounting('a')), a(following('False'))], 'no'],
    ['what a selected owner makes stays behind', [web(mounting('a')), a({ ownerReferences: [owner] })], 'no'],
    [
      'also while that owner cannot be read',
      [web(mounting('a')), a({ ownerReferences: [{ ...owner, apiVersion: 'example.com/v1', kind: 'Database' }] })],
      'broken',
    ],
    [
      'the rendering counts, and not the hub',
      [web(mounting('a')), a()],
      'no',
      { rendered: () => manifestOf(web(mounting('b'))) },
    ],
    ['a needed copy outlives the hub object', [web(mounting('a'))], 'broken'],
    ['an optional one does not', [web(OPTIONAL)], 'no'],
    ['a workload that is not read removes nothing', [web({}), a()], 'unknown', { rendered: gap('unknown') }],
    ['nor one that cannot be rendered', [web({}), a()], 'broken', { rendered: gap('broken') }],
    ['nor a type that is not listed yet', [a()], 'unknown', { objectsIn: gap('unknown') }],
    ['nor an unreadable profile', [database, a()], 'broken', { profiles: UNREADABLE }],
    ['nor a profile whose expression fails', [database, a()], 'broken', { profiles: BY_PROFILE }],
    ['nor a typo in a clause', [web({}), a()], 'broken', {}, policyWith('configmaps', ['deploymnets'])],
    [
      "one workload's fault does not stop another's",
      [database, web(mounting('a')), a()],
      'yes',
      { profiles: UNREADABLE },
    ],
  ])('%s', (_promise, objects, expected, more = {}, policy = policyWith()) => {
    const facts = hubOfObjects(objects, more);
    expect(matchDependency(policy, ref('ConfigMap', 'a'), referencesIn(policy, 'shop', 'east', facts), facts)).toBe(
      expected,
    );
  });

  test("a ServiceAccount's pull Secrets follow it, and are kept with its workload", () => {
    const spec = { serviceAccountName: 'runner', imagePullSecrets: [{ name: 'token' }, { name: 'lost' }] };
    const facts = hubOfObjects([
      web(spec, { annotations: { 'helm.sh/resource-policy': 'keep' } }),
      object('ServiceAccount', 'runner', { imagePullSecrets: [{ name: 'pull' }] }),
      object('Secret', 'pull'),
      object('Secret', 'token', { type: 'kubernetes.io/service-account-token' }),
    ]);
    const linesFor = (policy: Json) =>
      dependenciesIn(policy, referencesIn(policy, 'shop', 'east', facts), facts).map(
        (each) => `${each.ref.name} ${each.state} for ${each.users[0]!.name} ${each.kept}`,
      );
    const direct = ['lost missing for web true', 'token excluded for web true'];
    expect(linesFor(policyWith('secrets'))).toEqual(direct);
    expect(linesFor(policyWith())).toEqual([
      direct[0],
      'pull followed for runner true',
      direct[1],
      'runner followed for web true',
    ]);
  });
});

const entryOf = (of: Json, more: Json = {}): Json => ({
  ref: ref(of.kind, of.metadata.name),
  manifest: manifestOf(of),
  uid: 'u',
  resourceVersion: '1',
  ...more,
});
const markOfMap = (name: string) => markOf(ref('ConfigMap', name).key);

describe('an object that the hub no longer wants', () => {
  const a = object('ConfigMap', 'a');
  const former = { formerReferences: [markOfMap('a')] };
  const updating = (updateStrategy: Json) => object('StatefulSet', 'web', { spec: { updateStrategy } });
  const usageOf = (entry: Json, { hub = [a], unhealthy = undefined, profiles = NO_PROFILES }: Json = {}): Json => ({
    hub: hubOfObjects(hub),
    profiles,
    works: [{ entries: [entry] }],
    whyUnhealthy: () => unhealthy,
  });

  test.each<[string, Json, Json, RegExp | undefined]>([
    ['stays while a delivered version refers to it', entryOf(web(mounting('a'))), {}, /delivered version/],
    ['even if it was deleted on the hub', entryOf(web(mounting('a'))), { hub: [] }, /delivered version/],
    ['unless it is optional', entryOf(web(OPTIONAL)), { hub: [] }, undefined],
    [
      'or refuses to follow',
      entryOf(web(mounting('a'))),
      { hub: [object('ConfigMap', 'a', {}, { annotations: { 'bindery.dev/follow': 'false' } })] },
      undefined,
    ],
    [
      'stays while a former user rolls out',
      entryOf(web({}), former),
      { unhealthy: 'it is Progressing' },
      /not rolled out: it is Progressing/,
    ],
    ['goes once that is Healthy', entryOf(web({}), former), {}, undefined],
    [
      'waits for no stranger',
      entryOf(web({}), { formerReferences: [markOfMap('b')] }),
      { unhealthy: 'it is Failed' },
      undefined,
    ],
    [
      'waits for one whose past is not known',
      entryOf(web({}), { formerReferences: ['*'] }),
      { unhealthy: 'x' },
      /not rolled out/,
    ],
    ['stays for a createOnly user', entryOf(web({}), { ...former, createOnly: true }), {}, /createOnly/],
    ['stays for Pods that OnDelete keeps', entryOf(updating({ type: 'OnDelete' }), former), {}, /OnDelete/],
    ['or a partition', entryOf(updating({ rollingUpdate: { partition: 1 } }), former), {}, /partition/],
    ['or a ReplicaSet', entryOf(object('ReplicaSet', 'web'), former), {}, /replaces none/],
    ['stays if its profile has gone', entryOf(object('Database', 'web'), { profiled: true }), {}, /has gone/],
    [
      'goes if that names nothing',
      entryOf(object('Database', 'web'), { profiled: true }),
      { profiles: profiled({ dependencies: [] }) },
      undefined,
    ],
    ['stays while a profile is unreadable', entryOf(object('Database', 'web')), { profiles: UNREADABLE }, /no right/],
  ])('%s', (_promise, user, given, why) => {
    expect(stillUsed(entryOf(a), policyWith(), usageOf(user, given))?.why).toEqual(why && expect.stringMatching(why));
  });

  const user = entryOf(web(mounting('a')));
  const database = entryOf(object('Database', 'web'));
  const CHECKING = answering({ reason: 'Checking', message: '' });
  const pull = entryOf(object('Secret', 'pull'));
  const account = entryOf(object('ServiceAccount', 'runner', { imagePullSecrets: [{ name: 'pull' }] }));

  test.each<[string, Json, Json, string]>([
    ['waits for its own user that is being handed over', user, {}, 'waits'],
    ['goes along with one that nobody wants', user, { unwanted: true }, 'goes'],
    ['is left with one that is kept', { ...user, orphan: true }, { unwanted: true }, 'is left'],
    ["is left with another policy's user", user, { binding: 'q' }, 'is left'],
    ['unless that is leaving too', user, { binding: 'q', unwanted: true }, 'goes'],
    ['and not as an orphan', user, { binding: 'q', unwanted: true, orphans: true }, 'is left'],
    ['waits for no rollout elsewhere', entryOf(web({}), former), { binding: 'q', unhealthy: 'x' }, 'is left'],
    ['nor for a profile to be mended', database, { binding: 'q', profiles: UNREADABLE }, 'is left'],
    ['but for one to be listed', database, { binding: 'q', profiles: CHECKING }, 'waits'],
    ['outlasts its ServiceAccount', account, { of: pull, unwanted: true }, 'waits'],
    [
      'two ServiceAccounts never wait for each other',
      account,
      {
        of: entryOf(object('ServiceAccount', 'b')),
        unwanted: true,
        profiles: { profileFor: () => UNREADABLE.profileFor({ resource: 'databases' }) },
      },
      'goes',
    ],
  ])('of a deleted policy: %s', (_promise, by, given, expected) => {
    const { of = entryOf(a), binding = 'p', orphans = false, unwanted = false } = given;
    const facts = { ...usageOf(by, given), works: [{ binding, orphans, entries: [by] }] };
    const used = usedAfterDeletion(of, 'p', facts, () => unwanted);
    expect(used ? (used.isKept ? 'is left' : 'waits') : 'goes').toBe(expected);
  });

  test.each<[string, Json, string | undefined, string[] | undefined]>([
    ['an edit records what it drops', entryOf(web(mounting('a', 'c'))), undefined, ['a']],
    [
      'a second edit during a rollout adds to that',
      entryOf(web(mounting('b')), former),
      'it is Progressing',
      ['a', 'b'],
    ],
    ['one after the rollout starts afresh', entryOf(web(mounting('b')), former), undefined, ['b']],
    [
      'what is used again is no former reference',
      entryOf(web({}), { formerReferences: [markOfMap('c')] }),
      'x',
      undefined,
    ],
  ])('%s', (_promise, before, unhealthy, names) => {
    const marks = formerReferencesOf(entryOf(web(mounting('c'))), before, policyWith(), usageOf(before, { unhealthy }));
    expect(marks).toEqual(names?.map(markOfMap).sort());
  });

  test('its marks come back from a work, which an earlier release takes for a stranger’s', () => {
    const entries = [entryOf(a, { followed: true }), entryOf(web({}), { followed: false, profiled: true, ...former })];
    const read = withDependencyMarks([entryOf(a), entryOf(web({}))], dependencyAnnotations(entries) as Json);
    expect(read).toEqual(entries);
    expect(hubMark('hub', entries)).not.toBe('hub');
    expect(hubOf({ 'bindery.dev/hub': hubMark('hub', entries) })).toBe('hub');
  });

  test.each<[Json, Json, boolean]>([
    [a, NO_PROFILES, false],
    [object('PersistentVolumeClaim', 'a'), NO_PROFILES, true],
    [object('StatefulSet', 'a', { spec: {} }), NO_PROFILES, false],
    [object('StatefulSet', 'a', { spec: { volumeClaimTemplates: [{}] } }), NO_PROFILES, true],
    [object('Database', 'a'), NO_PROFILES, true],
    [object('Database', 'a'), UNREADABLE, true],
    [object('Database', 'a'), profiled({ stateless: true }), false],
  ])('is data or not: case %#', (of, profiles, expected) => expect(isData(entryOf(of), profiles)).toBe(expected));

  test('is recorded once, beside whatever a user has left of the list', () => {
    const left = { policy: 'p', ref: ref('PersistentVolumeClaim', 'a') };
    const cluster: Json = {
      name: 'east',
      options: { 'bindery.dev/left-data': 'rubbish\r\nq /persistentvolumeclaims/shop/b\r\n' },
    };
    const recorded = { ...cluster, options: leftDataRecord(cluster, left)!.annotations };
    expect(leftDataOn(recorded).map(({ policy }) => policy)).toEqual(['q', 'p']);
    expect(leftDataRecord(recorded, left)).toBeUndefined();
  });
});

describe('a workload waits', () => {
  test('while its references cannot be read', () => {
    const facts: Json = { profiles: UNREADABLE, wants: () => 'yes', isThere: () => false };
    expect(awaitedBy(entryOf(object('Database', 'web')), undefined, policyWith(), facts)).toEqual({
      verdict: 'broken',
      message: 'no right',
    });
  });

  test.each<[string, Json, Json, string[], Json?]>([
    ['for all that it needs at first', undefined, {}, ['a', 'b']],
    ['for what an edit adds', entryOf(web(mounting('a'))), {}, ['b']],
    ['not for what is there', undefined, { isThere: ({ name }: Json) => name === 'a' }, ['b']],
    ['not for what will not come', undefined, { wants: ({ name }: Json) => (name === 'a' ? 'no' : 'broken') }, []],
    ['for what may yet come', undefined, { wants: () => 'unknown' }, ['a', 'b']],
    ['not for a type that is not listed', undefined, {}, [], policyWith('secrets')],
  ])('%s', (_promise, before, given, names, policy = policyWith()) => {
    const facts = { profiles: NO_PROFILES, wants: () => 'yes', isThere: () => false, ...given };
    expect(awaitedBy(entryOf(web(mounting('a', 'b'))), before, policy, facts)).toEqual(
      names.map((name) => ref('ConfigMap', name)),
    );
  });
});

describe('restart-on-change', () => {
  const asking = { annotations: { 'bindery.dev/restart-on-change': 'true' } };
  const workload = manifestOf(web({ imagePullSecrets: [{ name: 's' }] }, asking));
  const secret = (password: string, more: Json = {}, metadata: Json = {}) =>
    entryOf(object('Secret', 's', { data: { password } }, metadata), more);
  const stampOf = (entries: Json[], delivered?: Json, applied: Json = 'all'): Json => {
    const works = entries.map((entry): Json => ({ entries: [entry], applied, pulled: true }));
    return restartStampFor(ref('Deployment', 'web'), workload, delivered, {
      profiles: NO_PROFILES,
      carriers: () => works,
    });
  };
  const first = stampOf([secret('one')]).text;
  const delivered = withRestartStamp(workload, first);

  test.each<[string, Json[], boolean]>([
    ['new data restarts', [secret('two')], true],
    ['a new label or version does not', [secret('one', { resourceVersion: '9' }, { labels: { a: 'b' } })], false],
    ['nor a copy that lags in another work', [secret('old', { resourceVersion: '0' }), secret('one')], false],
    ['nor a Secret that has left the works', [], false],
    ['nor one that has no salt', [secret('two', { uid: '' })], false],
    ['the digest cannot be had from the data alone', [secret('one', { uid: 'another' })], true],
  ])('%s', (_promise, entries, differs) => expect(stampOf(entries, delivered).text !== first).toBe(differs));

  test('new data must be applied first', () => {
    expect(stampOf([secret('two')], delivered, new Set()).unapplied).toEqual([ref('Secret', 's')]);
    expect(stampOf([secret('one')], delivered, new Set()).unapplied).toEqual([]);
  });

  test('a stamped copy still equals its rendering, and a Job is never stamped', () => {
    expect(delivered.hash).not.toBe(workload.hash);
    expect(stampedLike(workload, delivered).hash).toBe(delivered.hash);
    expect(restartsOnChange(manifestOf(object('Job', 'web', pod({}), asking)))).toBe(false);
  });
});
