import { Hub } from '../hub.js';
import { ratioRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';
import { toWork, Workload } from '../workload.js';

export const objects: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const small = await Workload.deliver(hub, 'small', 10);
    const large = await Workload.deliver(hub, 'large', 1000);
    const [ofSmall, ofLarge] = await interleave(
      options,
      () => small.edit(),
      () => large.edit(),
    );
    await Promise.all([small.verify(), large.verify()]);
    return [ratioRow('1,000 objects in the policy, against 10', toWork(ofLarge), toWork(ofSmall), '<', 3)];
  });
