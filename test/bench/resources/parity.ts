// Whether Bindery makes of a ManagedResource what Gardener's resource manager does, and can take one over from it.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { eventually, type Json } from '../../support/api.js';
import type { Contender } from '../contender.js';
import type { Reachable } from '../hub.js';
import { zeroRow, type Row } from '../report.js';
import { Bundle } from './bundle.js';

const SIZE = 10;
const SPEC = { injectLabels: { team: 'bench' } };
// What the server gives each object anew.
const UNIQUE = /\.(uid|resourceVersion|creationTimestamp|managedFields|clusterIPs?)(\.|$)/;
// As docs/managed-resources.md lists them.
const DOCUMENTED = [
  /\.metadata\.annotations\.(bindery\.dev\/|resources\.gardener\.cloud\/description$)/,
  /\.spec\.template\.metadata\.labels\.resources\.gardener\.cloud\/managed-by$/,
  /^inventory\..*\.annotations\.resources\.gardener\.cloud\/origin$/,
];

function leavesOf(value: Json, path: string): [string, unknown][] {
  if (typeof value !== 'object' || value === null) return [[path, value]];
  return Object.entries(value).flatMap(([key, child]) => leavesOf(child, path ? `${path}.${key}` : key));
}

/** Creates it, and gives its objects and status by path, once health is judged. Messages and times are left out. */
async function outcomeOf(bundle: Bundle): Promise<Map<string, unknown>> {
  await bundle.create(SPEC);
  const { observedGeneration, resources, conditions } = await eventually(async () => {
    const status = await bundle.status();
    assert.equal(status.conditions.filter((each: Json) => each.status !== 'Unknown').length, 3);
    return status;
  });
  const outcome = {
    observedGeneration,
    objects: Object.fromEntries(await bundle.objects()),
    inventory: Object.fromEntries(resources.map((entry: Json) => [`${entry.kind}/${entry.name}`, entry])),
    conditions: Object.fromEntries(conditions.map(({ type, status, reason }: Json) => [type, { status, reason }])),
  };
  const leaves = leavesOf(JSON.parse(JSON.stringify(outcome).replaceAll(bundle.namespace, '')), '');
  return new Map(leaves.filter(([path]) => !UNIQUE.test(path)));
}

function differences(ours: Map<string, unknown>, theirs: Map<string, unknown>): string[] {
  const paths = [...new Set([...ours.keys(), ...theirs.keys()])].filter((path) => ours.get(path) !== theirs.get(path));
  const unseen = DOCUMENTED.filter((known) => !paths.some((path) => known.test(path)));
  assert.deepEqual(unseen, [], 'A documented difference did not show.');
  return paths
    .filter((path) => !DOCUMENTED.some((known) => known.test(path)))
    .map((path) => `${path}: Bindery has ${String(ours.get(path))}, Gardener ${String(theirs.get(path))}`);
}

/** What would restart a workload, or lose its address, if it changed. */
const essenceOf = ({ metadata, spec, data }: Json) => ({ uid: metadata.uid, spec, data });

/** Waits for Bindery to write every object that Gardener made, and names those that it disturbed. */
async function disturbedIn(bundle: Bundle, before: Map<string, Json>): Promise<string[]> {
  const after = await eventually(async () => {
    const objects = await bundle.objects();
    assert.ok([...before.keys()].every((id) => objects.get(id)?.metadata.annotations['bindery.dev/applied']));
    return objects;
  });
  return [...before.keys()].filter((id) => !isDeepStrictEqual(essenceOf(before.get(id)), essenceOf(after.get(id))));
}

export async function parity(at: Reachable, bindery: Contender, gardener: Contender): Promise<Row[]> {
  const inherited = await Bundle.open(at, 'parity-gardener', SIZE);
  const own = await Bundle.open(at, 'parity-bindery', SIZE);
  const theirs = await gardener.running(() => outcomeOf(inherited));
  const before = await inherited.objects();
  return bindery.running(async () => {
    const disturbed = await disturbedIn(inherited, before);
    const different = differences(await outcomeOf(own), theirs);
    await inherited.update();
    await inherited.checkApplied();
    for (const bundle of [inherited, own]) {
      await bundle.delete();
      await bundle.checkGone();
    }
    for (const fault of [...different, ...disturbed]) console.error(fault);
    return [
      zeroRow("Undocumented differences from Gardener's objects and status", different.length),
      zeroRow('Objects re-created or changed by taking over from Gardener', disturbed.length),
    ];
  });
}
