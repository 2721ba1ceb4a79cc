import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../support/api.js';
import { HoldReplay } from './hold-checker.js';
import { judgeMembers, MemberReplay } from './member-checker.js';
import {
  ADDON_COPY,
  ADDON_WORK,
  bodyOf,
  COPY,
  copyId,
  destinationsOf,
  editionOf,
  entriesOf,
  keyOf,
  manifestsOf,
  marksOf,
  policyOf,
  RESOURCES,
  sourceOf,
  STAGED,
  State,
  wantedBodyOf,
  wantedBy,
  type Change,
  type Violation,
} from './model.js';
import { leftOfAddons, OrderReplay } from './order-checker.js';
import { OverrideReplay, staleRenderings } from './override-checker.js';
import { Reach } from './reach.js';
import { RolloutReplay } from './rollout-checker.js';
import { shardLabelOf, ShardReplay, wrongLabels } from './shard-checker.js';
import { SuspensionReplay } from './suspension-checker.js';
import { RELEASED_RULES, SilenceReplay } from './upgrade-checker.js';

const inBinding = (item: string, policy: string) => `${item} in Binding ${policy}`;
const onCluster = (key: string, cluster: string) => `${key} on cluster ${cluster}`;

/** Judges a whole history, given in order of revision. */
export function check(history: readonly Change[]): Violation[] {
  const replay = new Replay();
  for (const change of history) replay.step(change);
  return [...replay.violations, ...checkEnd(replay.state)];
}

/** Judges a history one change at a time. */
export class Replay {
  readonly state = new State();
  readonly violations: Violation[] = [];
  /** For all that is wanted now, the revision since which it has been, without a break. */
  private wantedSince = new Map<string, number>();
  /** The revision that made each object's body and each policy's generation. */
  private readonly madeAt = new Map<string, number>();
  /** By holder's UID: when its present run of marks began, or else when it was last written. */
  private readonly decidingSince = new Map<string, number>();
  /** When each thing last came into its Binding, or into its cluster's works. */
  private readonly addedAt = new Map<string, number>();
  private readonly reach = new Reach();
  private readonly highest = new Map<string, number>();
  private readonly holds = new HoldReplay(this.state, this.violations);
  private readonly members = new MemberReplay(this.state, this.madeAt, this.holds, this.violations);
  private readonly suspensions = new SuspensionReplay(this.state, this.madeAt, this.violations);
  private readonly order = new OrderReplay(this.state, this.violations);
  private readonly overrides = new OverrideReplay(this.state, this.violations);
  private readonly rollouts = new RolloutReplay(this.violations);
  private readonly shards = new ShardReplay(this.state, this.violations);
  private readonly silence = new SilenceReplay(this.state, this.violations);

  step(change: Change) {
    // Silence is asked of the upgrade itself, so it holds whichever replicas run.
    this.silence.step(change);
    const earlier = this.violations.length;
    this.judge(change);
    if (!this.state.isNoted('release-runs')) return;
    this.violations.push(...this.violations.splice(earlier).filter(({ rule }) => RELEASED_RULES.includes(rule)));
  }

  private judge(change: Change) {
    const { kind, id, object, revision } = change;
    if (kind === 'WorkStatus' || kind === 'CombinedStatus') return;
    if (kind.startsWith(STAGED)) return this.rollouts.step(change);
    this.shards.step(change);
    this.order.step(change);
    this.overrides.step(change);
    if (kind === 'Binding' || kind === 'ManifestWork') return this.holderChanged(change);
    if (kind === COPY) this.members.copyChanged(change);
    this.state.apply(change);
    if (kind === COPY || kind === ADDON_COPY || kind === ADDON_WORK) return;
    this.reach.note(change);
    const isPolicy = kind === 'BindingPolicy';
    if (object && (isPolicy || kind in RESOURCES)) {
      const edition = isPolicy ? `${object.metadata.uid}/${object.metadata.generation}` : editionOf(object);
      if (!this.madeAt.has(edition)) this.madeAt.set(edition, revision);
      if (!isPolicy) this.madeAt.set(`${RESOURCES[kind]}/${id} ${revision}`, revision);
    }
    if (isPolicy) this.suspensions.policyChanged(change);
    const selections = this.state.selections();
    this.holds.hubChanged(change, wantedBy(selections));
    const wanted = selections.flatMap(({ policy: { metadata }, objects, clusters }) => {
      const keys = objects.map(keyOf);
      return [
        ...[...keys, ...clusters].map((item) => inBinding(item, metadata.name)),
        ...clusters.flatMap((cluster) => keys.map((key) => onCluster(key, cluster))),
      ];
    });
    this.wantedSince = new Map(wanted.map((fact) => [fact, this.wantedSince.get(fact) ?? revision]));
  }

  private holderChanged(change: Change) {
    const { kind, id, object, revision } = change;
    const report = (rule: Violation['rule'], text: string) =>
      this.violations.push({ rule, text: `revision ${revision}, ${kind} ${id}: ${text}` });
    const old = this.state.get(kind, id);
    const before = this.held(change);
    this.state.apply(change);
    const after = this.held(change);
    if (kind === 'ManifestWork') this.workChanged(change, old, after);
    this.suspensions.holderChanged(change, old);

    // A removal is right if the thing was unwanted at some moment since the holder was marked. It may then land
    // late, but an owner that sees the thing wanted again clears the mark or writes the newer version.
    for (const [fact, version] of before) {
      const now = after.get(fact);
      if (now !== undefined && (kind === 'Binding' || now >= version)) continue;
      const since = this.wantedSince.get(fact) ?? Infinity;
      if (since > Math.max(this.decidingSince.get(old.metadata.uid)!, version, this.addedAt.get(fact)!)) continue;
      if (now === undefined) report('absent', `${fact} was removed, though wanted since revision ${since}`);
      else report('went back', `the newest ${fact} went from version ${version} to ${now}`);
    }
    for (const fact of after.keys()) if (!before.has(fact)) this.addedAt.set(fact, revision);
    if (!object) return;

    const had = new Set(kind === 'ManifestWork' ? manifestsOf(old).map(editionOf) : []);
    for (const copy of kind === 'ManifestWork' ? manifestsOf(object) : []) {
      const allowed = had.has(editionOf(copy)) || this.reach.allows(copy, object.metadata.namespace);
      if (!allowed) report('misdelivered', `no policy ever sent ${editionOf(copy)} there`);
    }

    const { uid } = object.metadata;
    if (!marksOf(old) || !marksOf(object)) this.decidingSince.set(uid, revision);
    for (const [what, edition] of editionsIn(object)) {
      const version = this.madeAt.get(edition);
      const highest = this.highest.get(`${uid} ${what}`) ?? 0;
      if (version === undefined) report('invented', `the hub never held ${edition}`);
      else if (version < highest) report('went back', `${what} went from version ${highest} to ${version}`);
      else this.highest.set(`${uid} ${what}`, version);
    }
  }

  private workChanged(change: Change, old: Json, after: ReadonlyMap<string, number>) {
    const { id, revision } = change;
    const cluster = id.split('/')[0]!;
    this.members.workChanged(change);
    for (const key of manifestsOf(old).map(keyOf)) {
      if (after.has(onCluster(key, cluster))) continue;
      const markedAt = marksOf(old) ? this.decidingSince.get(old.metadata.uid) : undefined;
      this.holds.removed({ revision, delivery: copyId(cluster, key), policy: policyOf(old), markedAt });
    }
  }

  /** What a Binding holds, or all the works of a work's cluster together, with the newest version of each. */
  private held({ kind, id }: Change): Map<string, number> {
    if (kind === 'Binding') {
      const binding = this.state.get(kind, id);
      const items = [...entriesOf(binding), ...destinationsOf(binding).map((cluster) => [cluster, 0] as const)];
      return new Map(items.map(([item, version]) => [inBinding(item, id), version]));
    }
    const cluster = id.split('/')[0]!;
    const newest = new Map<string, number>();
    for (const copy of this.state.works(cluster).flatMap(manifestsOf)) {
      const fact = onCluster(keyOf(copy), cluster);
      newest.set(fact, Math.max(newest.get(fact) ?? 0, this.madeAt.get(editionOf(copy)) ?? 0));
    }
    return newest;
  }
}

/** Each versioned thing in a Binding or a work, with its key in `madeAt`. */
function editionsIn(holder: Json): [what: string, edition: string][] {
  const objects: [string, string][] =
    holder.kind === 'Binding'
      ? [...entriesOf(holder)].map(([key, version]) => [key, `${key} ${version}`])
      : manifestsOf(holder).map((copy) => [keyOf(copy), editionOf(copy)]);
  const source = sourceOf(holder);
  // A work that outlives its policy may name none.
  return source === undefined || source.startsWith('/') ? objects : [...objects, ['its policy', source]];
}

export function differences(found: ReadonlyMap<string, unknown>, wanted: ReadonlyMap<string, unknown>): string[] {
  return [...new Set([...wanted.keys(), ...found.keys()])].flatMap((fact) => {
    if (isDeepStrictEqual(found.get(fact), wanted.get(fact))) return [];
    const [is, should] = [found, wanted].map((facts) => JSON.stringify(facts.get(fact)) ?? 'absent');
    return `${fact} is ${is}, not ${should}`;
  });
}

/** How a hub and its members at rest differ from what the policies ask for. */
export function checkEnd(state: State): Violation[] {
  const wanted = new Map<string, unknown>();
  for (const { policy, objects, clusters } of state.selections()) {
    const { name } = policy.metadata;
    wanted.set(`Binding ${name}`, { destinations: clusters.toSorted() });
    for (const object of objects) {
      wanted.set(inBinding(keyOf(object), name), Number(object.metadata.resourceVersion));
      for (const cluster of clusters)
        wanted.set(`${onCluster(keyOf(object), cluster)} for ${name}`, wantedBodyOf(object));
    }
  }

  const problems: string[] = [];
  const found = new Map<string, unknown>();
  for (const binding of state.all('Binding')) {
    const { name } = binding.metadata;
    found.set(`Binding ${name}`, { destinations: destinationsOf(binding).toSorted() });
    for (const [key, version] of entriesOf(binding)) found.set(inBinding(key, name), version);
  }
  for (const work of state.all('ManifestWork')) {
    const { namespace, name } = work.metadata;
    if (manifestsOf(work).length === 0) problems.push(`ManifestWork ${namespace}/${name} is left over`);
    for (const copy of manifestsOf(work)) {
      const fact = `${onCluster(keyOf(copy), namespace)} for ${policyOf(work)}`;
      if (found.has(fact)) problems.push(`${fact} is there twice`);
      found.set(fact, bodyOf(copy));
    }
  }
  problems.push(...differences(found, wanted), ...staleRenderings(state));
  for (const object of ['BindingPolicy', 'Binding', 'ManifestWork'].flatMap((kind) => state.all(kind))) {
    const { namespace = '', name, deletionTimestamp } = object.metadata;
    if (marksOf(object)) problems.push(`${object.kind} ${namespace}/${name} still has a mark`);
    if (deletionTimestamp) problems.push(`${object.kind} ${namespace}/${name} is still being deleted`);
  }
  // The run may be given a build that labels no work at all.
  if (!state.isNoted('release-runs') && state.all('ManifestWork').some(shardLabelOf))
    problems.push(...wrongLabels(state));
  return [...problems, ...judgeMembers(state).problems, ...leftOfAddons(state)].map((text) => ({
    rule: 'end state',
    text,
  }));
}
