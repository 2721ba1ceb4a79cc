import { Estate } from '../estate.js';
import { Floor } from '../floor.js';
import { Hub } from '../hub.js';
import { KubeStellar } from '../peers/kubestellar.js';
import { ratioRow, speedUpRow } from '../report.js';
import { repeat, type Scenario } from '../scenario.js';
import { costsOf, inTurn, timesOf } from '../turns.js';
import { metered } from '../usage.js';

const WHAT = 'One object to 100 mailboxes';
const SHAPE = { policies: 1, objectsEach: 1, clusters: 100, clustersEach: 100, bytes: 256 };

export const fanout: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const estate = await Estate.create(hub, SHAPE);
    const edit = async () => (await estate.timedEdit(0)).workMs;
    const results = await inTurn(
      estate,
      [hub.bindery, Floor.inPlace(hub), KubeStellar.of(hub, options)],
      async (who) => {
        await repeat(who instanceof KubeStellar ? 1 : options.rounds, edit);
        await estate.settled(who);
        return repeat(options.rounds * (who instanceof KubeStellar ? 1 : 3), () => metered([hub.api], who, edit));
      },
    );
    const [ours, bare, theirs] = results.map((runs) => timesOf(runs?.result));
    return [
      ratioRow(`${WHAT}, against the floor`, ours!, bare, '≤', 1.5),
      speedUpRow(`${WHAT}, against KubeStellar`, ours!, theirs),
      ...costsOf(WHAT, results),
    ];
  });
