import { SHARDS } from '../../cluster/registry/registry.js';
import { EVERYWHERE, hasPage, setPage, type Step } from './story.js';
import { note, table } from './terminal.js';
import type { World } from './world.js';

const POLICY = 'web';
const LAST_PAGE = 'Still here';

/** Follows the story, if there are several replicas. */
export const FAILOVER: readonly Step[] = [
  { title: 'Ask who owns what', run: showOwners },
  { title: 'Kill the owner of the policy, and edit the ConfigMap at once', run: killOwner },
];

async function showOwners({ fleet }: World): Promise<void> {
  const shares = await fleet.shares();
  const owner = await fleet.ownerOf(POLICY);
  const policyOf = (id: string): string => (id === owner.id ? `, with the policy ${POLICY}` : '');
  table(shares.map(({ id, shards }) => [id, `${shards} of ${SHARDS} shards${policyOf(id)}`]));
}

async function killOwner(world: World): Promise<void> {
  const owner = await world.fleet.ownerOf(POLICY);
  note(`kill -9 ${owner.id}`);
  await world.measure(() => world.fleet.kill(owner).then(() => setPage(world, LAST_PAGE)), {
    [`Every mailbox has "${LAST_PAGE}", counting from the kill`]: () =>
      EVERYWHERE.every((name) => hasPage(world, name, LAST_PAGE)),
  });
  await showOwners(world);
}
