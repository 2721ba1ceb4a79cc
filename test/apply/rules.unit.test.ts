import { describe, expect, test } from 'vitest';
import { decideCount } from '../../src/apply/counts.js';
import { propagationFor, reasonNotToRecreate } from '../../src/apply/decide-replacement.js';
import { appliedOf, isReplacedOnHub } from '../../src/apply/stamps.js';
import { applied, liveWith } from './objects.js';

describe('a count', () => {
  const record = (count: number, kept = false) => ({ count, kept });
  const HPA = 'kube-controller-manager';
  test.each([
    ['is not lowered to 1 at adoption', { wanted: 1, isAdopting: true }, 'kept'],
    ['nor afterwards', { wanted: 1, record: record(1, true) }, 'kept'],
    ['until the hub sets another', { wanted: 2, record: record(1, true) }, undefined],
    ['is raised to 1 at adoption', { wanted: 1, present: 0, isAdopting: true }, undefined],
    ['is lowered to any other at adoption', { isAdopting: true }, undefined],
    ['is repaired to 1 once that was applied', { wanted: 1, record: record(1) }, undefined],
    ['is left to an autoscaler', { isAutoscaled: true, record: record(2) }, 'scaled'],
    ['waits for the autoscaler to go if it is edited', { isAutoscaled: true, record: record(3) }, 'awaited'],
    ['arrives once it has gone', { scaler: HPA, record: record(3) }, undefined],
    ['is left to any other scaler while the hub is unchanged', { scaler: 'scaler', record: record(2) }, 'scaled'],
    ['or while that is not known', { scaler: 'scaler' }, 'scaled'],
    ['but is not adopted from an autoscaler that has gone', { scaler: HPA, isAdopting: true }, undefined],
    ['stays through an upgrade from a stamp with no count', { scaler: HPA }, 'scaled'],
    ['and then follows the next edit', { scaler: 'scaler', hasChanged: true }, undefined],
    ['or waits with it', { scaler: HPA, isAutoscaled: true, hasChanged: true }, 'awaited'],
    ["unless the hub's may be the default", { wanted: 1, scaler: HPA, hasChanged: true }, 'scaled'],
  ])('%s', (_promise, given, ceded) => {
    expect(decideCount({ wanted: 2, present: 6, isAdopting: false, isAutoscaled: false, ...given }).ceded).toBe(ceded);
  });
});

describe('making anew', () => {
  const of = (apiVersion: string, kind: string, more = {}) => ({
    live: liveWith({ apiVersion, kind, ...more }, applied({ 'f:data': { 'f:dropped': {} } })),
  });
  const reason = (given) =>
    reasonNotToRecreate({
      manifest: {},
      ...of('apps/v1', 'Deployment'),
      isCreated: true,
      isReplacedOnHub: true,
      ...given,
    });

  test.each([
    ['a Deployment', {}],
    ["a Secret with only the hub's data", of('v1', 'Secret', { data: { dropped: '' } })],
  ])('%s that was replaced on the hub needs no annotation', (_what, given) => {
    expect(reason(given)).toBeUndefined();
  });

  test.each([
    ['an adopted object', { isCreated: false }],
    ['one that was edited, not replaced', { isReplacedOnHub: false }],
    ['one that is marked to be kept', { isKept: true }],
    ['one with data that is ceded', { hasCededData: true }],
    ['a StatefulSet', of('apps/v1', 'StatefulSet')],
    ['a LoadBalancer Service', of('v1', 'Service', { spec: { type: 'LoadBalancer' } })],
    ['a custom kind in a group of Kubernetes', of('gateway.networking.k8s.io/v1', 'Gateway')],
    ['a custom kind with a built-in name', of('serving.knative.dev/v1', 'Service')],
    ["a Secret with the member's data", of('v1', 'Secret', { data: { issued: '' } })],
  ])('%s needs it', (_what, given) => {
    expect(reason(given)).toContain('bindery.dev/recreate');
    expect(reason({ ...given, hasConsent: true })).toBeUndefined();
  });

  test.each([
    ...['PersistentVolumeClaim', 'PersistentVolume', 'Namespace', 'ServiceAccount'].map((kind) => [
      `a ${kind}`,
      of('v1', kind),
    ]),
    ['a CRD', of('apiextensions.k8s.io/v1', 'CustomResourceDefinition')],
    ['a Job that has run', { hasRun: true }],
    ['an object whose manifest is unchanged', { isUnchangedOnHub: true }],
    ['one that would lose replicas', { hasKeptCount: true }],
  ])('%s is not made anew even with it, and has another way out', (_what, given) => {
    expect(reason({ ...given, hasConsent: true })).toMatch(/delete it on the (cluster|hub)/);
  });

  test("a StatefulSet's claims do not go with it", () => {
    const spec = (whenDeleted: string) => ({ spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted } } });
    expect(['Delete', 'Retain'].map((policy) => propagationFor(liveWith(spec(policy))))).toEqual([
      'Orphan',
      'Background',
    ]);
  });
});

describe('the applied stamp', () => {
  const stampedWith = (text: string) => ({ metadata: { annotations: { 'bindery.dev/applied': text } } });

  test('one of four fields opens whole', () => {
    const fields = { owner: 'its', hash: 'h', uid: 'u', resourceVersion: '7' };
    expect(appliedOf(stampedWith('its h u 7'))).toEqual({ ...fields, hub: '', count: undefined });
  });

  test.each([
    ['a new UID on the same hub is a replacement', 'its h old 7 wds', false, true],
    ['also while adopting', 'its h old 7 wds', true, true],
    ['the same UID is none', 'its h new 7 wds', false, false],
    ['nor is a UID of another hub', 'its h old 7 lost', false, false],
    ['a stamp that names no hub is of this one', 'its h old 7', false, true],
    ['unless Bindery is adopting', 'its h old 7', true, false],
  ])('%s', (_promise, stamp, overrules, isReplaced) => {
    const attempt = { action: { source: { uid: 'new', hub: 'wds' } }, rules: { owner: 'its', overrules } };
    expect(isReplacedOnHub(attempt, stampedWith(stamp))).toBe(isReplaced);
  });
});
