import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { eventually, until } from '../../support/api.js';
import { createDeployment, DEPLOYMENT, deploymentsIn, SELECTS_DEPLOYMENTS } from '../deployment.js';
import { Hub, POLICIES, type Reachable } from '../hub.js';
import { Observer } from '../observer.js';
import { ratioRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';
import { metered, type Run } from '../usage.js';

const [PATCHED, PLAIN] = ['patched', 'plain'];
const MIRROR = 'mirror.example.com';
const TOLERATIONS = [{ key: 'spot', operator: 'Exists' }];
const RULES = [
  { images: [{ from: 'docker.io', to: MIRROR }] },
  {
    merge: { spec: { template: { spec: { containers: [{ name: 'web', env: [{ name: 'REGION', value: 'eu' }] }] } } } },
  },
  { jsonPatch: [{ op: 'add', path: '/spec/template/spec/tolerations', value: TOLERATIONS }] },
];

export const overrides: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const member = await hub.addMember(sandbox);
    const [patched, plain] = [await editor(hub, member, PATCHED), await editor(hub, member, PLAIN)];
    await hub.api.create('/apis/bindery.dev/v1alpha1/overrides', {
      apiVersion: 'bindery.dev/v1alpha1',
      kind: 'Override',
      metadata: { name: PATCHED },
      spec: { rules: RULES.map((rule) => ({ clusterSelectors: [{}], objects: [SELECTS_DEPLOYMENTS], ...rule })) },
    });
    await hub.api.patch(`${POLICIES}/${PATCHED}`, { metadata: { annotations: { 'bindery.dev/overrides': PATCHED } } });
    await eventually(() => assertPatched(member));
    const [ofPatched, ofPlain] = await interleave(options, patched, plain);
    await assertPatched(member);
    const row = (what: string, part: keyof Run) => {
      const of = (runs: Run[]) => runs.map((run) => run[part]);
      return ratioRow(`${what} with three override rules, against none`, of(ofPatched), of(ofPlain), '≤', 1.2);
    };
    return [row('An edit to a member', 'ms'), row('CPU for an edit', 'cpuMs')];
  });

/** Delivers a Deployment, and gives a function that times an edit of its Pod template. */
async function editor(hub: Hub, member: Reachable, name: string) {
  await createDeployment(hub.api, name);
  await hub.createPolicy(name, name, SELECTS_DEPLOYMENTS);
  const path = `${deploymentsIn(name)}/${DEPLOYMENT}`;
  await until(() => member.api.find(path));
  const observer = await Observer.start(member, `${deploymentsIn(name)}?fieldSelector=metadata.name%3D${DEPLOYMENT}`);
  return () =>
    metered([], hub.bindery, async () => {
      const release = randomUUID();
      const patch = { spec: { template: { metadata: { annotations: { release } } } } };
      const arrived = observer.next(release);
      const startedAt = performance.now();
      const [{ at }] = await Promise.all([arrived, hub.api.patch(path, patch)]);
      return at - startedAt;
    });
}

async function assertPatched({ api }: Reachable) {
  const { containers, tolerations } = (await api.get(`${deploymentsIn(PATCHED)}/${DEPLOYMENT}`)).spec.template.spec;
  assert.ok(containers[0].image.startsWith(`${MIRROR}/`), `The image is ${containers[0].image}.`);
  assert.deepEqual([containers[0].env, tolerations], [[{ name: 'REGION', value: 'eu' }], TOLERATIONS]);
}
