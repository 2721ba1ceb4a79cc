import { apiVersionOf } from '../../src/api/identity.js';
import { ROLLOUT_ANNOTATION } from '../../src/api/marks.js';
import { POLICY_STATES, type PolicyState, type RolloutState } from '../../src/api/policy-state.js';
import { ROLLOUT_STRATEGIES } from '../../src/api/rollout.js';
import { CLUSTERS, POLICIES } from '../../src/api/well-known.js';
import { DEFAULTS } from '../../src/model/settings.js';
import { Observer } from '../../src/tools/query/observer.js';
import { followProgress } from '../../src/tools/query/progress.js';
import { withServers } from '../hub-flags.js';
import { printLines } from '../output.js';
import { drawRollout } from '../rollout/stages.js';
import { APP, DEPLOYMENTS, IN_APP } from './application.js';
import type { Cluster } from './cluster.js';
import { REPLICAS, report } from './status.js';
import { note, printTable } from './terminal.js';
import type { World } from './world.js';

const BAD_IMAGE = 'nginx:broken';

const STRATEGY = {
  apiVersion: apiVersionOf(ROLLOUT_STRATEGIES),
  kind: ROLLOUT_STRATEGIES.kind,
  metadata: { name: 'careful' },
  spec: {
    settle: '100ms',
    stages: [
      { name: 'canary', clusterSelectors: [{ matchLabels: { ring: 'canary' } }] },
      { name: 'production', clusterSelectors: [{}] },
    ],
    failureGrace: '1s',
    onFailure: 'Rollback',
  },
};

const GAVE_UP = {
  type: 'Progressing',
  status: 'False',
  reason: 'ProgressDeadlineExceeded',
  message: 'Its new Pods did not start.',
};

interface DeploymentSpec {
  template: { spec: { containers: { image: string }[] } };
}

export async function stopBadRelease(world: World): Promise<void> {
  const { hub, members } = world;
  const [berlin, paris] = members;
  const goodImage = imageOn(hub) ?? '';
  const parisGeneration = paris.find(DEPLOYMENTS, APP)?.metadata.generation;

  await hub.client.mergePatch(CLUSTERS, { name: berlin.name }, { metadata: { labels: { ring: 'canary' } } });
  await hub.client.create(ROLLOUT_STRATEGIES, undefined, STRATEGY);
  await world.measure(() => setStrategy(hub, STRATEGY.metadata.name), {
    'What the members run is the stable revision': () => rolloutOn(hub)?.phase === 'Complete',
  });
  await world.measure(() => setImage(hub, BAD_IMAGE), {
    [`berlin, the canary, has ${BAD_IMAGE}`]: () => imageOn(berlin) === BAD_IMAGE,
  });

  note("No Pod runs, so the demo itself writes berlin's status: its Deployment has given up.");
  note(`The strategy lets a failure last for ${STRATEGY.spec.failureGrace}.`);
  await world.measure(() => report(berlin, 0, [GAVE_UP]), {
    [`berlin has ${goodImage} back`]: () => imageOn(berlin) === goodImage,
  });
  note('berlin reports that it is healthy again.');
  await world.measure(() => report(berlin, REPLICAS), {
    'The release is rolled back': () => rolloutOn(hub)?.phase === 'RolledBack',
  });
  await showRollout(hub);
  printTable([hub, ...members].map((cluster) => [cluster.name, imageOn(cluster) ?? '']));
  const { metadata } = (await paris.client.get(DEPLOYMENTS, IN_APP)) ?? {};
  if (metadata?.generation !== parisGeneration) throw new Error("The rollout has changed paris's Deployment.");
  note("paris's Deployment never changed. Nor does a rollback edit the hub's, so GitOps has nothing to fight.");

  await world.measure(() => setImage(hub, goodImage), {
    'With the image mended on the hub, the next revision passes both stages': () =>
      rolloutOn(hub)?.phase === 'Complete',
  });
  // With no Pods, a later edit under --keep would wait at the canary for ever.
  note('The demo now takes the strategy off the policy.');
  await setStrategy(hub, 'none');
}

async function showRollout({ server }: Cluster): Promise<void> {
  const scope = { policies: [APP], health: true };
  const { value } = await withServers({ kubeconfig: server.kubeconfig, wdsName: DEFAULTS.wdsName }, async (servers) =>
    followProgress(await Observer.open(servers, scope), scope).next(),
  );
  const rollout = value[0]?.rollout;
  if (rollout === undefined) throw new Error(`The policy ${APP} has no rollout.`);
  note(`bindery rollout status ${APP}`);
  printLines(drawRollout(rollout).map((line) => line && `     ${line}`));
}

function setStrategy({ client }: Cluster, name: string): Promise<unknown> {
  return client.mergePatch(POLICIES, { name: APP }, { metadata: { annotations: { [ROLLOUT_ANNOTATION]: name } } });
}

function setImage({ client }: Cluster, value: string): Promise<unknown> {
  const path = '/spec/template/spec/containers/0/image';
  return client.jsonPatch(DEPLOYMENTS, IN_APP, [{ op: 'replace', path, value }]);
}

function imageOn(cluster: Cluster): string | undefined {
  return (cluster.find(DEPLOYMENTS, APP)?.spec as DeploymentSpec | undefined)?.template.spec.containers[0]?.image;
}

function rolloutOn(hub: Cluster): RolloutState | undefined {
  return (hub.find(POLICY_STATES, APP)?.spec as PolicyState['spec'] | undefined)?.rollout;
}
