import { assertSameWrites, startFloor } from '../floor.js';
import { Hub } from '../hub.js';
import { ratioRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';
import { toBinding, toWork, Workload } from '../workload.js';

export const change: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const product = await Workload.deliver(hub, 'bench', 10);
    const { floor, client } = await startFloor(hub, product);
    try {
      const [ours, bare] = await interleave(
        options,
        () => product.edit(),
        () => floor.edit(),
      );
      await Promise.all([product.verify(), floor.verify(), assertSameWrites(product, floor)]);
      return [
        ratioRow('Change to Binding, against the floor', toBinding(ours), toBinding(bare), '≤', 2),
        ratioRow('Change to ManifestWork, against the floor', toWork(ours), toWork(bare), '≤', 2),
      ];
    } finally {
      await client.stop();
    }
  });
