import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { SUPERSEDED } from '../../../src/api/marks.js';
import { healthOf, reportedObject } from '../../../src/model/health/health.js';
import { compileProfile, typeNamed } from '../../../src/model/profile/compile.js';
import { referencesByProfile } from '../../../src/model/profile/dependencies.js';
import { NO_PROFILES } from '../../../src/model/profile/profile.js';
import { SHIPPED, shippedProfile } from '../../../src/model/profile/shipped.js';
import { lastObserved, memberGeneration } from '../../../src/model/status/currency.js';
import { manifestOf } from '../../../src/model/work/manifest.js';
import { packagePath } from '../../../src/util/package-root.js';
import type { Json } from '../../support/api.js';
import { conditions, live, profiled, typeOf, verdict } from './objects.js';

const NAME = 'databases.example.com';
const database = (status?: Json, labels?: Json) => live('example.com/v1/Database', status, {}, { labels });
const rules = (...health: Json[]) => profiled(NAME, { health });
const PHASES = { healthy: "obj.status.phase == 'Running'", failed: "obj.status.phase == 'Error'" };
const SYNCED = { healthy: "obj.status.conditions.exists(c, c.type == 'Synced' && c.status == 'True')" };
const [WAITING, UNSEEN, FAILED] = ['Progressing NotReady', 'Progressing NotObserved', 'Failed FailedByProfile'];
const BROKEN = 'Unknown ProfileFailed';
const HEAVY = 'obj.status.items.all(a, obj.status.items.all(b, a + b >= 0))';
const items = Array.from({ length: 500 }, (_, index) => index);

describe('a health rule', () => {
  test.each<[string, Json, Json, string]>([
    ['passes', PHASES, { phase: 'Running' }, 'Healthy'],
    ['fails', PHASES, { phase: 'Error' }, FAILED],
    ['waits', PHASES, { phase: 'Starting' }, WAITING],
    ['waits for a status', PHASES, undefined, WAITING],
    ["waits for a list's item", { healthy: 'obj.status.nodes[0].up' }, { nodes: [] }, WAITING],
    ['asks `failed` first', { healthy: 'true', failed: 'true' }, {}, FAILED],
    ['outranks Ready', PHASES, { phase: 'Error', ...conditions('Ready=True') }, FAILED],
    ['need not check the generation', PHASES, { phase: 'Running', observedGeneration: 1 }, UNSEEN],
    ['nor that of a condition that it names', SYNCED, conditions('Synced=True@1', 'Ready=True@2'), UNSEEN],
    ['is not held by one that it does not name', SYNCED, conditions('Synced=True@2', 'Ready=True@1'), 'Healthy'],
    [
      'can turn that check off',
      { ...PHASES, requireObservedGeneration: false },
      { phase: 'Error', observedGeneration: 1 },
      FAILED,
    ],
    ['that gives no bool is Unknown', { healthy: 'obj.status.phase' }, { phase: 'Running' }, BROKEN],
    ['whose `failed` breaks is not green', { healthy: 'true', failed: 'obj.status.n > 1' }, { n: 'a' }, BROKEN],
    ['that costs too much is Unknown', { healthy: `${HEAVY} || true` }, { items }, BROKEN],
    ['keeps its verdict if only its message breaks', { ...PHASES, message: HEAVY }, { phase: 'Error', items }, FAILED],
  ])('%s', (_promise, rule, status, expected) => {
    expect(verdict(database(status), rules(rule))).toBe(expected);
  });

  test('is chosen by labels, and an object that none selects goes on to the later rules', () => {
    const role = (value: string) => ({ matchLabels: { role: value } });
    const profiles = rules({ objectSelector: role('a'), healthy: 'true' }, { objectSelector: role('b'), ...PHASES });
    const status = { phase: 'Error', ...conditions('Reconciling=True') };
    const verdicts = ['a', 'b', 'c'].map((value) => verdict(database(status, { role: value }), profiles));
    expect(verdicts).toEqual(['Healthy', FAILED, 'Progressing Reconciling']);
  });

  test('outranks a built-in rule and a shipped one', () => {
    const always = (name: string) => profiled(name, { health: [{ healthy: 'true' }] });
    expect(verdict(live('networking.k8s.io/v1/Ingress'), always('ingresses.networking.k8s.io'))).toBe('Healthy');
    expect(verdict(live('argoproj.io/v1alpha1/Rollout'), always('rollouts.argoproj.io'))).toBe('Healthy');
  });

  test('gives a message of one bounded line, or names the field that is missing', () => {
    const messageOf = (status: Json) =>
      healthOf(database(status), typeOf(database()), rules({ ...PHASES, message: 'obj.status.reason' })).message;
    expect(messageOf({ phase: 'Error', reason: `a\n\u001b[2J${'b'.repeat(5000)}` })).toMatch(/^a {2}\[2Jb{594}…$/);
    expect(messageOf({})).toBe(`it is not healthy yet, by KindProfile ${NAME} (field not found: phase)`);
  });

  test.each([[undefined], [{ phase: 'Running' }], [{ state: 'Running' }], [conditions('Available=True')]])(
    'that the message of an Unknown object shows can be applied, for the status %j',
    (status) => {
      const { message } = healthOf(database(status), typeOf(database()), NO_PROFILES);
      const { metadata, spec } = parse(message.slice(message.indexOf('{')));
      expect(verdict(database(status), profiled(metadata.name, spec))).toBe('Healthy');
    },
  );
});

test.each<[Json, string, string?]>([
  [{ health: [{ healthy: 'true' }, { healthy: 'true &&\n  self.a' }] }, 'health[1].healthy: line 2, column 3: unknown'],
  [{ health: [{ healthy: 'true', failed: 'obj.a ==' }] }, 'spec.health[0].failed: line 1, column'],
  [{ health: [{ healthy: 'returned.status.a' }] }, 'unknown variable "returned". Use obj.'],
  [{ health: [{}] }, 'spec.health[0].healthy: line 1, column 1: it is empty'],
  [{ health: [{ healthy: `'${'a'.repeat(3000)}'` }] }, 'over 2048 characters'],
  [{ health: Array(17).fill({ healthy: 'true' }) }, 'spec.health: it must be a list of at most 16 items.'],
  [
    { health: [{ healthy: 'true', objectSelector: { matchExpressions: [{ key: 'a', operator: 'Is' }] } }] },
    'spec.health[0].objectSelector: "Is" is not an operator',
  ],
  [{ dependencies: [{ resource: 'Secret', names: '[]' }] }, 'spec.dependencies[0].resource: "Secret" names no type'],
  [{ dependencies: [{ resource: 'secrets', names: 'f(1)' }] }, 'spec.dependencies[0].names: line 1, column 1'],
  [{ replicas: { path: '$.metadata.name' } }, 'spec.replicas.path: "$.metadata.name" must name a field under $.spec.'],
  [{ replicas: { path: '$.spec.pools[0].size' } }, 'cannot be read at character 13'],
  [{ replicas: { path: '$.spec.a', sum: ['$.spec.a'] } }, 'spec.replicas.sum[0]: "$.spec.a" must name a field under'],
  [{ health: [{ healthy: 'false', message: 'obj.data.password' }] }, 'Secrets can have no profile', 'secrets'],
])('the spec %j is refused', (spec, error, name = NAME) => {
  expect(compileProfile(name, spec)).toMatchObject({ errors: [expect.stringContaining(error)], health: [] });
});

test("the manual's profiles are valid", () => {
  const page = readFileSync(packagePath('docs', 'kind-profiles.md'), 'utf8');
  const examples = [...page.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => parse(text ?? ''));
  const compiled = examples.map(({ metadata, spec }) => compileProfile(metadata.name, spec));
  expect(compiled.flatMap(({ errors }) => errors)).toEqual([]);
  expect(compiled.at(-1)?.replicas).toEqual({ path: ['spec', 'instances'], sum: [['status', 'readyInstances']] });
});

describe('dependencies', () => {
  const references = (names: string, spec: Json) =>
    referencesByProfile({ spec }, compileProfile(NAME, { dependencies: [{ resource: 'issuers.a.io', names }] }));

  test('are named once each, without the empty ones', () => {
    const type = { group: 'a.io', resource: 'issuers' };
    expect(references('obj.spec.all', { all: ['a', '', null, 'b', 'a'] })).toEqual(
      ['a', 'b'].map((name) => ({ type, name, optional: false })),
    );
  });

  test.each([
    ['[obj.spec.secrt]', 'field not found: secrt. Test for it with has()'],
    ['obj.spec.name', 'it must give a list of strings'],
    ['[1]', 'it must give a list of strings'],
    ["['other/secret']", 'it gives a string that no object can have as its name'],
    ['obj.spec.items.map(i, string(i))', 'it gives more than 256 names'],
  ])('cannot be told from %s, which is not the same as none', (names, problem) => {
    expect(references(names, { name: 'a', items })).toBe(`KindProfile ${NAME}, spec.dependencies[0].names: ${problem}`);
  });
});

describe('shipped profiles', () => {
  test('all compile', () => {
    expect([...SHIPPED.keys()].flatMap((name) => shippedProfile(typeNamed(name))?.errors ?? ['missing'])).toEqual([]);
  });

  const withConditions =
    (kind: string, status: Json = {}) =>
    (...texts: string[]) =>
      live(kind, { ...status, ...conditions(...texts) });
  const rollout = (phase: string, observedGeneration = '2') =>
    live('argoproj.io/v1alpha1/Rollout', { phase, observedGeneration });
  const certificate = withConditions('cert-manager.io/v1/Certificate');
  const kustomization = withConditions('kustomize.toolkit.fluxcd.io/v1/Kustomization', { observedGeneration: 1 });
  const REPOSITORY = 'source.toolkit.fluxcd.io/v1/HelmRepository';
  const gateway = withConditions('gateway.networking.k8s.io/v1/Gateway');
  const gatewayClass = withConditions('gateway.networking.k8s.io/v1/GatewayClass');
  const route = (refs: number, ...parents: string[][]) =>
    live(
      'gateway.networking.k8s.io/v1/HTTPRoute',
      { parents: parents.map((texts) => conditions(...texts)) },
      { parentRefs: Array(refs).fill({ name: 'a' }) },
    );
  const ACCEPTED = ['Accepted=True@2', 'ResolvedRefs=True@2'];
  const prometheus = (updatedReplicas: number) =>
    withConditions('monitoring.coreos.com/v1/Prometheus', { replicas: 2, updatedReplicas });
  const sealed = withConditions('bitnami.com/v1alpha1/SealedSecret', { observedGeneration: 2 });

  test.each([
    ['a Rollout', rollout('Healthy'), rollout('Healthy', '3')],
    ['a route', route(1, ACCEPTED), route(1, ['Accepted=True@3'])],
  ])('%s on a pull member is not Healthy by its status from before an edit', (_what, before, after) => {
    const carried = (edit: number, annotations = {}): Json => {
      const manifest = manifestOf({ ...before, spec: { ...before.spec, edit }, status: undefined });
      return { work: { metadata: { annotations } }, entry: { manifest } };
    };
    const reportOf = ({ status }: Json): Json => ({ metadata: {}, status });
    const record = { [carried(2).entry.manifest.hash]: lastObserved(reportOf(before), carried(1)) };
    const edited = carried(2, { [SUPERSEDED]: JSON.stringify(record) });
    const stateBy = (object: Json) =>
      verdict(reportedObject(object, object.status, memberGeneration(reportOf(object), edited))).split(' ')[0];
    expect([before, after].map(stateBy)).toEqual(['Progressing', 'Healthy']);
  });

  test.each<[string, Json, string, string?]>([
    ['a promoted Rollout', rollout('Healthy'), 'Healthy'],
    ['one before its edit is seen', rollout('Healthy', '1'), UNSEEN],
    ['a paused one', rollout('Paused'), WAITING, 'its phase is Paused'],
    ['an aborted one', rollout('Degraded'), FAILED],
    ['an issued Certificate', certificate('Ready=True@2'), 'Healthy'],
    ['one being issued', certificate('Ready=False/DoesNotExist@2', 'Issuing=True@2'), WAITING, '(DoesNotExist)'],
    [
      'one that was refused',
      certificate('Ready=False@2', 'Issuing=False/Denied@2'),
      FAILED,
      'Issuing is False (Denied)',
    ],
    ['a valid one whose renewal failed', certificate('Ready=True@2', 'Issuing=False/Failed@2'), 'Healthy'],
    ['an applied Kustomization', kustomization('Ready=True@2'), 'Healthy'],
    ['one that was applied before the edit', kustomization('Ready=True@1'), WAITING],
    [
      'one that fails to build',
      kustomization('Reconciling=True@2', 'Ready=False/BuildFailed@2'),
      FAILED,
      'BuildFailed',
    ],
    ['one that failed before the edit', kustomization('Ready=False/BuildFailed@1'), WAITING],
    ['one that waits for another', kustomization('Ready=False/DependencyNotReady@2'), WAITING],
    ['an OCI HelmRepository', live(REPOSITORY, { observedGeneration: -1 }, { type: 'oci' }), 'Healthy'],
    ['a new plain one', live(REPOSITORY, { observedGeneration: -1 }), WAITING],
    ['a fetched one', live(REPOSITORY, conditions('Ready=True@2')), 'Healthy'],
    ['an accepted GatewayClass', gatewayClass('Accepted=True@2'), 'Healthy'],
    ['a refused one', gatewayClass('Accepted=False/InvalidParameters@2'), FAILED],
    [
      'a new Gateway',
      gateway('Accepted=Unknown/Pending', 'Programmed=Unknown/Pending'),
      WAITING,
      'Accepted is Unknown',
    ],
    ['a programmed one', gateway('Accepted=True/Accepted@2', 'Programmed=True@2'), 'Healthy'],
    ['one programmed before the edit', gateway('Accepted=True/Accepted@2', 'Programmed=True@1'), UNSEEN],
    ['one with a bad listener', gateway('Accepted=True/ListenersNotValid@2', 'Programmed=True@2'), WAITING],
    ['a refused one', gateway('Accepted=False/UnsupportedAddress@2'), FAILED, 'UnsupportedAddress'],
    ['an accepted route', route(1, ACCEPTED), 'Healthy'],
    ['one that no parent has seen', route(1), WAITING],
    ['one that one of two parents has seen', route(2, ACCEPTED), WAITING],
    ['one accepted before the edit', route(1, ['Accepted=True@1']), WAITING],
    ['one that a former parent refused', route(1, ['Accepted=False/UnsupportedValue@1'], ACCEPTED), 'Healthy'],
    [
      'one with no backend',
      route(1, ['Accepted=True@2', 'ResolvedRefs=False/BackendNotFound@2']),
      WAITING,
      'BackendNot',
    ],
    ['a refused one', route(2, ACCEPTED, ['Accepted=False/UnsupportedValue@2']), FAILED, 'UnsupportedValue'],
    ['an available Prometheus', prometheus(2)('Available=True@2', 'Reconciled=True@2'), 'Healthy'],
    ['one that is updating', prometheus(1)('Available=True@2', 'Reconciled=True@2'), WAITING],
    ['a degraded one', prometheus(2)('Available=Degraded@2', 'Reconciled=True@2'), WAITING, 'Available is Degraded'],
    ['one that cannot be reconciled', prometheus(2)('Available=True@2', 'Reconciled=False@2'), FAILED],
    ['a ServiceMonitor', live('monitoring.coreos.com/v1/ServiceMonitor'), 'Healthy'],
    ['a VirtualService', live('networking.istio.io/v1/VirtualService', { observedGeneration: '1' }), 'Healthy'],
    ['an unsealed SealedSecret', sealed('Synced=True'), 'Healthy'],
    ['one sealed for another cluster', sealed('Synced=False'), FAILED, 'its condition Synced is False'],
  ])('%s', (_what, object, expected, message = '') => {
    expect(verdict(object)).toBe(expected);
    expect(healthOf(object, typeOf(object), NO_PROFILES).message).toContain(message);
  });
});
