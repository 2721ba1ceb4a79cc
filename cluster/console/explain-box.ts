import type { Api } from './api.js';
import { byId, fill, h, type Child } from './dom.js';
import type { Explained, ExplainedStage, ListedObject } from './wire.js';
import { clock, count, fact, mark, STATE_NAMES, typeOf, type ShownState } from './words.js';

const TIMEOUT_MS = 30_000;
const MOST_UNSELECTING = 5;
const MARKS: Record<ExplainedStage['state'], ShownState | 'none'> = {
  done: 'upToDate',
  waiting: 'pending',
  stopped: 'failing',
  unknown: 'unreachable',
  skipped: 'none',
};
const HEALTH_MARKS: typeof MARKS = { ...MARKS, waiting: 'progressing', stopped: 'unhealthy', unknown: 'healthUnknown' };

/** Asks why an object is, or is not, on the clusters. The answer takes the policy's place until it is closed. */
export class ExplainBox {
  private round = 0;
  private opener: HTMLElement | undefined;
  private readonly object = byId<HTMLInputElement>('explain-object');
  private readonly namespace = byId<HTMLInputElement>('explain-namespace');
  private readonly cluster = byId<HTMLInputElement>('explain-cluster');

  constructor(private readonly api: Api) {
    byId('explain-form').addEventListener('submit', (event) => {
      event.preventDefault();
      void this.ask(this.object.value.trim());
    });
    byId('explanation-close').addEventListener('click', () => {
      this.close();
      (this.opener?.isConnected ? this.opener : this.object).focus();
    });
  }

  explain(object: ListedObject, cluster: string | undefined): void {
    this.object.value = `${typeOf(object)}/${object.name}`;
    this.namespace.value = object.namespace ?? '';
    this.cluster.value = cluster ?? '';
    void this.ask(this.object.value);
  }

  close(): void {
    this.round += 1;
    byId('explanation').hidden = true;
  }

  private async ask(object: string): Promise<void> {
    const round = (this.round += 1);
    this.opener = document.activeElement instanceof HTMLElement ? document.activeElement : undefined;
    byId('explanation').hidden = false;
    fill(byId('explanation-title'), object);
    byId('explanation-title').focus();
    const [type, name] = object.split(/\/(.*)/s);
    if (!type || !name) return show('Name the object as KIND/NAME, such as deploy/web.');
    show('Asking…');
    const query = new URLSearchParams({
      type,
      name,
      namespace: this.namespace.value.trim(),
      cluster: this.cluster.value.trim(),
    });
    const answer = await this.api.get<Explained>(`explain?${query}`, undefined, TIMEOUT_MS);
    if (round !== this.round || answer === 'unchanged') return;
    if ('failure' in answer) show(answer.failure.message);
    else show(answer.data.summary, answer.data);
  }
}

function show(summary: string, explained?: Explained): void {
  fill(byId('explanation-time'), explained && `Explained at ${clock(new Date())}`);
  fill(byId('explanation-summary'), summary);
  fill(byId('explanation-body'), ...(explained ? sectionsOf(explained) : []));
}

function sectionsOf({ unknown, policies, clusters }: Explained): Child[] {
  const shown = policies.slice(0, policies.filter(({ selected }) => selected).length + MOST_UNSELECTING);
  const verdicts = shown.map(({ name, selected, reasons, problems }) =>
    fact(selected ? 'upToDate' : 'none', name, selected ? 'Selects it' : 'Does not select it', ...reasons, ...problems),
  );
  const further = policies.length - shown.length;
  if (further > 0) verdicts.push(fact('none', count(further, 'more distant policy', 'more distant policies'), ''));
  const stoppedFirst = clusters.toSorted((a, b) => Number(!troubleOf(a)) - Number(!troubleOf(b)));
  return [
    ...unknown.map((text) => h('p', { class: 'notice' }, text)),
    clusters.length > 0 && section('Clusters', ...stoppedFirst.map((each, at) => journey(each, at === 0))),
    policies.length > 0 && section('Policies', h('ul', { class: 'facts' }, ...verdicts)),
  ];
}

function section(title: string, ...children: Child[]): HTMLElement {
  return h('details', { open: '' }, h('summary', {}, title), ...children);
}

/** The stage where it stops or, if it has gone all the way and is not healthy, that of health. */
function troubleOf({ stages, stopsAt }: Explained['clusters'][number]): ExplainedStage | undefined {
  return stages.find(({ stage, state }) => stage === (stopsAt ?? 'health') && state !== 'done');
}

function markOf({ stage, state }: ExplainedStage): ShownState | 'none' {
  return (stage === 'health' ? HEALTH_MARKS : MARKS)[state];
}

function journey(path: Explained['clusters'][number], open: boolean): HTMLElement {
  const { name, stages, stopsAt } = path;
  const trouble = troubleOf(path);
  const state = trouble ? markOf(trouble) : 'upToDate';
  const applied = trouble ? `Applied · ${STATE_NAMES[state]}` : 'Applied';
  const outcome = trouble && stopsAt !== null ? `Stops at ${nameOf(trouble)}` : applied;
  const facts = stages.map((each) => fact(markOf(each), nameOf(each), each.state, each.message));
  return h(
    'details',
    { class: 'journey', ...(open && { open: '' }) },
    h('summary', {}, mark(state), h('b', {}, name), h('span', { class: 'aside' }, outcome)),
    h('ol', { class: 'facts' }, ...facts),
  );
}

function nameOf({ stage }: ExplainedStage): string {
  return stage.charAt(0).toUpperCase() + stage.slice(1);
}
