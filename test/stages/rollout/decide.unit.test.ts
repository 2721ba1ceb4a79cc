import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import type { RolloutStrategySpec, StageSpec } from '../../../src/api/rollout.js';
import { decideRollout } from '../../../src/stages/rollout/decide.js';
import { packagePath } from '../../../src/util/package-root.js';
import type { Json } from '../../support/api.js';
import { Fleet, MINUTE, ring, strategyOf, V1, V2, V3 } from './fleet.js';

const PROD = ['prod1', 'prod2', 'prod3', 'prod4'];
const ALL = ['canary1', ...PROD];
/** The content of V1 and of V2, each as a later edit. */
const [V1_AGAIN, V2_AGAIN] = ['web-8-aa', 'web-9-bb'];

interface Options extends RolloutStrategySpec {
  canary?: StageSpec;
  prod?: StageSpec;
  names?: string[];
  isFirst?: boolean;
}

const specOf = ({ canary, prod, names, isFirst, ...spec }: Options = {}) => ({
  stages: [
    { ...ring('canary'), soak: '5m', ...canary },
    { ...ring('prod'), ...prod },
  ],
  ...spec,
});
/** V1 is everywhere, unless this is a first delivery. */
const atRest = (options: Options = {}) =>
  new Fleet(strategyOf(specOf(options)), options.names ?? ALL, options.isFirst ? undefined : V1).decide();
const edited = (options?: Options) => atRest(options).edit(V2);
const soaking = (options?: Options) => edited(options).report('Healthy', 'canary1');
const pastCanary = (options?: Options) => soaking(options).wait(5 * MINUTE);
const failed = (options?: Options) => edited(options).report('Failed', 'canary1').wait(30_000);
const rolledBack = (options?: Options) => failed({ onFailure: 'Rollback', ...options }).report('Healthy', 'canary1');
const down = { reachable: false };
const up = { reachable: true };
const direct = { isDirect: true };
const gated = { prod: { approval: true } };
const oneByOne = { prod: { maxConcurrent: 1 } };
const rollback = { onFailure: 'Rollback' };
const saying = (text: string) => expect.stringContaining(text);

/** What is promised, how it comes about, the clusters that are then to hold V2, and the state. */
type Row = [string, () => Fleet, string[], object];

const schema = parse(readFileSync(packagePath('k8s', 'crds', 'policystates.bindery.dev.yaml'), 'utf8')).spec.versions[0]
  .schema.openAPIV3Schema.properties.spec.properties.rollout;

/** What the API server would drop or refuse. A dropped field would be written again for ever. */
function outsideSchema(
  value: Json,
  { properties, additionalProperties, items, required = [], ...rest }: Json,
): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => outsideSchema(item, items));
  if (typeof value !== 'object') return rest.enum?.includes(value) === false ? [value] : [];
  return [...new Set([...Object.keys(value), ...required])].flatMap((key) => {
    const inner = properties?.[key] ?? additionalProperties;
    return inner && key in value ? outsideSchema(value[key], inner) : [key];
  });
}

function table(rows: Row[]) {
  test.each(rows)('%s', (_promise, play, onV2, state) => {
    const fleet = play();
    expect({ onV2: fleet.on(V2), ...fleet.state }).toMatchObject({ onV2, ...state });
    expect(outsideSchema(fleet.state, schema)).toEqual([]);
  });
}

const allOn = (revision: string, names = ALL) => ({
  clusters: Object.fromEntries(names.map((name) => [name, { revision }])),
});

// prettier-ignore
describe('stages', () => table([
  ['what is delivered already is the first stable revision', atRest, [], { phase: 'Complete', stable: V1, ...allOn(V1) }],
  ['nothing goes anywhere before there is a revision', () => atRest({ isFirst: true }), [], { reason: 'AwaitingRevision' }],
  ['an edit goes to the first stage alone', edited, ['canary1'], { phase: 'Progressing', stage: 'canary', ...allOn(V1, PROD) }],
  ['a first delivery is staged too', () => edited({ isFirst: true }), ['canary1'], { stage: 'canary' }],
  ['the next stage starts in the decision that passes the last', pastCanary, ALL, { stage: 'prod', passedStages: ['canary'], stable: V1 }],
  ['a revision that passes them all is stable', () => pastCanary().report('Healthy', ...PROD), ALL, { phase: 'Complete', stable: V2 }],
  ['a stage that matches no cluster passes, with no approval', () => edited({ names: PROD, canary: { approval: true } }), PROD, { stage: 'prod' }],
  ['a cluster is in the first stage that matches', () => pastCanary({ prod: { clusterSelectors: [{}], approval: true } }), ['canary1'], { stage: 'prod' }],
  ['a cluster in no stage waits for the others', () => pastCanary({ names: [...ALL, 'edge1'] }), ALL, { stage: 'prod' }],
  ['and then forms a last stage', () => pastCanary({ names: ['canary1', 'edge1'] }), ['canary1', 'edge1'], { stage: 'remaining' }],
  ['a cluster may be called constructor', () => edited({ names: ['constructor'] }), ['constructor'], { stage: 'remaining' }],
  ['a new edit starts again at the first stage', () => pastCanary(oneByOne).edit(V3), ['prod1'], { stage: 'canary', passedStages: [], ...allOn(V3, ['canary1']) }],
  ['an older revision is no edit', () => edited().edit(V1), ['canary1'], { latest: V2 }],
  ['a stage that is put first must pass before the others go on', () => pastCanary({ ...oneByOne, names: [...ALL, 'edge1'] }).use({ stages: [ring('edge'), ...specOf(oneByOne).stages] }).report('Healthy', 'prod1'), ['canary1', 'edge1', 'prod1'], { stage: 'edge' }],
]));

// prettier-ignore
describe('health and soak', () => table([
  ["the last version's health opens no stage", () => edited({ canary: { soak: '0' } }).set('canary1', { holds: V1 }), ['canary1'], { reason: 'Progressing' }],
  ["nor does the last version's failure count", () => edited().set('canary1', { holds: V1, health: 'Failed' }).wait(MINUTE), ['canary1'], { reason: 'Progressing' }],
  ['with no soak a healthy cluster passes at once', () => soaking({ canary: { soak: '0s' } }), ALL, { stage: 'prod' }],
  ['a soak lasts to its last millisecond', () => soaking().wait(5 * MINUTE - 1), ['canary1'], { reason: 'Soaking' }],
  ["an old condition's time does not shorten it", () => edited().set('canary1', { holds: V2, since: 0 }).wait(MINUTE), ['canary1'], { reason: 'Soaking' }],
  ['a lapse restarts it', () => soaking().wait(MINUTE).report('Progressing', 'canary1').report('Healthy', 'canary1').wait(4 * MINUTE), ['canary1'], { reason: 'Soaking' }],
  ['so does one that only its time tells of', () => soaking().wait(MINUTE).report('Healthy', 'canary1').wait(4 * MINUTE), ['canary1'], { reason: 'Soaking' }],
  ['and so does an outage of the cluster', () => soaking().wait(MINUTE).set('canary1', down).set('canary1', up).wait(4 * MINUTE), ['canary1'], { reason: 'Soaking' }],
  ['caches that are loading pass nothing', () => soaking().loading(true).wait(60 * MINUTE), ['canary1'], { reason: 'Soaking' }],
  ['and restart no soak', () => soaking().loading(true).wait(5 * MINUTE).loading(false), ALL, { stage: 'prod' }],
  ["after an outage of Bindery's own, a direct member's old report passes nothing", () => soaking().set('canary1', direct).outage(60 * MINUTE).wait(14_999), ['canary1'], { reason: 'Soaking' }],
  ['until there was time to renew it', () => soaking().set('canary1', direct).outage(60 * MINUTE).wait(15_000), ALL, { stage: 'prod' }],
  ['which is never a whole soak', () => soaking({ canary: { soak: '4s' } }).set('canary1', direct).outage(MINUTE).wait(2_000), ALL, { stage: 'prod' }],
  ['and makes none longer that has a way to go', () => soaking().set('canary1', direct).outage(MINUTE).wait(4 * MINUTE), ALL, { stage: 'prod' }],
  ['a pull member has reported meanwhile', () => soaking().outage(60 * MINUTE), ALL, { stage: 'prod' }],
  ['a soak may be longer than the deadline', () => soaking({ canary: { soak: '1h' } }).wait(60 * MINUTE), ALL, { stage: 'prod' }],
]));

// prettier-ignore
describe('approval and concurrency', () => table([
  ['approval comes before its stage', () => pastCanary(gated).wait(600 * MINUTE), ['canary1'], { reason: 'AwaitingApproval', message: saying('rollout approve web') }],
  ['it opens that stage', () => pastCanary(gated).approve('prod'), ALL, { reason: 'Progressing' }],
  ['an early one skips no stage', () => soaking(gated).approve('prod'), ['canary1'], { reason: 'Soaking' }],
  ["another stage's does not count", () => pastCanary(gated).approve('canary'), ['canary1'], { reason: 'AwaitingApproval' }],
  ['none carries over, even to equal content', () => soaking(gated).approve('prod').edit(V2_AGAIN).report('Healthy', 'canary1').wait(5 * MINUTE), [], { reason: 'AwaitingApproval' }],
  ['deleting it stops the clusters that are still to come', () => Object.assign(pastCanary({ prod: { approval: true, maxConcurrent: 1 } }).approve('prod'), { approvals: [] }).report('Healthy', 'prod1'), ['canary1', 'prod1'], { reason: 'AwaitingApproval' }],
  ['a percentage rounds down', () => pastCanary({ prod: { maxConcurrent: '74%' } }), ['canary1', 'prod1', 'prod2'], {}],
  ['but never to none', () => pastCanary({ prod: { maxConcurrent: '1%' } }), ['canary1', 'prod1'], {}],
  ['a cluster that passes makes room for one more', () => pastCanary({ prod: { maxConcurrent: 2 } }).report('Healthy', 'prod2'), ['canary1', 'prod1', 'prod2', 'prod3'], {}],
  ['one that soaks does not', () => pastCanary({ prod: { maxConcurrent: 1, soak: '1m' } }).report('Healthy', 'prod1'), ['canary1', 'prod1'], { reason: 'Soaking' }],
]));

// prettier-ignore
describe('clusters that come and go', () => table([
  ['a leaver is not waited for', () => pastCanary(oneByOne).leave('prod1'), ['canary1', 'prod2'], { stage: 'prod' }],
  ['a joiner gets the stable revision', () => soaking().join('prod5'), ['canary1'], allOn(V1, ['prod5'])],
  ['also in the stage that is running', () => soaking().join('canary2'), ['canary1'], allOn(V1, ['canary2'])],
  ['which it does not hold up', () => soaking(gated).join('canary2').wait(5 * MINUTE), ['canary1', 'canary2'], { stage: 'prod' }],
  ['unless it is all that is left', () => soaking().join('canary2').leave('canary1'), ['canary2'], { stage: 'canary' }],
  ['it gets the new one once its stage has passed', () => pastCanary(gated).join('canary2'), ['canary1', 'canary2'], { stage: 'prod' }],
  ['but not one that has failed', () => pastCanary(gated).report('Failed', 'canary1').wait(MINUTE).join('canary2'), ['canary1'], { phase: 'Halted', ...allOn(V1, ['canary2']) }],
  ['an unreachable cluster takes up no concurrency', () => soaking(oneByOne).set('prod1', down).wait(5 * MINUTE), ['canary1', 'prod2'], {}],
  ['within the allowance it is skipped', () => edited({ maxUnreachable: '20%' }).set('prod1', down).finish(), ALL, { phase: 'Complete', clusters: { prod1: { outcome: 'Skipped' } } }],
  ['it is sent nothing while it is away', () => atRest({ ...gated, maxUnreachable: 1, names: [...ALL, 'canary2'] }).set('canary2', down).edit(V2).report('Healthy', 'canary1').wait(5 * MINUTE), ['canary1'], { stage: 'prod' }],
  ['and catches up when it is back', () => atRest({ ...gated, maxUnreachable: 1, names: [...ALL, 'canary2'] }).set('canary2', down).edit(V2).report('Healthy', 'canary1').wait(5 * MINUTE).set('canary2', up), ['canary1', 'canary2'], { stage: 'prod' }],
  ['beyond the allowance its stage waits', () => pastCanary().set('prod1', down).report('Healthy', ...PROD), ALL, { phase: 'Progressing', reason: 'ClustersUnreachable' }],
  ['the allowance is for all stages together', () => edited({ maxUnreachable: 1, names: [...ALL, 'canary2'], isFirst: true }).set('canary2', down).set('prod1', down).finish(), ['canary1', 'canary2', 'prod2', 'prod3', 'prod4'], { reason: 'ClustersUnreachable' }],
  ['a cluster that falls silent after the update stops the others', () => pastCanary(oneByOne).set('prod1', down), ['canary1', 'prod1'], { reason: 'ClustersUnreachable' }],
  ['a stage whose clusters were all skipped does not pass', () => atRest({ maxUnreachable: '100%' }).set('canary1', down).edit(V2), [], { stage: 'canary', reason: 'ClustersUnreachable' }],
  ['at the deadline that halts, and rolls nothing back', () => edited(rollback).set('canary1', down).wait(10 * MINUTE), ['canary1'], { phase: 'Halted', reason: 'ClustersUnreachable' }],
]));

// prettier-ignore
describe('failures', () => table([
  ['Failed must last', () => edited().report('Failed', 'canary1').wait(29_999), ['canary1'], { phase: 'Progressing', reason: 'ClustersFailing' }],
  ['without a break', () => edited().report('Failed', 'canary1').wait(20_000).report('Healthy', 'canary1').report('Failed', 'canary1').wait(20_000), ['canary1'], { phase: 'Progressing' }],
  ['by default it halts, and names the object', failed, ['canary1'], { phase: 'Halted', reason: 'Unhealthy', message: saying('cluster canary1 failed: deployments.apps shop/web') }],
  ['a halt does not end by itself', () => failed().report('Healthy', 'canary1').wait(60 * MINUTE), ['canary1'], { phase: 'Halted' }],
  ['a cluster that is not healthy by the deadline fails', () => edited(rollback).report('Progressing', 'canary1').wait(10 * MINUTE), [], { phase: 'RollingBack', reason: 'ProgressDeadlineExceeded' }],
  ['a short lapse late in a long soak does not', () => soaking({ canary: { soak: '1h' } }).wait(50 * MINUTE).report('Progressing', 'canary1').wait(MINUTE), ['canary1'], { phase: 'Progressing' }],
  ['lapses add up', () => edited().wait(6 * MINUTE).report('Healthy', 'canary1').report('Progressing', 'canary1').wait(4 * MINUTE), ['canary1'], { phase: 'Halted' }],
  ["an outage of Bindery's own does not count", () => { const fleet = edited(); fleet.watchingSince = fleet.now + 60 * MINUTE; return fleet.wait(69 * MINUTE); }, ['canary1'], { phase: 'Progressing' }],
  ["nor does a direct member's report from before it", () => edited(rollback).set('canary1', direct).report('Failed', 'canary1').outage(MINUTE).wait(5_000).report('Healthy', 'canary1'), ['canary1'], { reason: 'Soaking' }],
  ['a canary that fails after it has passed holds the next clusters back', () => pastCanary(oneByOne).report('Failed', 'canary1').report('Healthy', 'prod1'), ['canary1', 'prod1'], { reason: 'ClustersFailing' }],
  ['and then fails the rollout', () => pastCanary({ ...gated, ...rollback }).report('Failed', 'canary1').wait(30_000), [], { phase: 'RollingBack' }],
  ['a failure within the allowance makes room', () => pastCanary({ ...oneByOne, maxFailures: 1 }).report('Failed', 'prod1').wait(30_000), ['canary1', 'prod1', 'prod2'], { phase: 'Progressing' }],
  ['and the rollout completes', () => pastCanary({ maxFailures: '20%' }).report('Failed', 'prod1').wait(30_000).report('Healthy', ...PROD.slice(1)), ALL, { phase: 'Complete' }],
  ['one more does not', () => pastCanary({ maxFailures: 1 }).report('Failed', 'prod1', 'prod2').wait(30_000), ALL, { phase: 'Halted', message: saying('Also failed: prod2') }],
  ['no allowance passes a stage in which all failed', () => failed({ maxFailures: '100%' }), ['canary1'], { phase: 'Halted' }],
  ['a rollback returns every cluster that was touched', () => pastCanary(rollback).report('Failed', 'prod3').wait(30_000), [], { phase: 'RollingBack', latest: V2, ...allOn(V1) }],
  ['also those of a superseded edit', () => pastCanary(rollback).edit(V3).report('Failed', 'canary1').wait(30_000), [], allOn(V1)],
  ['it ends when they are back', rolledBack, [], { phase: 'RolledBack', reason: 'Unhealthy', message: saying(`rolled back to ${V1}`), history: [{ outcome: 'Complete' }, { revision: V2, outcome: 'RolledBack' }] }],
  ['it goes to the last revision that completed', () => edited(rollback).finish().edit(V3).report('Failed', 'canary1').wait(30_000), ALL, { stable: V2 }],
  ['with no stable revision it halts', () => failed({ ...rollback, isFirst: true }), ['canary1'], { phase: 'Halted', message: saying('no stable revision') }],
  ['with only Unknown health it halts', () => edited(rollback).report('Unknown', 'canary1').wait(10 * MINUTE), ['canary1'], { phase: 'Halted', reason: 'HealthUnknown' }],
  ['and so it does if the revision never arrived', () => edited(rollback).wait(10 * MINUTE), ['canary1'], { phase: 'Halted', reason: 'NotDelivered' }],
  ['failed content is not sent again', () => rolledBack().wait(600 * MINUTE), [], { phase: 'RolledBack' }],
  ['even after other releases, good or bad', () => rolledBack().edit(V3).report('Failed', 'canary1').wait(30_000).edit(V1_AGAIN).finish().edit(V2_AGAIN), [], { reason: 'Rejected', ...allOn(V1_AGAIN) }],
  ['other content is', () => rolledBack().edit(V3), [], { phase: 'Progressing', ...allOn(V3, ['canary1']) }],
  ['the stable content is never refused', () => atRest().edit(V1_AGAIN).report('Failed', 'canary1').wait(30_000).edit('web-9-aa'), [], { phase: 'Progressing' }],
]));

const lose = (fleet: Fleet, revision: string) => (fleet.lost.add(revision), fleet.decide());
const find = (fleet: Fleet) => (fleet.lost.clear(), fleet.decide());

// prettier-ignore
describe('what is lost', () => table([
  ['a lost revision leaves every cluster as it is', () => lose(soaking(), V2).wait(60 * MINUTE), ['canary1'], { phase: 'Halted', reason: 'RevisionLost' }],
  ['the rollout goes on when it is back', () => find(lose(soaking(), V2).wait(5 * MINUTE)), ALL, { phase: 'Progressing' }],
  ['the loss of a complete one is told too', () => lose(atRest(), V1), [], { reason: 'RevisionLost', ...allOn(V1) }],
  ['and ends without a rollout', () => find(lose(atRest(gated), V1)), [], { phase: 'Complete', history: [{ revision: V1 }] }],
  ['nothing is rolled back to a lost revision', () => lose(edited(rollback), V1).report('Failed', 'canary1').wait(30_000), ['canary1'], { phase: 'Halted', message: saying('is lost') }],
  ['a rebuilt state is paused, with what each cluster has', () => soaking().rebuild(V1).wait(60 * MINUTE), ['canary1'], { phase: 'Paused', reason: 'StateRebuilt', stable: V1, ...allOn(V1, PROD) }],
  ['once resumed it skips no gate', () => pastCanary(gated).rebuild(V1).pause(false).wait(5 * MINUTE), ['canary1'], { reason: 'AwaitingApproval' }],
  ['it sends a rolled-back revision nowhere by itself', () => rolledBack().rebuild(V1), [], { phase: 'Paused', revision: V2 }],
  ['it never goes back to what no cluster has', () => edited(rollback).finish().rebuild(V1).pause(false).report('Failed', 'canary1').wait(30_000), ALL, { phase: 'Halted' }],
  ['nor to what is left on a cluster that is no longer selected', () => edited(rollback).finish().rebuild(V1, { cluster: 'old', revision: V1, decision: 1 }).pause(false).report('Failed', 'canary1').wait(30_000), ALL, { phase: 'Halted' }],
]));

// prettier-ignore
describe('requests', () => table([
  ['a pause stops the next stage', () => soaking().pause().wait(60 * MINUTE), ['canary1'], { phase: 'Paused' }],
  ['and keeps its place', () => pastCanary(oneByOne).pause().report('Healthy', 'prod1').pause(false), ['canary1', 'prod1', 'prod2'], { passedStages: ['canary'] }],
  ['a soak runs on through it', () => soaking().pause().wait(5 * MINUTE).pause(false), ALL, { stage: 'prod' }],
  ['a deadline does not', () => edited().pause().wait(60 * MINUTE).pause(false).wait(9 * MINUTE), ['canary1'], { phase: 'Progressing' }],
  ['nothing is rolled back during it', () => edited(rollback).pause().report('Failed', 'canary1').wait(MINUTE), ['canary1'], { phase: 'Paused' }],
  ['but as soon as it ends', () => edited(rollback).pause().report('Failed', 'canary1').wait(MINUTE).pause(false), [], { phase: 'RollingBack' }],
  ['it stops the next edit too', () => atRest().pause().edit(V2), [], { phase: 'Paused', revision: V2 }],
  ['undo pins the previous revision that completed, and goes through the stages', () => edited().finish().request('undo'), PROD, { pinned: true, revision: V1, latest: V2, stage: 'canary' }],
  ['the pin stays when it is complete', () => edited().finish().request('undo').finish().wait(60 * MINUTE), [], { phase: 'Complete', pinned: true, stable: V1 }],
  ['the next edit ends it', () => edited().finish().request('undo').finish().edit(V3), [], { revision: V3, ...allOn(V3, ['canary1']) }],
  ['it passes over revisions that did not complete', () => rolledBack().edit(V3).finish().request('undo'), [], { revision: V1 }],
  ['a second undo goes further back', () => edited().finish().edit(V3).finish().request('undo').finish().request('undo'), PROD, { revision: V1 }],
  ['and passes over what was undone before', () => edited().finish().request('undo').finish().edit(V3).finish().request('undo'), [], { revision: V1 }],
  ['undo takes any revision of the history', () => edited().finish().edit(V3).finish().request('undo', V1), [], { revision: V1 }],
  ['during a rollout it goes to the stable one, and asks no approval for clusters that have it', () => failed(gated).request('undo').report('Healthy', 'canary1').wait(5 * MINUTE), [], { phase: 'Complete', ...allOn(V1) }],
  ['but does for those that it changes', () => pastCanary({ prod: { approval: true, maxConcurrent: 1 } }).approve('prod').request('undo').report('Healthy', 'canary1').wait(5 * MINUTE), ['prod1'], { reason: 'AwaitingApproval' }],
  ['retry sends rolled-back content again, from the first stage', () => rolledBack().request('retry'), ['canary1'], { phase: 'Progressing', stage: 'canary' }],
  ['after a halt, what has passed need not soak again', () => pastCanary(oneByOne).report('Failed', 'prod1').wait(30_000).request('retry').report('Healthy', 'prod1'), ['canary1', 'prod1', 'prod2'], { stage: 'prod' }],
  ['a retry of what still fails goes no further', () => pastCanary({ prod: { maxConcurrent: 2 } }).report('Healthy', 'prod2').report('Failed', 'prod1').wait(30_000).report('Healthy', 'prod3').request('retry'), ALL.slice(0, 4), { reason: 'ClustersFailing' }],
]));

test.each<[string, () => Fleet, 'undo' | 'retry', string | undefined, string]>([
  ['nothing to go back to', atRest, 'undo', undefined, 'No earlier revision has completed'],
  ['a revision of another policy', () => edited().finish(), 'undo', 'db-1-aa', 'is not in the history'],
  ['a lost revision', () => lose(edited().finish(), V1), 'undo', undefined, 'no longer exists'],
  ['failed content', () => rolledBack().edit(V3), 'undo', V2, 'has failed'],
  ['a rollout that has not failed', soaking, 'retry', undefined, 'nothing to retry'],
  ['another failure than the user saw', failed, 'retry', V1, 'no longer the one'],
])('a request for %s is refused, and changes nothing', (_what, play, action, revision, why) => {
  const fleet = play();
  const before = fleet.state;
  expect(fleet.request(action, revision).state).toEqual(before);
  expect(fleet.steps.at(-1)).toMatchObject({ reason: 'RequestRefused', type: 'Warning', message: saying(why) });
});

test('an undo that is asked for while an edit settles waits, and is refused once that edit is a revision', () => {
  const fleet = Object.assign(edited().finish(), { isSettling: true }).request('undo', V1);
  expect(fleet.state).toMatchObject({ request: { action: 'undo' }, ...allOn(V2) });
  Object.assign(fleet, { isSettling: false }).edit(V3);
  expect(fleet.steps).toContainEqual(expect.objectContaining({ reason: 'RequestRefused', message: saying(V3) }));
  expect(fleet.state.history.map(({ outcome }) => outcome)).toEqual(['Complete', 'Complete', 'Progressing']);
  expect(fleet.request('undo').state).toMatchObject({ revision: V2, pinned: true });
});

test('a failure is put down to the stage of the cluster that failed', () => {
  const { state } = pastCanary(gated).report('Failed', 'canary1').wait(30_000);
  expect(state).toMatchObject({ stage: 'canary', passedStages: [], message: saying('at stage canary') });
});

test('each step is told once', () => {
  const told = (fleet: Fleet) => fleet.steps.map(({ reason, stage }) => `${reason} ${stage ?? ''}`.trim());
  const canary = ['RolloutStarted', 'StageStarted canary', 'ClustersUpdated canary'];
  expect(told(pastCanary(gated).wait(MINUTE).finish())).toEqual([
    ...[...canary, 'StagePassed canary', 'AwaitingApproval prod'],
    ...['StageStarted prod', 'ClustersUpdated prod', 'StagePassed prod', 'RolloutComplete'],
  ]);
  expect(told(rolledBack())).toEqual([...canary, 'ClusterFailed canary', 'RollingBack canary', 'RolledBack canary']);
});

test('a first delivery gives the later stages, and a joiner of theirs, no target', () => {
  expect(edited({ isFirst: true }).join('prod5').targets).toEqual({ canary1: V2 });
});

test('a rebuilt state outranks every work, and gives a joiner nothing', () => {
  const fleet = soaking();
  const { decision, targets } = fleet;
  expect(fleet.rebuild(V1).join('prod5').targets).toEqual(targets);
  expect(fleet.decision).toBeGreaterThan(decision);
});

test('the history is bounded, and failures never push out what an undo needs', () => {
  const fleet = edited({ history: 2, ...rollback }).finish();
  for (let number = 3; number < 9; number++)
    fleet.edit(`web-${number}-f${number}`).report('Failed', 'canary1').wait(30_000);
  expect(fleet.state.history.map(({ revision }) => revision)).toEqual([V1, V2, 'web-7-f7', 'web-8-f8']);
});

test("a decision's reads and its state grow as the clusters do", () => {
  const measure = (size: number) => {
    const names = ['canary1', ...Array.from({ length: size }, (_, index) => `prod${index}`)];
    const fleet = new Fleet(strategyOf(specOf({ prod: { maxConcurrent: '50%' } })), names, V1);
    fleet.latest = V2;
    Object.assign(fleet, { stored: decideRollout(fleet.input).state, decision: 1 });
    fleet.members.get('canary1')!.holds = V2;
    fleet.strategy = strategyOf(specOf({ canary: { soak: '0' }, prod: { maxConcurrent: '50%' } }));
    let reads = 0;
    const counted = { get: (target: Json, key: string) => (reads++, target[key]) };
    const { input } = fleet;
    const { state } = decideRollout({ ...input, clusters: input.clusters.map((each) => new Proxy(each, counted)) });
    expect(state.stage).toBe('prod');
    return { reads: reads / size, bytes: JSON.stringify(state).length / size };
  };
  const [small, large] = [measure(200), measure(2_000)];
  expect(large.reads).toBeLessThan(small.reads * 1.2);
  expect(large.bytes).toBeLessThan(Math.min(small.bytes * 1.1, 150));
});
