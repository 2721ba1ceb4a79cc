// A workload waits for a restore or an add-on while a replica leaves and another joins. The run stands in for Stash,
// for the add-on's operator and for the member's namespace controller.
import { pack } from '../features/addons/charts.js';
import { registration } from '../features/addons/registrations.js';
import type { Aim, Outcome } from './faults.js';
import { BY_HAND, COPY, copyId, hasHad, keyOf, WAIT_FOR_RESTORE } from './model.js';
import { leftOfAddons } from './order-checker.js';
import { until } from './patience.js';
import { turnOver } from './turnover.js';
import { CLOSABLE, HOME, pathOf, thing, type Thing } from './world.js';

const REGISTRATIONS = '/apis/core.gardener.cloud/v1beta1/controllerregistrations';
const DEPLOYMENTS = '/apis/core.gardener.cloud/v1/controllerdeployments';
const OPERATOR = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: operator}\n';

export async function restore(aim: Aim): Promise<Outcome> {
  const { rig, random, number } = aim;
  const { world, recorder, home } = rig;
  const policy = `restoring-${number}`;
  const session: Thing = { kind: 'RestoreSession', metadata: { namespace: CLOSABLE, name: policy } };
  const dependant = thing(policy, 0, CLOSABLE);
  dependant.metadata.annotations = { [WAIT_FOR_RESTORE]: `RestoreSession/${policy}` };
  const report = (phase: string) => home.api.patch(`${pathOf(session)}/status`, { status: { phase } });

  for (const each of [dependant, session]) await world.write(each, policy);
  await world.setPolicy(policy, [policy], [{ name: HOME }], { kinds: ['ConfigMap', 'RestoreSession'] });
  await rig.onHome([session]);
  // The record is written just after the create, and a crash between the two is a documented limit.
  await recorder.until('the restore to be recorded', (state) => hasHad(state, HOME, keyOf(session)));
  await report('Running');
  await rig.shows(policy, 'Ready', { status: 'False', reason: 'Waiting' });
  const notes = [await turnOver(aim, policy, random.below(2) === 0 ? () => report('Succeeded') : undefined)];
  await report('Succeeded');
  await rig.onHome([dependant]);

  const temptation = random.pick(['deleted on the member', 'deselected and selected again']);
  if (temptation === 'deleted on the member') {
    await home.api.patch(pathOf(session), { metadata: { annotations: { [BY_HAND]: 'yes' } } });
    notes.push(await turnOver(aim, policy, () => home.api.delete(pathOf(session))));
  } else {
    await world.setNamespace(CLOSABLE, false);
    await rig.offHome([session, dependant]);
    notes.push(await turnOver(aim, policy, () => world.setNamespace(CLOSABLE, true)));
  }
  await rig.arrived(HOME, await world.write(dependant));
  await rig.discard(policy, [session, dependant]);
  await rig.offHome([session, dependant]);
  return { note: [temptation, ...notes].join(', ') };
}

export async function addon(aim: Aim): Promise<Outcome> {
  const { rig, random, number } = aim;
  const { api, world, recorder, home } = rig;
  const name = `served-${number}`;
  const database: Thing = { kind: 'Database', metadata: { namespace: HOME, name }, spec: { type: name } };
  const rawChart = pack({ 'templates/operator.yaml': OPERATOR }).toString('base64');
  const type = { apiVersion: 'core.gardener.cloud/v1', kind: 'ControllerDeployment' };
  await api.create(DEPLOYMENTS, { ...type, metadata: { name }, helm: { rawChart } });
  const resources = [{ kind: database.kind, type: name }];
  await api.create(REGISTRATIONS, registration({ resources, deployment: { deploymentRefs: [{ name }] } }, name));
  // A replica that has yet to hear of the registration rightly sends the Database at once, so a user waits for this.
  await until(async () => (await api.get(`${REGISTRATIONS}/${name}`)).status?.conditions?.length);

  await world.setPolicy(name, [name], [{ name: HOME }], { kinds: [database.kind] });
  const notes = [await turnOver(aim, name, () => world.write(database, name))];
  await rig.onHome([database]);

  const leavings: Record<string, () => Promise<unknown>> = {
    deselected: () => world.write(database, 'nobody'),
    'policy deleted': () => world.deletePolicy(name),
  };
  const leaving = random.pick(Object.keys(leavings));
  await home.api.patch(pathOf(database), { metadata: { finalizers: ['example.com/operator'] } });
  notes.push(await turnOver(aim, name, leavings[leaving]));
  await recorder.until(
    'the Database to wait for its finalizer',
    (state) => state.get(COPY, copyId(HOME, keyOf(database))).metadata.deletionTimestamp,
  );
  await home.api.patch(pathOf(database), { metadata: { finalizers: null } });
  await rig.discard(name, [database]);

  const namespace = `/api/v1/namespaces/extension-${name}`;
  await recorder.until('the add-on to go', (state) => leftOfAddons(state).length === 0);
  const left = await home.api.find(namespace);
  if (left?.metadata.deletionTimestamp) await home.api.replace(`${namespace}/finalize`, { ...left, spec: {} });
  for (const collection of [REGISTRATIONS, DEPLOYMENTS]) await api.delete(`${collection}/${name}`);
  return { note: [leaving, ...notes].join(', ') };
}
