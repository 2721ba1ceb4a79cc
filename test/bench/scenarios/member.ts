import { assertSameSize, assertSameWrites, Floor } from '../floor.js';
import { Hub } from '../hub.js';
import { ratioRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';
import { toMember, Workload } from '../workload.js';

export const member: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const { api } = await hub.addMember(sandbox);
    const product = await Workload.deliver(hub, 'bench', 10);
    const { workload: relay, client } = await Floor.beside(hub, product);
    return client.running(async () => {
      await relay.observe();
      const [ours, bare] = await interleave(
        options,
        () => product.edit(),
        () => relay.edit(),
      );
      await Promise.all([product.verify(), relay.verify(), assertSameWrites(product, relay)]);
      const copies = await Promise.all([product, relay].map(async (side) => (await api.list(side.objectsPath))[0]));
      assertSameSize('object on the member', copies);
      return [ratioRow('Change to member, against the relay', toMember(ours), toMember(bare), '≤', 2)];
    });
  });
