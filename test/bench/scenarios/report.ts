import { Hub } from '../hub.js';
import { PullClusters, type Cost } from '../pull-clusters.js';
import { ratioRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';

/** Two hubs, so that each controller's CPU goes to one number of clusters. */
export const report: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'few', (fewHub) =>
    Hub.run(sandbox, 'many', async (manyHub) => {
      const [few, many] = await Promise.all([PullClusters.start(fewHub, 10), PullClusters.start(manyHub, 100)]);
      const [ofFew, ofMany] = await interleave(
        options,
        () => few.report(),
        () => many.report(),
      );
      await Promise.all([few.verify(), many.verify()]);
      const row = (what: string, part: keyof Cost) => {
        const of = (costs: Cost[]) => costs.map((cost) => cost[part]);
        return ratioRow(`${what}, 100 clusters against 10`, of(ofMany), of(ofFew), '<', 1.5);
      };
      return [row('Report to hub object and CombinedStatus', 'latencyMs'), row('CPU for a report', 'cpuMs')];
    }),
  );
