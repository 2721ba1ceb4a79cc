import assert from 'node:assert/strict';
import { startFloor } from '../floor.js';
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

async function assertSameWrites(product: Workload, floor: Workload) {
  const [ours, bare] = [await product.stored(), await floor.stored()];
  for (const pair of [
    [ours.binding, bare.binding],
    [ours.works[0], bare.works[0]],
  ]) {
    const [a = 0, b = 0] = pair.map((object) => JSON.stringify(object).length);
    assert.ok(Math.abs(a - b) < a * 0.05, `Bindery's ${pair[0].kind} has ${a} bytes and the floor's ${b}.`);
    for (const { metadata } of pair) assert.equal(metadata.managedFields, undefined);
  }
}
