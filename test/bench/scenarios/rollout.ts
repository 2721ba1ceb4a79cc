import assert from 'node:assert/strict';
import { sum } from '../../../src/util/collections.js';
import type { Json } from '../../support/api.js';
import { Floor, GROUP, storeCopy } from '../floor.js';
import { Hub } from '../hub.js';
import { Observer } from '../observer.js';
import { ratioRow, type Finding } from '../report.js';
import { interleave, type Options, type Scenario } from '../scenario.js';
import { appliedStatus, newValue, OWN_KINDS, StagedPolicy } from '../staged-policy.js';
import { metered, rested, type Run } from '../usage.js';

// The policy's status follows a step of its rollout after a pause, and must not fall into the next sample.
const QUIET_MS = 600;
const bareWorksIn = (namespace: string) => `/apis/${GROUP}/v1/namespaces/${namespace}/manifestworks`;

export const rollout: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => [
    ...(await nextStage(hub, options)),
    await storage(hub),
    ...(await growth(hub, options, 'all', 'A rollout', {})),
    ...(await growth(hub, options, 'single', 'A rollout to one cluster at a time', { maxConcurrent: 1 })),
  ]);

async function nextStage(hub: Hub, options: Options): Promise<Finding[]> {
  const policy = await StagedPolicy.deliver(hub, 'gated', { clusters: 2, objects: 1 });
  const [model] = await hub.api.list(policy.worksPath);
  const copyIn = (namespace: string) => ({ ...model, metadata: { ...model.metadata, namespace } });
  const crd = 'manifestworks.work.open-cluster-management.io';
  const work = await storeCopy(hub, crd, bareWorksIn('default'), copyIn('default'));
  const reports = bareWorksIn(policy.name);
  const metadata = { name: 'canary', labels: model.metadata.labels, annotations: model.metadata.annotations };
  const canary = await hub.api.create(reports, { ...work.object, metadata });
  const ownState = await hub.api.get(`${OWN_KINDS}/policystates/${policy.name}`);
  const state = await storeCopy(hub, 'policystates.bindery.dev', `/apis/${GROUP}/v1alpha1/policystates`, ownState);
  const observer = await Observer.start(hub, `${bareWorksIn('default')}?`);

  const relay = (reason: 'Write' | 'Record') => async () => {
    const value = newValue();
    await observer.quietFor(QUIET_MS / 10);
    const written = observer.next(value);
    const startedAt = performance.now();
    const reported = hub.api.patch(`${reports}/canary/status`, appliedStatus(canary, reason, value));
    return (await Promise.all([written, reported]))[0].at - startedAt;
  };

  return new Floor(hub, 'stage-relay.js', () => Promise.resolve({ reports, work, state })).running(async () => {
    const both = async () => [await relay('Write')(), await relay('Record')()];
    const [samples, relays] = await interleave(options, async () => [await policy.openSecondStage(QUIET_MS)], both);
    await policy.verify();
    const what = "A stage's last report to the next stage's work, against";
    const ofRelay = (index: number) => relays.map((each) => each[index]!);
    return [
      ratioRow(`${what} the relay`, samples.flat(), ofRelay(0), '≤', 2),
      ratioRow(`${what} a relay that records first`, samples.flat(), ofRelay(1)),
    ];
  });
}

async function storage(hub: Hub): Promise<Finding> {
  const policy = await StagedPolicy.deliver(hub, 'large', { clusters: 1, objects: 1000 });
  const stored = async (): Promise<Json[]> => {
    const list = (kind: string) => hub.api.list(`${OWN_KINDS}/${kind}?labelSelector=bindery.dev/policy%3Dlarge`);
    return [...(await list('revisions')), ...(await list('revisionchunks'))];
  };
  const bytes = (objects: Json[]) => [sum(objects, (object) => Buffer.byteLength(JSON.stringify(object)))];
  const first = await stored();
  await policy.rollOut();
  await policy.verify();
  const versions = new Set(first.map(({ metadata }) => metadata.resourceVersion));
  const written = (await stored()).filter(({ metadata }) => !versions.has(metadata.resourceVersion));
  assert.ok(written.length > 0);
  const what = 'Stored for one edit among 1,000 objects, against the first revision';
  return ratioRow(what, bytes(written), bytes(first), '≤', 0.05, 'bytes');
}

async function growth(hub: Hub, options: Options, name: string, what: string, rest: object): Promise<Finding[]> {
  const fleet = (clusters: number) => StagedPolicy.deliver(hub, `${name}${clusters}`, { clusters, objects: 1 }, rest);
  const [large, small] = [await fleet(100), await fleet(10)];
  const { processes, quietMs } = hub.bindery;
  await rested(processes, quietMs);
  const sample = (policy: StagedPolicy) => () => metered([hub.api], hub.bindery, () => policy.rollOut());
  const runs = await interleave({ ...options, warmUp: 1, samples: options.rounds * 3 }, sample(large), sample(small));
  for (const policy of [large, small]) await policy.verify();
  const of = (field: keyof Run) => runs.map((side) => side.map((run) => run[field])) as [number[], number[]];
  return [
    ratioRow(`${what}, 100 clusters against 10`, ...of('ms'), '≤', 12),
    ratioRow('CPU for that rollout, 100 clusters against 10', ...of('cpuMs'), '≤', 12),
    ratioRow('Requests for that rollout, 100 clusters against 10', ...of('requests'), '≤', 12, 'requests'),
  ];
}
