import { afterEach, expect } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { WEB } from '../../../support/mailbox-history.js';
import { POLICIES, useScene } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';
import { copiesOf, expectValue, reportApplied } from '../../../support/works.js';

export const { hub, member } = useClusters({ hub: {}, member: {} });
export const scene = useScene(hub);

const apiVersion = 'bindery.dev/v1alpha1';
export const GROUP = `/apis/${apiVersion}`;
export const STRATEGIES = `${GROUP}/rolloutstrategies`;
export const STATE = `${GROUP}/policystates/web`;
export const ROLLOUT = 'bindery.dev/rollout';
export const CANARY = { ring: 'canary' };

afterEach(async () => {
  for (const resource of ['rolloutstrategies', 'approvals', 'policystates', 'revisions', 'revisionchunks'])
    await hub.api.raw('DELETE', `${GROUP}/${resource}`);
});

export const stages = (canary: Json = {}, production: Json = {}) => [
  { name: 'canary', clusterSelectors: [{ matchLabels: CANARY }], ...canary },
  { name: 'production', clusterSelectors: [{}], ...production },
];

export function strategy(spec: Json = {}) {
  const object = { apiVersion, kind: 'RolloutStrategy', metadata: { name: 'careful' } };
  return hub.api.create(STRATEGIES, { ...object, spec: { settle: '50ms', stages: stages(), ...spec } });
}

export const stagedPolicy = (clauses = [scene.clause(WEB)], annotations: Json = {}) =>
  scene.policy('web', clauses, {}, { annotations: { [ROLLOUT]: 'careful', ...annotations } });
export const annotate = (annotations: Json) => hub.api.patch(`${POLICIES}/web`, { metadata: { annotations } });
export const edit = (name: string, value: string) => hub.api.patch(scene.path('configmaps', name), { data: { value } });
export const rollout = async (): Promise<Json> => (await hub.api.get(STATE)).spec.rollout;
export const valuesOn = async (cluster: string, name = 'a') =>
  copiesOf(await scene.works(), cluster, name).map(({ data }) => data.value);

export function expectRolledOut(reason: string, text = '') {
  const status = ['Complete', 'Pinned'].includes(reason) ? 'True' : 'False';
  return scene.expectCondition('web', { type: 'RolledOut', status, reason, message: expect.stringContaining(text) });
}

export const expectReady = (status: string) => scene.expectCondition('web', { type: 'Ready', status });

export async function applyAll(cluster: string) {
  for (const work of await scene.works(cluster)) await reportApplied(scene, work);
}

/** Waits until a pull member's works have this value of `a`, and then acts as its agent. */
export async function pass(cluster: string, value: string) {
  await expectValue(scene, cluster, 'a', value);
  await applyAll(cluster);
}

/** Acts as the clusters' agent until `check` holds. */
export function whileApplying<T>(clusters: string[], check: () => Promise<T>) {
  return eventually(async () => {
    for (const cluster of clusters) await applyAll(cluster);
    return check();
  });
}

export function complete(...clusters: string[]) {
  return whileApplying(clusters, async () => {
    // The conditions may still speak of the revision before.
    expect((await rollout()).phase).toBe('Complete');
    const { conditions } = (await hub.api.get(`${POLICIES}/web`)).status;
    for (const type of ['Ready', 'RolledOut'])
      expect(conditions).toContainEqual(expect.objectContaining({ type, status: 'True' }));
  });
}

/** The pull members `canary` and `east`, which hold the value 1 of the ConfigMap `a` as their stable revision. */
export async function startStable(spec: Json = {}, options: Json = {}) {
  await Promise.all([
    scene.cluster('canary', CANARY),
    scene.cluster('east'),
    scene.configMap('a', WEB),
    strategy(spec),
  ]);
  await stagedPolicy();
  const proxy = await scene.proxy();
  const controller = await scene.start({ wds: proxy.kubeconfig, ...options });
  await complete('canary', 'east');
  return { proxy, controller };
}

export async function approve() {
  const { revision, stage } = await until(async () => {
    const state = await rollout();
    return state.reason === 'AwaitingApproval' && state;
  });
  const spec = { policy: 'web', revision, stage };
  await hub.api.create(`${GROUP}/approvals`, { apiVersion, kind: 'Approval', metadata: { name: revision }, spec });
}

export function expectEvents(...reasons: string[]) {
  return eventually(async () => {
    const { uid } = (await hub.api.get(`${POLICIES}/web`)).metadata;
    const events = (await hub.api.list('/api/v1/events')).filter(({ involvedObject }) => involvedObject.uid === uid);
    expect(events.map(({ reason }) => reason)).toEqual(expect.arrayContaining(reasons));
  });
}
