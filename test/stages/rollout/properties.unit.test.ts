// Random histories. The checker keeps its own record of what the clusters really did, and holds each decision to that.
import { ok } from 'node:assert';
import { expect, test } from 'vitest';
import type { RolloutState } from '../../../src/api/policy-state.js';
import type { RolloutStrategySpec } from '../../../src/api/rollout.js';
import { Random } from '../../chaos/random.js';
import { Fleet, MINUTE, ring, strategyOf, V1, type Member } from './fleet.js';

const SEEDS = Number(process.env.ROLLOUT_SEEDS ?? 100);
const EVENTS = 120;
const RINGS = ['a', 'b', 'c', 'remaining'];

const contentOf = (revision = '') => revision.split('-')[2] ?? '';
const share = (written: number | string = 0, total: number) =>
  typeof written === 'number' ? written : Math.floor((parseInt(written) * total) / 100);

function randomSpec(random: Random): RolloutStrategySpec {
  return {
    stages: RINGS.slice(0, 3).map((name) => ({
      ...ring(name),
      soak: `${random.pick([0, 1, 3])}m`,
      approval: random.below(4) === 0,
      maxConcurrent: random.pick([1, 2, '50%', '100%']),
    })),
    progressDeadline: random.pick(['5m', '30m']),
    failureGrace: random.pick(['0s', '30s']),
    maxFailures: random.pick([0, 0, 1, '25%']),
    maxUnreachable: random.pick([0, 1, '50%']),
    onFailure: random.pick(['Halt', 'Rollback']),
    history: random.pick([1, 10]),
  };
}

class CheckedFleet extends Fleet {
  /** The clusters that have been healthy with their present target for a whole soak. */
  private readonly soaked = new Set<string>();
  /** The stages that the present attempt has had the right to leave. */
  private readonly cleared = new Set<string>();
  /** The clusters that were there when it began, and so have to be waited for. */
  private regular = new Set<string>();
  private readonly failedContent = new Set<string>();

  constructor(
    private readonly spec: RolloutStrategySpec,
    names: string[],
    baseline?: string,
  ) {
    super(strategyOf(spec), names, baseline);
  }

  override decide(): this {
    const before = this.stored;
    const told = this.steps.length;
    for (const [name, member] of this.members) {
      const soakMs = parseInt(this.stage(member.ring)?.soak ?? '0') * MINUTE;
      if (this.isWell(name, before) && this.now - (member.since ?? 0) >= soakMs) this.soaked.add(name);
    }
    const well = [...this.members.keys()].filter((name) => this.isWell(name, before));
    super.decide();
    if (before === undefined) return this;

    const { state } = this;
    const steps = this.steps.slice(told);
    const isNewAttempt = steps.some(({ reason }) => /^Rollout(Started|Retried|Undone)$/.test(reason));
    if (isNewAttempt) {
      this.cleared.clear();
      // One that could not be given the stable revision, since that is lost, has yet to join.
      const hasJoined = (name: string) => before.stable === undefined || name in state.clusters;
      this.regular = new Set([...this.members.keys()].filter(hasJoined));
    }
    const moved = [...this.members.keys()].filter((name) => before.clusters[name]?.revision !== this.targets[name]);
    for (const name of moved) this.soaked.delete(name);
    if (steps.some(({ reason }) => reason === 'RolloutRetried')) this.failedContent.delete(contentOf(before.revision));
    for (const name of RINGS) if (this.mayLeave(name, before)) this.cleared.add(name);

    for (const name of moved) this.checkTarget(name, before);
    if (state.stable !== before.stable)
      ok(
        RINGS.every((name) => this.cleared.has(name)),
        'gate: stable too early',
      );
    if (!isNewAttempt) for (const name of well) this.checkSoak(name, before);
    const hasEnded = steps.some(({ reason }) => reason === 'RolloutHalted' || reason === 'RollingBack');
    if (hasEnded && /^(Unhealthy|ProgressDeadlineExceeded)$/.test(state.reason)) {
      if (contentOf(state.revision) !== contentOf(state.stable)) this.failedContent.add(contentOf(state.revision));
    }
    return this;
  }

  private stage(name: string) {
    return this.spec.stages?.find((stage) => stage.name === name);
  }

  private inRing(name: string): string[] {
    return [...this.members].flatMap(([cluster, member]) => (member.ring === name ? cluster : []));
  }

  private isWell(name: string, state?: RolloutState): boolean {
    const { reachable, holds, health } = this.members.get(name)!;
    const isHeld = holds !== undefined && holds === state?.clusters[name]?.revision;
    return reachable && isHeld && health === 'Healthy';
  }

  private isApproved(stage: string): boolean {
    const given = this.approvals.some((each) => each.stage === stage && each.revision === this.state.revision);
    return given || !this.stage(stage)?.approval;
  }

  private mayLeave(stage: string, before: RolloutState): boolean {
    const names = this.inRing(stage);
    const hasPassed = (name: string) =>
      this.soaked.has(name) && before.clusters[name]?.revision === this.state.revision;
    const open = names.filter((name) => this.regular.has(name) && !hasPassed(name));
    const failed = open.filter((name) => this.state.clusters[name]?.outcome === 'Failed');
    const skipped = open.filter((name) => !failed.includes(name) && !this.members.get(name)!.reachable);
    const isWithin = (some: string[], most?: number | string) => some.length <= share(most, this.members.size);
    const isExcused =
      failed.length + skipped.length === open.length &&
      isWithin(failed, this.spec.maxFailures) &&
      isWithin(skipped, this.spec.maxUnreachable);
    return names.length === 0 || (this.isApproved(stage) && names.some(hasPassed) && isExcused);
  }

  private checkTarget(name: string, before: RolloutState): void {
    const { state } = this;
    const target = this.targets[name]!;
    ok(!this.lost.has(target), `lost: ${name} is given ${target}`);
    ok(!this.failedContent.has(contentOf(target)), `rejection: ${name} is given ${target}, which has failed`);
    if (target === before.stable) return;
    ok(target === state.revision && !state.paused, `gate: ${name} is given ${target}, which is not being rolled out`);
    const stage = this.members.get(name)!.ring;
    for (const earlier of RINGS.slice(0, RINGS.indexOf(stage))) {
      ok(this.cleared.has(earlier), `gate: ${name} is given ${target} before stage ${earlier} may be left`);
    }
    if (this.cleared.has(stage)) return;
    ok(this.isApproved(stage), `gate: ${name} is given ${target} with no approval`);
    const busy = this.inRing(stage).filter((each) => {
      const isOver = this.soaked.has(each) || state.clusters[each]?.outcome === 'Failed';
      return this.targets[each] === target && this.members.get(each)!.reachable && !isOver;
    });
    const most = Math.max(1, share(this.stage(stage)?.maxConcurrent ?? '100%', this.inRing(stage).length));
    ok(busy.length <= most, `concurrency: ${busy.join()} are in progress, and ${most} may be`);
  }

  private checkSoak(name: string, before: RolloutState): void {
    const began = before.clusters[name]?.healthySince;
    const { healthySince, outcome } = this.state.clusters[name]!;
    const hasCause = began === undefined || (this.members.get(name)!.since ?? 0) > Date.parse(began);
    if (hasCause || !['Progressing', 'Paused'].includes(this.state.phase)) return;
    ok(healthySince === began || outcome === 'Passed', `soak: that of ${name} restarted with no cause`);
  }
}

function play(seed: number): CheckedFleet {
  const random = new Random(seed, 'rollout');
  let [joined, edits] = [0, 1];
  const newName = () => `${random.pick(RINGS)}${joined++}`;
  const names = Array.from({ length: 1 + random.below(9) }, newName);
  const fleet = new CheckedFleet(randomSpec(random), names, random.below(4) === 0 ? undefined : V1).decide();
  const change = (fields: (name: string) => Partial<Member>) => {
    const name = random.pick([...fleet.members.keys()]);
    Object.assign(fleet.members.get(name)!, fields(name), { since: fleet.now });
  };
  const mend = (isChosen: () => boolean) => {
    for (const [name, member] of fleet.members) {
      const isWell = member.reachable && member.health === 'Healthy' && member.holds === fleet.targets[name];
      if (isWell || !isChosen()) continue;
      Object.assign(member, { reachable: true, health: 'Healthy', holds: fleet.targets[name], since: fleet.now });
    }
  };
  const patch = (fields: Partial<RolloutState>) => (fleet.stored = { ...fleet.state, ...fields });
  const edit = () => (fleet.latest = `web-${++edits}-${random.pick(['aa', 'bb', 'cc', 'dd', 'ee'])}`);
  const someRevision = () => random.pick([undefined, ...fleet.state.history.map(({ revision }) => revision)]);
  const restart = () => {
    fleet.watchingSince = fleet.now += random.pick([0, MINUTE, 60 * MINUTE]);
    fleet.loading(true).loading(false);
  };
  const events = [
    { weight: 30, run: () => mend(() => random.below(3) > 0) },
    { weight: 20, run: () => (fleet.now += random.pick([1, 20_000, MINUTE, MINUTE, 6 * MINUTE])) },
    { weight: 8, run: () => (fleet.now = Math.max(fleet.now, fleet.wakeAt ?? 0)) },
    {
      weight: 9,
      run: () =>
        change((name) => ({ holds: fleet.targets[name], health: random.pick(['Failed', 'Progressing', 'Unknown']) })),
    },
    { weight: 5, run: () => change(() => ({ reachable: false })) },
    { weight: 5, run: edit },
    { weight: 6, run: () => fleet.approvals.push({ revision: fleet.latest ?? '', stage: random.pick(RINGS) }) },
    { weight: 3, run: () => fleet.add(newName()) },
    { weight: 2, run: () => fleet.members.size > 1 && fleet.members.delete(random.pick([...fleet.members.keys()])) },
    { weight: 3, run: () => patch({ paused: random.below(4) === 0 }) },
    { weight: 3, run: () => patch({ request: { action: 'retry' } }) },
    { weight: 2, run: () => patch({ request: { action: 'undo', revision: someRevision() } }) },
    { weight: 2, run: () => (fleet.lost.size > 0 ? fleet.lost.clear() : fleet.lost.add(someRevision() ?? '')) },
    { weight: 3, run: restart },
  ].flatMap(({ weight, run }) => Array<() => unknown>(weight).fill(run));

  edit();
  for (let turn = 0; turn < EVENTS; turn++) {
    random.pick(events)();
    // Several things can happen between two decisions.
    if (random.below(4) > 0) fleet.decide();
  }

  fleet.lost.clear();
  patch({ paused: false });
  mend(() => true);
  fleet.decide();
  if (fleet.state.phase !== 'Progressing' && fleet.state.phase !== 'Complete') fleet.request('retry');
  const { phase, revision, message } = fleet.finish().state;
  const isEverywhere = fleet.on(revision!).length === fleet.members.size;
  ok(phase === 'Complete' && isEverywhere, `finish: a healthy fleet is ${phase}. ${message}`);
  return fleet;
}

test(
  `in ${SEEDS} random histories no gate, limit, soak or rejection is broken, and a healthy fleet finishes`,
  { timeout: 600_000 },
  () => {
    const seen = new Set<string>();
    for (let seed = 1; seed <= SEEDS; seed++) {
      try {
        for (const { reason } of play(seed).steps) seen.add(reason);
      } catch (error) {
        throw new Error(`Seed ${seed}: ${(error as Error).message}`, { cause: error });
      }
    }
    // Otherwise the histories would be too tame to show anything.
    const rare = [
      'RolledBack',
      'RolloutHalted',
      'RolloutUndone',
      'RolloutRetried',
      'ClustersSkipped',
      'AwaitingApproval',
    ];
    expect([...seen]).toEqual(expect.arrayContaining(rare));
  },
);
