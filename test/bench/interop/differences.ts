// Where two hubs' Bindings differ, and the rules that may explain it. Shares no code with the product's selection.
import { isDeepStrictEqual } from 'node:util';
import { obtain } from '../../../src/util/collections.js';
import type { Api, Json } from '../../support/api.js';
import { BINDINGS, POLICIES } from '../hub.js';
import { collectionOf, TYPES } from './objects.js';
import { FAULTY } from './world.js';

/** One hub's Bindings and policies by name, and the objects that the Bindings list by key. */
export interface Snapshot {
  specs: Map<string, Json>;
  policies: Map<string, Json>;
  objects: Map<string, Json>;
}

export interface Sides {
  ours: Snapshot;
  theirs: Snapshot;
}

export interface Difference {
  binding: string;
  /** An entry's key, or WHOLE, or ARRANGEMENT. */
  at: string;
  ours: Json;
  theirs: Json;
}

export interface Round extends Sides {
  before: Sides | undefined;
  /** Nothing has happened since `before` but a change to namespaces' labels. */
  onlyNamespacesChanged: boolean;
}

const WHOLE = 'the Binding itself';
const ARRANGEMENT = 'its order, destinations or shape';
const OCM_GROUP = /^(cluster|work)\.open-cluster-management\.io$/;
const HUB_CRD = /\.((cluster|work)\.open-cluster-management\.io|control\.kubestellar\.io)$/;
const MADE_BY_EACH_CLUSTER = [
  /^\/configmaps\/[^/]+\/(kube-root-ca\.crt|extension-apiserver-authentication)$/,
  /^\/configmaps\/kube-system\/kube-apiserver-legacy-service-account-token-tracking$/,
  /^\/serviceaccounts\/[^/]+\/default$/,
  /^\/services\/default\/kubernetes$/,
  /^networking\.k8s\.io\/(ipaddresses\/\/.+|servicecidrs\/\/kubernetes)$/,
  /^scheduling\.k8s\.io\/priorityclasses\/\/system-/,
];

const keyOf = ({ group, resource, namespace = '', name }: Json) => `${group}/${resource}/${namespace}/${name}`;

export const entriesOf = (spec: Json): Json[] => [
  ...(spec?.workload?.clusterScope ?? []),
  ...(spec?.workload?.namespaceScope ?? []),
];

const byKey = (spec: Json) => new Map(entriesOf(spec).map((entry) => [keyOf(entry), entry]));

/** Two servers number versions differently, so an entry that has its object's version says "current" instead. */
export async function snapshotOf(api: Api): Promise<Snapshot> {
  const specsIn = async (path: string) => new Map((await api.list(path)).map((it) => [it.metadata.name, it.spec]));
  const [specs, policies] = [await specsIn(BINDINGS), await specsIn(POLICIES)];
  const objects = new Map<string, Json>();
  const lists = new Map<string, Promise<void>>();
  const read = async (type: Json) => {
    for (const { metadata } of await api.list(collectionOf(type)))
      objects.set(keyOf({ ...type, ...metadata }), metadata);
  };
  for (const entry of [...specs.values()].flatMap(entriesOf)) {
    const { group, version, resource } = entry;
    await obtain(lists, collectionOf(entry), () => read({ group, version, resource }));
    if (entry.resourceVersion === objects.get(keyOf(entry))?.resourceVersion) entry.resourceVersion = 'current';
  }
  return { specs, policies, objects };
}

export function differencesOf({ ours, theirs }: Sides): Difference[] {
  return [...new Set([...ours.specs.keys(), ...theirs.specs.keys()])].flatMap((binding) => {
    const [our, their] = [ours.specs.get(binding), theirs.specs.get(binding)];
    const whole = { binding, at: WHOLE, ours: our, theirs: their };
    if (our === undefined) return [whole];
    return their === undefined ? [whole, ...within(binding, our, { workload: {} })] : within(binding, our, their);
  });
}

function within(binding: string, our: Json, their: Json): Difference[] {
  const [ourEntries, theirEntries] = [byKey(our), byKey(their)];
  const found = [...new Set([...ourEntries.keys(), ...theirEntries.keys()])]
    .map((at) => ({ binding, at, ours: ourEntries.get(at), theirs: theirEntries.get(at) }))
    .filter((pair) => !isDeepStrictEqual(pair.ours, pair.theirs));
  const keys = new Set(found.map(({ at }) => at));
  const rest = { binding, at: ARRANGEMENT, ours: without(our, keys), theirs: without(their, keys) };
  return isDeepStrictEqual(rest.ours, rest.theirs) ? found : [...found, rest];
}

/** A list that this empties is left out, as both controllers would leave it out. */
function without(spec: Json, keys: Set<string>): Json {
  if (spec.workload === undefined) return spec;
  const scopes = Object.entries<Json[]>(spec.workload).flatMap(([scope, entries]) => {
    const rest = entries.filter((entry) => !keys.has(keyOf(entry)));
    return rest.length === 0 && entries.length > 0 ? [] : [[scope, rest]];
  });
  return { ...spec, workload: Object.fromEntries(scopes) };
}

type Rule = (difference: Difference, round: Round) => boolean;

const clausesOf = ({ binding }: Difference, { ours }: Round): Json[] => ours.policies.get(binding)?.downsync ?? [];
const entryIn = (side: Snapshot | undefined, { binding, at }: Difference) => byKey(side?.specs.get(binding)).get(at);

/** For an entry that only KubeStellar's Binding has. The test is given the entry and its object's metadata. */
function onlyTheirs(test: (entry: Json, metadata: Json, difference: Difference, round: Round) => boolean): Rule {
  return (difference, round) => {
    const metadata = round.theirs.objects.get(difference.at);
    return metadata && difference.ours === undefined && test(difference.theirs, metadata, difference, round);
  };
}

function isNamed(difference: Difference, round: Round) {
  return clausesOf(difference, round).some(({ objectNames }) => objectNames?.includes(difference.theirs.name));
}

/** For an entry that only Bindery's Binding has kept, under a policy whose one clause is this. */
function keptUnder(clause: Json): Rule {
  return (difference, round) =>
    difference.theirs === undefined &&
    isDeepStrictEqual(clausesOf(difference, round), [clause]) &&
    isDeepStrictEqual(difference.ours, entryIn(round.before?.ours, difference));
}

/** Each is a row in docs/kubestellar.md. The first that fits a difference explains it. */
export const RULES: Record<string, Rule> = {
  'a clause with no test': onlyTheirs((_entry, _metadata, difference, round) =>
    isDeepStrictEqual(clausesOf(difference, round), [FAULTY['turns-empty']]),
  ),
  "the hub's own objects": onlyTheirs(
    ({ group, resource, namespace, name }) =>
      OCM_GROUP.test(group) ||
      (resource === TYPES.crd.resource && HUB_CRD.test(name)) ||
      (resource === TYPES.namespace.resource ? name : namespace) === 'bindery-system',
  ),
  'objects that each cluster makes for itself': onlyTheirs(
    ({ group }, { labels }, difference, round) =>
      !isNamed(difference, round) &&
      (MADE_BY_EACH_CLUSTER.some((key) => key.test(difference.at)) ||
        (group === TYPES.role.group && labels?.['kubernetes.io/bootstrapping'] === 'rbac-defaults')),
  ),
  'an object whose controlling owner is selected too': onlyTheirs((_entry, { ownerReferences }, difference, round) => {
    const owner = ownerReferences?.find(({ controller }: Json) => controller);
    const selected = [...byKey(round.theirs.specs.get(difference.binding)).keys()];
    return (
      owner && !isNamed(difference, round) && selected.some((key) => round.theirs.objects.get(key)?.uid === owner.uid)
    );
  }),
  'an object that is being deleted': onlyTheirs((_entry, { deletionTimestamp }) => deletionTimestamp !== undefined),
  'an invalid selector': keptUnder(FAULTY['turns-invalid']),
  'a misspelt resource': keptUnder(FAULTY['turns-misspelt']),
  // The next round makes KubeStellar judge everything again, and so checks what Bindery made of the new labels.
  "a namespace's labels change": (difference, round) =>
    round.onlyNamespacesChanged &&
    (difference.ours ?? difference.theirs).namespace !== undefined &&
    clausesOf(difference, round).some(({ namespaceSelectors }) => namespaceSelectors) &&
    isDeepStrictEqual(difference.theirs, entryIn(round.before?.theirs, difference)),
  'a custom resource that is served in two versions': ({ ours, theirs }) =>
    theirs === undefined && ours.resource === TYPES.gizmo.resource && ours.version === TYPES.gizmo.version,
  // Whatever Bindery's Binding holds is a difference of its own.
  'a policy that has never selected an object or a cluster': ({ binding, at, theirs }, round) =>
    at === WHOLE && theirs === undefined && !round.before?.theirs.specs.has(binding),
  "a deleted policy's Binding": ({ binding, at, ours }, round) =>
    at === WHOLE && ours === undefined && !round.theirs.policies.has(binding),
};

export function ruleFor(difference: Difference, round: Round): string | undefined {
  return Object.keys(RULES).find((name) => RULES[name]!(difference, round));
}
