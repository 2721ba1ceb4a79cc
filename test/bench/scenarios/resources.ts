import { Api } from '../../support/api.js';
import { Bindery, type Contender } from '../contender.js';
import type { Reachable } from '../hub.js';
import { Gardener } from '../peers/gardener.js';
import { speedUpRow } from '../report.js';
import { Bundle } from '../resources/bundle.js';
import { parity } from '../resources/parity.js';
import type { Scenario } from '../scenario.js';
import { metered, rested, type Run } from '../usage.js';

const OBJECTS = 1000;
const ONE_OF_EACH_KIND = 5;
const FLAGS = ['--controllers=resources', '--resources-namespaces=*', '--resources-sync-period=1h'];
const STEPS = [
  { step: 'create', what: '1,000 objects through a ManagedResource', least: 1 },
  { step: 'update', what: 'Updating those 1,000 objects', least: undefined },
  { step: 'delete', what: 'Deleting that ManagedResource', least: undefined },
] as const;

type Round = Record<(typeof STEPS)[number]['step'], Run>;

/** One life of a ManagedResource, under a new process. */
function roundOf(at: Reachable, contender: Contender, namespace: string): Promise<Round> {
  return contender.running(async () => {
    // Both start a watch when they first meet a kind, which a controller in service has done already.
    const primer = await Bundle.open(at, `${namespace}-primer`, ONE_OF_EACH_KIND);
    await primer.create({ keepObjects: true });
    const bundle = await Bundle.open(at, namespace, OBJECTS);
    await rested(contender.processes, contender.quietMs);
    const create = await metered([at.api], contender, () => bundle.create());
    await bundle.checkApplied();
    const update = await metered([at.api], contender, () => bundle.update());
    await bundle.checkApplied();
    const deletion = await metered([at.api], contender, () => bundle.delete());
    await bundle.checkGone();
    await primer.delete();
    return { create, update, delete: deletion };
  });
}

export const resources: Scenario = async (sandbox, { rounds, gardenerResourceManager: program }) => {
  const server = await sandbox.startApiServer('resources');
  const at = { server, api: new Api(server) };
  const bindery = new Bindery(sandbox.dir, server, FLAGS);
  const gardener = program === undefined ? undefined : new Gardener(sandbox.dir, server, program);
  const sides = [bindery, ...(gardener ? [gardener] : [])].map((contender) => ({ contender, done: [] as Round[] }));
  // Bindery goes first, and installs the CRD.
  for (let round = 0; round < rounds; round++) {
    for (const { contender, done } of round % 2 === 0 ? sides : sides.toReversed()) {
      done.push(await roundOf(at, contender, `${contender.name.toLowerCase()}-${round}`));
    }
  }
  const findings = STEPS.flatMap(({ step, what, least }) => {
    const costs = sides.map(({ contender, done }) => ({ what, who: contender.name, runs: done.map((of) => of[step]) }));
    const [ours = [], theirs] = costs.map(({ runs }) => runs.map(({ ms }) => ms));
    return [speedUpRow(`${what}, against Gardener`, ours, theirs, least), ...costs];
  });
  return [...findings, ...(gardener ? await parity(at, bindery, gardener) : [])];
};
