import { byId, fill, h, Keyed } from './dom.js';
import type { ReplicaList } from './wire.js';
import { clock, count } from './words.js';

const SHARDS = 256;
/** The key of the lane for shards that nobody owns. No replica has it. */
const NOBODY = '';
/** A lane outlasts its replica by this long, so that its shards are seen to leave it. */
const LINGER_MS = 15_000;
/** Moves that are this close are one handover. */
const HANDOVER_MS = 5_000;

/** One lane for each replica. A shard keeps its place from left to right, and slides to its owner's lane. */
export class ReplicasCard {
  private list: ReplicaList | undefined;
  private owners: string[] = [];
  /** When each replica left, or Infinity while it is there. */
  private readonly leftAt = new Map<string, number>();
  private handover = { at: -Infinity, owners: this.owners };
  private readonly lanes = new Keyed(byId('lanes'), () => ({ element: h('li') }));
  private readonly shards = Array.from({ length: SHARDS }, () => h('i'));

  constructor() {
    this.shards.forEach((shard, at) => shard.style.setProperty('--shard', `${at}`));
  }

  show(list: ReplicaList | undefined): void {
    if (list === undefined || list === this.list) return;
    this.list = list;
    const now = performance.now();
    for (const [id, at] of this.leftAt) {
      if (at !== Infinity || list.items.some((item) => item.id === id)) continue;
      this.leftAt.set(id, now);
      setTimeout(() => this.forget(id, now), LINGER_MS);
    }
    const owners = this.shards.map(() => NOBODY);
    for (const { id, ownedShards } of list.items) {
      this.leftAt.set(id, Infinity);
      for (const shard of ownedShards) owners[shard] = id;
    }
    if (this.owners.some((owner, shard) => owner !== owners[shard])) this.showHandover(owners, now);
    this.owners = owners;
    this.render(list);
  }

  private forget(id: string, leftAt: number): void {
    if (this.leftAt.get(id) !== leftAt) return;
    this.leftAt.delete(id);
    if (this.list) this.render(this.list);
  }

  private showHandover(owners: readonly string[], now: number): void {
    const before = now - this.handover.at < HANDOVER_MS ? this.handover.owners : this.owners;
    this.handover = { at: now, owners: before };
    const moved = owners.flatMap((owner, shard) => (owner === before[shard] ? [] : [shard]));
    const names = (of: readonly string[]): string =>
      [...new Set(moved.map((shard) => of[shard] || 'no owner'))].sort().join(', ');
    const words = `${count(moved.length, 'shard')} moved from ${names(before)} to ${names(owners)}`;
    fill(byId('moves'), moved.length > 0 && `${words} at ${clock(new Date())}`);
  }

  private render({ items, unownedShards, answeredBy }: ReplicaList): void {
    const ids = [...[...this.leftAt.keys()].sort(), NOBODY];
    this.lanes.show(ids);
    for (const id of ids) {
      const lane = this.lanes.get(id)?.element;
      if (lane === undefined) continue;
      const item = items.find((each) => each.id === id);
      const shards = id === NOBODY ? unownedShards.length : (item?.shards ?? 0);
      const trouble = item ? !item.reachable && 'not answering' : id !== NOBODY && 'gone';
      lane.classList.toggle('quiet', item === undefined && shards === 0);
      fill(
        lane,
        h(
          'span',
          { class: 'who' },
          h('span', { class: 'text', title: id }, id || 'No owner'),
          id === answeredBy && h('span', { class: 'badge plain' }, 'this one'),
          trouble && h('span', { class: 'badge' }, trouble),
        ),
        h('span', { class: 'figure' }, count(shards, 'shard')),
        h('span', { class: 'figure' }, typeof item?.actors === 'number' && count(item.actors, 'actor')),
        h('span', { class: 'track' }),
      );
    }
    this.shards.forEach((shard, at) => {
      const owner = this.owners[at] ?? NOBODY;
      shard.style.setProperty('--lane', `${ids.indexOf(owner)}`);
      shard.title = `Shard ${at}: ${owner || 'no owner'}`;
      shard.classList.toggle('adrift', !items.some(({ id, reachable }) => id === owner && reachable));
    });
    // Only now, so that they do not slide in from the first lane.
    if (!this.shards[0]?.isConnected) byId('shards').append(...this.shards);
  }
}
