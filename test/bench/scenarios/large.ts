import assert from 'node:assert/strict';
import { ApiError, eventually, type Json } from '../../support/api.js';
import { Estate, NAMESPACE, policyName } from '../estate.js';
import { BINDINGS, Hub, POLICIES } from '../hub.js';
import { figure, ratioRow, summary } from '../report.js';
import { repeat, type Scenario } from '../scenario.js';
import { metered } from '../usage.js';

const SHAPE = { policies: 1, objectsEach: 20_000, clusters: 1, clustersEach: 1, bytes: 256 };
const WHAT = '20,000 objects in one policy';
const PRECISION = 100;

export const large: Scenario = (sandbox, { rounds }) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const { api, bindery } = hub;
    const estate = await Estate.create(hub, SHAPE);
    const most = await largestBinding(hub);
    const whole = await metered([api], bindery, async () => {
      const startedAt = performance.now();
      await bindery.start();
      return (await estate.settled(bindery)) - startedAt;
    });
    // A read for each object, and a few writes for each work.
    assert.ok(whole.requests < 1.2 * SHAPE.objectsEach, `The first delivery took ${whole.requests} requests.`);
    await eventually(async () => {
      const { status } = await api.get(`${POLICIES}/${policyName(0)}`);
      assert.equal(status.objects, SHAPE.objectsEach);
      assert.match(String(status.errors), /too large/);
    });
    const { state } = await bindery.inspect(`actors/policy/${policyName(0)}`);
    assert.equal(new Set(state.objects.map(({ name }: Json) => name)).size, SHAPE.objectsEach);

    let edits = 0;
    const edit = async () => (await estate.timedEdit(0, (++edits * 3701) % SHAPE.objectsEach)).workMs;
    const runs = await estate.observing(() => repeat(3 * rounds, () => metered([api], bindery, edit)));
    await estate.verify();
    const cpu = runs.map(({ cpuMs }) => cpuMs);
    return [
      { what: 'Most entries in a Binding', measured: `${figure(most)} (to ${PRECISION})` },
      { what: `${WHAT}: first delivery`, measured: summary([whole.ms]) },
      { what: `${WHAT}: one change to ManifestWork`, measured: summary(runs.map(({ ms }) => ms)) },
      ratioRow(`${WHAT}: CPU for one change, over that for the first delivery`, cpu, [whole.cpuMs], '≤', 0.01),
      { what: `${WHAT}, first delivery`, who: bindery.name, runs: [whole] },
      { what: `${WHAT}, one change`, who: bindery.name, runs },
    ];
  });

/** By bisection, with entries like the policy's and with field tracking off, as Bindery writes them. */
async function largestBinding({ api }: Hub) {
  const path = `${BINDINGS}/probe`;
  const head = { apiVersion: 'control.kubestellar.io/v1alpha1', kind: 'Binding' };
  let { metadata } = await api.create(BINDINGS, { ...head, metadata: { name: 'probe' }, spec: { workload: {} } });
  const type = { group: '', version: 'v1', resource: 'configmaps', namespace: NAMESPACE };
  let [fits, fails] = [0, SHAPE.objectsEach];
  while (fails - fits > PRECISION) {
    const length = Math.round((fits + fails) / 2 / PRECISION) * PRECISION;
    const namespaceScope = Array.from({ length }, (_, index) => ({
      ...type,
      name: `object-0-${index}`,
      resourceVersion: '123456',
    }));
    try {
      const binding = {
        ...head,
        metadata: { ...metadata, managedFields: [{}] },
        spec: { workload: { namespaceScope } },
      };
      ({ metadata } = await api.replace(path, binding));
      fits = length;
    } catch (error) {
      if (!(error instanceof ApiError && /too large|larger than max/.test(error.body))) throw error;
      fails = length;
    }
  }
  await api.delete(path);
  return fits;
}
