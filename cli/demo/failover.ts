import { SHARDS } from '../../cluster/sharding/registry.js';
import { APP, pageOn, setPage } from './application.js';
import { note, printTable } from './terminal.js';
import type { World } from './world.js';

const LAST_PAGE = 'Still here';

export async function killOwner(world: World): Promise<void> {
  await showOwners(world);
  const owner = await world.fleet.ownerOf(APP);
  note(`kill -9 ${owner.id}`);
  await world.measure(() => world.fleet.kill(owner).then(() => setPage(world.hub, LAST_PAGE)), {
    [`Both members have "${LAST_PAGE}", counting from the kill`]: () =>
      world.members.every((member) => pageOn(member) === LAST_PAGE),
  });
  await showOwners(world);
}

async function showOwners({ fleet }: World): Promise<void> {
  const shares = await fleet.shares();
  const owner = await fleet.ownerOf(APP);
  const policyOf = (id: string): string => (id === owner.id ? `, with the policy ${APP}` : '');
  printTable(shares.map(({ id, shards }) => [id, `${shards} of ${SHARDS} shards${policyOf(id)}`]));
}
