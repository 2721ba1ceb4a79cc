import type { Api } from './api.js';
import { byId, fill, h } from './dom.js';
import { Feed } from './feed.js';
import { ObjectList } from './object-list.js';
import { showRollout } from './rollout-section.js';
import type { ActorDetail, Completeness, ListedObject, Note, PolicyDetail } from './wire.js';
import { clock, count, fact, shownState, STATE_NAMES, stateOfCondition, STATES, type ShownState } from './words.js';

const MOST_CLUSTERS = 8;

type Actor = ActorDetail & Completeness;

interface ShownCluster {
  readonly name: string;
  readonly state: ShownState | 'none';
  readonly messages: readonly (string | undefined)[];
}

/** One policy: its conditions, errors and clusters from its owner's caches, and its objects and decisions from its actors. */
export class PolicyPanel {
  private name: string | undefined;
  private cluster: string | undefined;
  private readonly detail: Feed<PolicyDetail>;
  private readonly policy: Feed<Actor>;
  private readonly transport: Feed<Actor>;
  private readonly objects: ObjectList;

  constructor(api: Api, onExplain: (object: ListedObject, cluster: string | undefined) => void) {
    const render = (): void => this.render();
    this.detail = new Feed(api, render, { everyMs: 500 });
    // These two cost the policy's owner time in proportion to its size.
    this.policy = new Feed(api, render, { everyMs: 1_000 });
    this.transport = new Feed(api, render, { everyMs: 1_000 });
    this.objects = new ObjectList(
      () => this.policy.turnTo(this.objectsPath()),
      (object) => onExplain(object, this.cluster),
    );
  }

  /** `cluster` is listed first, whatever its state. */
  open(name: string | undefined, cluster?: string): void {
    this.cluster = cluster;
    if (name !== this.name) {
      this.name = name;
      this.objects.reset();
      this.detail.follow(this.path('policies'));
      this.policy.follow(this.objectsPath());
      this.transport.follow(this.path('actors/transport'));
    }
    this.render();
  }

  private path(route: string, query = ''): string | undefined {
    return this.name === undefined ? undefined : `${route}/${encodeURIComponent(this.name)}${query}`;
  }

  private objectsPath(): string | undefined {
    return this.path('actors/policy', `?${this.objects.query}`);
  }

  private render(): void {
    const [detail, actor] = [this.detail.data, this.policy.data];
    byId('policy').hidden = this.name === undefined;
    byId('welcome').hidden = this.name !== undefined;
    byId('policy-body').hidden = detail === undefined;
    fill(byId('policy-name'), this.name);
    fill(byId('policy-owner'), actor?.replica != null && `${actor.phase} · shard ${actor.shard} on ${actor.replica}`);
    fill(byId('policy-notice'), [detail?.unknown, this.notice()].filter(Boolean).join(' ') || undefined);
    if (detail === undefined) return;
    showRollout(detail.rollout);
    fill(byId('conditions'), ...orElse(detail.conditions.map(conditionItem), 'None have been reported yet.'));
    byId('errors-section').hidden = detail.errors.length === 0;
    fill(byId('errors'), ...detail.errors.map((error) => h('li', {}, error)));
    fill(byId('clusters'), ...orElse(this.clusterItems(detail), 'It selects no cluster.'));
    this.objects.show(actor);
    const notes = [actor, this.transport.data].flatMap((each) => each?.recent.toReversed() ?? []);
    notes.sort((a, b) => b.time.localeCompare(a.time));
    fill(byId('decisions'), ...orElse(notes.map(noteItem), 'None since its actors started.'));
  }

  private notice(): string | undefined {
    const { detail, policy } = this;
    if (detail.failure) return detail.failure.status === 404 ? detail.failure.message : undefined;
    if (policy.failure) return `Its objects and decisions cannot be read. ${policy.failure.message}`;
    if (!policy.data?.partial) return undefined;
    const [silent] = policy.data.unreachable;
    const why = silent ? `replica ${silent.replica} runs it, and ${silent.reason}` : 'no replica runs it at the moment';
    return `Its objects and decisions are missing: ${why}.`;
  }

  private clusterItems(detail: PolicyDetail): HTMLElement[] {
    const clusters = shownClusters(detail);
    const others = clusters.filter(({ name }) => name !== this.cluster);
    const troubled = STATES.flatMap((state) => others.filter((each) => each.state === state && state !== 'upToDate'));
    const named = troubled.slice(0, MOST_CLUSTERS);
    if (this.cluster !== undefined) {
      const unselected: ShownCluster = { name: this.cluster, state: 'none', messages: [] };
      named.unshift(clusters.find(({ name }) => name === this.cluster) ?? unselected);
    }
    const rest = STATES.flatMap((state) => {
      const amount = others.filter((each) => each.state === state && !named.includes(each)).length;
      const noun = named.length > 0 ? 'other cluster' : 'cluster';
      return amount > 0 ? [fact(state, count(amount, noun), STATE_NAMES[state])] : [];
    });
    return [...named.map(({ name, state, messages }) => fact(state, name, STATE_NAMES[state], ...messages)), ...rest];
  }
}

function shownClusters({ clusters, health = [] }: PolicyDetail): ShownCluster[] {
  const healthOn = new Map(health.map((each) => [each.name, each]));
  return clusters.map(({ name, state, message }) => {
    const own = healthOn.get(name);
    const saysMore = state === 'upToDate' || own?.state === 'Failed';
    return { name, state: shownState(state, own?.state), messages: [message, saysMore ? own?.message : undefined] };
  });
}

function conditionItem(condition: PolicyDetail['conditions'][number]): HTMLElement {
  const { type, status, reason, message } = condition;
  return fact(stateOfCondition(condition), type, reason ? `${status} · ${reason}` : status, message);
}

function noteItem({ time, text }: Note): HTMLElement {
  const date = new Date(time);
  return h('li', {}, h('time', { datetime: time, title: date.toString() }, clock(date)), h('span', {}, text));
}

function orElse(items: HTMLElement[], none: string): HTMLElement[] {
  return items.length > 0 ? items : [h('li', { class: 'none' }, none)];
}
