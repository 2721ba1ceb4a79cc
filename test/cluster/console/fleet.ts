import { until } from '../../support/api.js';
import type { Scene } from '../../support/scene.js';
import { BINDING_LABEL } from '../../support/works.js';
import { consoleUrl } from './page.js';

export function smallFleet(scene: Scene) {
  /** `api` and `web` go to both clusters and `db` to the west. No agent has reported. Gives the console's address. */
  async function start(token?: string) {
    for (const region of ['east', 'west']) await scene.cluster(region, { region });
    const west = { clusterSelectors: [{ matchLabels: { region: 'west' } }] };
    for (const app of ['api', 'db', 'web']) {
      await scene.configMap(app, { app });
      await scene.policy(app, [scene.clause({ app })], app === 'db' ? west : {});
    }
    return consoleUrl(await scene.start({ replicaId: 'a' }), token);
  }
  const workOf = (policy: string, cluster: string) =>
    until(async () => (await scene.works(cluster)).find(({ metadata }) => metadata.labels[BINDING_LABEL] === policy));
  return { start, workOf };
}
