import { eventually } from '../../support/api.js';
import { Estate } from '../estate.js';
import { assertSameWrites, Floor } from '../floor.js';
import { Hub } from '../hub.js';
import { KubeStellar } from '../peers/kubestellar.js';
import { percentile, ratioRow, speedUpRow, type Row } from '../report.js';
import { interleave, repeat, type Options, type Scenario } from '../scenario.js';
import { costsOf, inTurn } from '../turns.js';
import { metered } from '../usage.js';
import { toBinding, toWork, Workload, type Sample } from '../workload.js';

const SHAPE = { policies: 1, objectsEach: 10, clusters: 1, clustersEach: 1, bytes: 256 };
// A 99th percentile needs hundreds of samples.
const MORE_SAMPLES = 8;
const STAGES = [
  ['Binding', toBinding],
  ['ManifestWork', toWork],
] as const;

export const change: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => [...(await againstFloor(hub, options)), ...(await againstPeer(hub, options))]);

async function againstFloor(hub: Hub, options: Options): Promise<Row[]> {
  const product = await Workload.deliver(hub, 'small', SHAPE.objectsEach);
  const { workload: floor, client } = await Floor.beside(hub, product);
  const rows = await client.running(async () => {
    await floor.observe();
    const many = { ...options, samples: options.samples * MORE_SAMPLES };
    const edits = await interleave(
      many,
      () => product.edit(),
      () => floor.edit(),
    );
    const removals = await interleave(
      options,
      () => product.deselect(),
      () => floor.deselect(),
    );
    await eventually(() => Promise.all([product.verify(), floor.verify(), assertSameWrites(product, floor)]));
    return STAGES.flatMap(([stage, timesOf]) => {
      const [ours, bare] = edits.map(timesOf) as [number[], number[]];
      const tail = ratioRow(`Change to ${stage}, p99, against the floor`, [p99(ours)], [p99(bare)], '≤', 3);
      const ofAll = (text = '') => text.replace('n=1', `n=${ours.length}`);
      return [
        ratioRow(`Change to ${stage}, against the floor`, ours, bare, '≤', 1.5),
        { ...tail, measured: ofAll(tail.measured), baseline: ofAll(tail.baseline) },
        ratioRow(`Removal from ${stage}, against the floor`, timesOf(removals[0]), timesOf(removals[1]), '≤', 1.5),
      ];
    });
  });
  await product.withdraw();
  return rows;
}

async function againstPeer(hub: Hub, options: Options) {
  const estate = await Estate.create(hub, SHAPE);
  const samples = new Map<string, Sample[]>();
  const [ours, theirs] = await inTurn(estate, [hub.bindery, KubeStellar.of(hub, options)], async (who) => {
    const taken: Sample[] = [];
    samples.set(who.name, taken);
    await repeat(who === hub.bindery ? options.warmUp : 1, () => estate.timedEdit(0));
    await estate.settled(who);
    const edit = async () => taken[taken.push(await estate.timedEdit(0, taken.length % 10)) - 1]!.workMs;
    return repeat(3 * options.rounds, () => metered([hub.api], who, edit));
  });
  const rows = STAGES.map(([stage, timesOf]) => {
    const peer = theirs && timesOf(samples.get(theirs.who)!);
    return speedUpRow(`Change to ${stage}, against KubeStellar`, timesOf(samples.get(ours!.who)!), peer, 50);
  });
  return [...rows, ...costsOf('One change', [ours, theirs])];
}

const p99 = (samples: number[]) => percentile(samples, 0.99);
