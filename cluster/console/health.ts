import { byId, fill, h } from './dom.js';
import type { Feed } from './feed.js';
import type { PolicyGrid, ReplicaList } from './wire.js';
import { clock, count } from './words.js';

const LABELS = { waiting: 'Connecting', live: 'Live', partial: 'Partial', lost: 'Disconnected' };

/** Says whether what is on the page can be believed, and if not, why. */
export function showHealth(replicas: Feed<ReplicaList>, grid: Feed<PolicyGrid>): void {
  const failed = [replicas, grid].find(({ failure }) => failure !== undefined && failure.status !== 401);
  const notes = failed ? [lossOf(failed, replicas.data?.answeredBy)] : gapsIn(replicas.data, grid.data);
  const loaded = [replicas, grid].every(({ data, failure }) => data && !failure);
  const health = failed ? 'lost' : !loaded ? 'waiting' : notes.length > 0 ? 'partial' : 'live';
  document.body.dataset.health = health;
  fill(byId('health'), LABELS[health]);
  fill(byId('notices'), ...notes.map((note) => h('p', {}, note)));
}

function lossOf({ failure, answeredAt }: Feed<unknown>, replica: string | undefined): string {
  const what = replica === undefined ? 'The replica cannot be read.' : `Lost replica ${replica}.`;
  const age = answeredAt ? ` What is shown is from ${clock(answeredAt)}.` : '';
  return `${what} ${failure?.message}${age} Trying again…`;
}

function gapsIn(replicas: ReplicaList | undefined, grid: PolicyGrid | undefined): string[] {
  const { unreachable = [], unownedShards = [], registryError } = replicas ?? {};
  const idle = `No replica owns ${count(unownedShards.length, 'shard')}, so their policies and members wait.`;
  return [
    ...(registryError === undefined ? [] : [registryError]),
    ...unreachable.map(({ replica, reason }) => `Replica ${replica} is missing from this view: ${reason}.`),
    ...(unownedShards.length > 0 ? [idle] : []),
    ...(grid?.warnings ?? []),
  ];
}
