import { describe, expect, test } from 'vitest';
import { isRequired, neededResources, needsOf, pairOf, parseExtensions } from '../../../src/features/addons/needs.js';
import {
  admissionProblems,
  conflicts,
  parseRegistration,
  parseRegistrations,
  withDefaults,
} from '../../../src/features/addons/registration.js';
import { problemsOf } from '../../../src/features/addons/validation.js';
import type { Json } from '../../support/api.js';
import { DNS, FULL, INVALID, POSTGRES, registration } from './registrations.js';

const [BEFORE, AFTER] = ['BeforeKubeAPIServer', 'AfterKubeAPIServer'];
const DELETING = { deletionTimestamp: '2024-06-01T00:00:00Z' };
const serving = (...resources: Json[]) => ({ resources });
const born = (year: number) => ({ creationTimestamp: `${year}-01-01T00:00:00Z` });
const SECONDARY = { ...POSTGRES, primary: false };

describe('a registration', () => {
  test('that no schema has defaulted gets every default', () => {
    const common = { primary: true, globallyEnabled: false, workerlessSupported: false, reconcileTimeoutMs: 180_000 };
    expect(parseRegistration(registration(serving(POSTGRES, DNS)))).toEqual({
      name: 'a',
      deleting: false,
      policy: 'OnDemand',
      seedSelector: {},
      problems: [],
      resources: [
        { ...POSTGRES, ...common, lifecycle: { reconcile: BEFORE, delete: AFTER, migrate: AFTER } },
        { ...DNS, ...common, lifecycle: { reconcile: AFTER, delete: BEFORE, migrate: BEFORE } },
      ],
    });
  });

  test('keeps what it states', () => {
    const { lifecycle } = FULL.resources[1] as Json;
    expect(parseRegistration(registration(FULL))).toMatchObject({
      policy: 'AlwaysExceptNoShoots',
      deployment: 'chart',
      problems: [],
      resources: [
        SECONDARY,
        { globallyEnabled: true, workerlessSupported: true, reconcileTimeoutMs: 60_000, lifecycle },
      ],
    });
  });

  test.each(INVALID)('with %s has one problem, with or without defaults', (_what, spec, message) => {
    expect(problemsOf(registration(spec))).toEqual([expect.stringMatching(message)]);
    expect(parseRegistration(withDefaults(registration(spec))).problems).toEqual([expect.stringMatching(message)]);
  });

  test('has its defaults written out in a copy, once, and means the same after', () => {
    const given = registration({
      ...serving(POSTGRES, DNS, { ...DNS, type: 'b', autoEnable: ['shoot'] }),
      deployment: {},
    });
    const before = structuredClone(given);
    const defaulted = withDefaults(given);
    const lifecycle = { reconcile: AFTER, delete: BEFORE, migrate: BEFORE };
    const extension = { ...DNS, primary: true, reconcileTimeout: '3m0s', lifecycle };
    expect(defaulted.spec).toEqual({
      resources: [
        { ...POSTGRES, primary: true },
        { ...extension, globallyEnabled: false },
        { ...extension, type: 'b', autoEnable: ['shoot'] },
      ],
      deployment: { policy: 'OnDemand' },
    });
    expect(given).toEqual(before);
    expect(withDefaults(defaulted)).toEqual(defaulted);
    expect(parseRegistration(defaulted)).toEqual(parseRegistration(given));
  });
});

describe('admission', () => {
  const primary = registration(serving(POSTGRES));
  const rival = registration(serving(POSTGRES), 'rival');
  const leaving = registration(serving(DNS), 'a', DELETING);
  const invalid = registration(serving({ kind: 'A' }));

  test.each<[string, Json, Json, Json[], RegExp?]>([
    [
      'a second primary is refused',
      primary,
      undefined,
      [rival],
      /"rival" is already primary for "Postgres\/kubedb.com"/,
    ],
    ['so is one added later', registration(serving(DNS, POSTGRES)), registration(serving(DNS)), [rival], /"rival"/],
    ['a secondary may join', registration(serving(SECONDARY)), undefined, [rival]],
    ['a primary may join a secondary', primary, undefined, [registration(serving(SECONDARY), 'b')]],
    ['nothing is its own rival', primary, undefined, [primary]],
    ['a conflict from before blocks no other edit', registration(serving(POSTGRES, DNS)), primary, [rival]],
    ['primary cannot change', registration(serving(SECONDARY)), primary, [], /primary cannot change/],
    ['the spec is frozen once deletion starts', { ...leaving, spec: serving() }, leaving, [], /deletion has started/],
    ['writing out the defaults is no change', withDefaults(leaving), leaving, []],
    ['an invalid one is refused', invalid, undefined, [], /no type/],
    ['an invalid one that is stored may lose its finalizer', invalid, invalid, []],
  ])('%s', (_promise, next, old, others, message) => {
    expect(admissionProblems(next, old, others)).toEqual(message ? [expect.stringMatching(message)] : []);
  });

  test('without it the oldest keeps a pair, and a tie goes by name, in any order', () => {
    const all = [
      registration(serving(POSTGRES, DNS), 'a', born(2022)),
      registration(serving(POSTGRES), 'c', born(2021)),
      registration(serving(POSTGRES), 'b', born(2021)),
      registration(serving(SECONDARY), 'd', born(2020)),
    ];
    const lost = [{ pair: POSTGRES, message: expect.stringContaining('"b" is already primary') }];
    for (const order of [all, [...all].reverse()]) {
      expect(Object.fromEntries(conflicts(order))).toEqual({ a: lost, c: lost });
    }
  });
});

describe('needs', () => {
  test.each([
    ['kubedb.com/v1', { type: 'ha' }, 'ha'],
    ['kubedb.com/v1', { type: { name: 'ha' } }, 'kubedb.com'],
    ['kubedb.com/v1', { type: '' }, 'kubedb.com'],
    ['v1', undefined, ''],
  ])('an object of %s with the spec %j has the type %j', (apiVersion, spec, type) => {
    expect(pairOf({ apiVersion, kind: 'A', spec })).toEqual({ kind: 'A', type });
  });

  test.each<[string | undefined, string[], string[], RegExp?]>([
    [undefined, [], []],
    [' dns,\r\n kubedb.com, -certs,dns,', ['dns', 'kubedb.com'], ['certs']],
    ['dns certs,logs,-,--x', ['logs'], [], /not a type: "dns certs", "-", "--x"; separate/],
    ['dns,-dns', [], [], /both asks for and opts out of: "dns"/],
  ])('the annotation %j asks for %j and opts out of %j', (text, wanted, declined, problem) => {
    expect(parseExtensions(text)).toEqual({
      wanted: new Set(wanted),
      declined: new Set(declined),
      problems: problem ? [expect.stringMatching(problem)] : [],
    });
  });

  test('a misspelt type keeps the add-on that it may mean', () => {
    const { pairs } = needsOf([], parseExtensions('dsn'), parseRegistrations([registration(serving(DNS))]));
    expect([...pairs.values()]).toEqual(['broken']);
  });

  test('a type that nobody has registered is named', () => {
    const { problems } = needsOf([], parseExtensions('dns,dsn'), parseRegistrations([registration(serving(DNS))]));
    expect(problems).toEqual([expect.stringMatching(/no ControllerRegistration has: "dsn"; correct/)]);
  });

  const GLOBAL = { ...DNS, globallyEnabled: true };
  const subject = (resource: Json, deployment?: Json, metadata?: Json) =>
    registration({ resources: [resource], deployment }, 'a', { ...born(2022), ...metadata });
  const older = (resource: Json) => registration(serving(resource), 'older', born(2020));
  const always = { policy: 'Always' };
  const ifBound = { policy: 'AlwaysExceptNoShoots' };
  const inEurope = { ...always, seedSelector: { matchLabels: { region: 'eu' } } };
  const badSelector = { seedSelector: { matchExpressions: [{ key: 'a', operator: 'Is' }] } };
  const workerless = { labels: { 'bindery.dev/workerless': 'true' } };
  const holds = { held: [POSTGRES] };

  // The first registration is the one that is judged.
  test.each<[string, Json[], Json[], string, Json?]>([
    ['an object needs its pair', [subject(POSTGRES)], [{}, holds], 'yes'],
    ['another kind of the group does not', [subject({ ...POSTGRES, kind: 'Redis' })], [holds], 'no'],
    ['a policy may ask by type', [subject(DNS)], [{ text: 'dns' }], 'yes'],
    ['every Binding needs a global one', [subject(GLOBAL)], [{}], 'yes'],
    ['a member without Bindings does not', [subject(GLOBAL)], [], 'no'],
    ['autoEnable for seeds enables nothing', [subject({ ...DNS, autoEnable: ['seed'] })], [{}], 'no'],
    ['a policy may opt out', [subject(GLOBAL)], [{ text: '-dns' }], 'no'],
    ['but not for another policy', [subject(GLOBAL)], [{ text: '-dns' }, {}], 'yes'],
    ['nor of what its objects need', [subject(POSTGRES)], [{ ...holds, text: '-kubedb.com' }], 'yes'],
    ['bad text removes nothing', [subject(DNS)], [{ text: 'dns certs' }], 'broken'],
    ['bad text holds back no object', [subject(POSTGRES)], [{ ...holds, text: 'dns certs' }], 'yes'],
    ['Always needs no Binding', [subject(DNS, always)], [], 'yes'],
    ['AlwaysExceptNoShoots takes any Binding', [subject(DNS, ifBound)], [{}], 'yes'],
    ['AlwaysExceptNoShoots needs one', [subject(DNS, ifBound)], [], 'no'],
    ['a secondary installs alongside', [subject(SECONDARY), older(POSTGRES)], [holds], 'yes'],
    ['also beside a global one', [subject({ ...DNS, primary: false }), older(GLOBAL)], [{}], 'yes'],
    ['a selector admits', [subject(SECONDARY, inEurope)], [], 'yes', { labels: { region: 'eu' } }],
    ['a selector narrows', [subject(SECONDARY, inEurope)], [holds], 'no'],
    ['an invalid selector cannot tell', [subject(SECONDARY, badSelector)], [], 'broken'],
    ['the newer primary changes nothing', [subject(POSTGRES, always), older(POSTGRES)], [holds], 'broken'],
    ['and enables nothing', [older(DNS), subject(GLOBAL)], [{}], 'no'],
    ['the older primary goes on', [older(POSTGRES), subject(POSTGRES)], [holds], 'yes'],
    ['the newer primary can be deleted', [subject(POSTGRES, {}, DELETING), older(POSTGRES)], [holds], 'no'],
    ['a workerless member takes no plain extension', [subject(GLOBAL)], [{}], 'no', workerless],
    ['not even with Always', [subject(DNS, always)], [], 'no', { annotations: workerless.labels }],
    ['it takes a supported one', [subject({ ...GLOBAL, workerlessSupported: true })], [{}], 'yes', workerless],
    ['and what serves its objects', [subject(POSTGRES)], [holds], 'yes', workerless],
    ['deletion ends Always and global enabling', [subject(GLOBAL, always, DELETING)], [{}], 'no'],
    ['deletion waits for the objects that it serves', [subject(POSTGRES, {}, DELETING)], [holds], 'yes'],
    ['a secondary need not wait', [subject(SECONDARY, {}, DELETING)], [holds], 'no'],
  ])('%s', (_promise, objects, bindings, verdict, seed) => {
    const all = parseRegistrations(objects);
    const needs = bindings.map(({ held = [], text }) => needsOf(held, parseExtensions(text), all));
    expect(isRequired(all[0]!, { name: 'east', ...seed }, needs)).toBe(verdict);
  });

  test('a Binding is ordered only by the resources that it needs on that member', () => {
    const deployment = { seedSelector: inEurope.seedSelector };
    const all = parseRegistrations([registration({ ...serving(SECONDARY, { ...DNS, primary: false }), deployment })]);
    const needs = needsOf([POSTGRES], parseExtensions(''), all);
    expect(neededResources(all[0]!, { name: 'a', labels: { region: 'eu' } }, needs)).toMatchObject([POSTGRES]);
    expect(neededResources(all[0]!, { name: 'b' }, needs)).toEqual([]);
  });
});
