import { assertSameSize } from '../floor.js';
import { Hub } from '../hub.js';
import { ratioRow } from '../report.js';
import { besideStatusRelay } from '../returned-status.js';
import { interleave, type Scenario } from '../scenario.js';

export const status: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) =>
    besideStatusRelay(hub, await hub.addMember(sandbox), async (product, relay) => {
      const [ours, bare] = await interleave(options, product.change, relay.change);
      const reports = await Promise.all([product.verify(), relay.verify()]);
      assertSameSize('WorkStatus', reports);
      return [ratioRow("Member's status to hub object, against the relay", ours, bare, '≤', 2)];
    }),
  );
