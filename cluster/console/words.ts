import { h, type Child } from './dom.js';
import { GOOD_WHEN_TRUE, type HealthState, type ListedObject, type PolicyDetail, type State } from './wire.js';

/** What a mark shows: how far delivery has got or, where that would hide something, health. */
export type ShownState = State | 'unhealthy' | 'progressing' | 'healthUnknown';

/** Worst first. */
export const STATES: readonly ShownState[] = [
  'failing',
  'unhealthy',
  'unreachable',
  'pending',
  'progressing',
  'healthUnknown',
  'upToDate',
];

export const STATE_NAMES: Record<ShownState | 'none', string> = {
  failing: 'Failing',
  unhealthy: 'Unhealthy',
  unreachable: 'Unreachable',
  pending: 'Pending',
  progressing: 'Progressing',
  healthUnknown: 'Health unknown',
  upToDate: 'Up to date',
  none: 'Not selected',
};

const OF_HEALTH: Record<HealthState, ShownState> = {
  Failed: 'unhealthy',
  Progressing: 'progressing',
  Unknown: 'healthUnknown',
  Healthy: 'upToDate',
};

export function shownState(state: State, health: HealthState = 'Healthy'): ShownState {
  return STATES.indexOf(OF_HEALTH[health]) < STATES.indexOf(state) ? OF_HEALTH[health] : state;
}

export function stateOfCondition({ type, status, reason }: PolicyDetail['conditions'][number]): ShownState | 'none' {
  if (!GOOD_WHEN_TRUE.includes(type)) return status === 'True' ? 'pending' : 'none';
  if (status === 'True') return 'upToDate';
  if (type === 'Healthy')
    return OF_HEALTH[status === 'Unknown' ? status : reason === 'Failed' ? reason : 'Progressing'];
  return /Error|Failed|Halted|Roll(ed|ing)Back/.test(reason) ? 'failing' : 'pending';
}

/** A state's shape and colour, for use beside words that say the same. */
export function mark(state: ShownState | 'none'): HTMLElement {
  return h('span', { class: 'mark', 'data-state': state, 'aria-hidden': 'true' });
}

export function fact(state: ShownState | 'none', title: string, aside: string, ...details: Child[]): HTMLElement {
  const lines = details.map((detail) => detail && h('p', {}, detail));
  return h('li', {}, mark(state), h('b', {}, title), h('span', { class: 'aside' }, aside), ...lines);
}

export function figure(amount: number): string {
  return amount.toLocaleString('en');
}

export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${figure(amount)} ${amount === 1 ? noun : plural}`;
}

export function clock(time: Date): string {
  return time.toLocaleTimeString('en-GB');
}

export function typeOf({ group, resource }: Pick<ListedObject, 'group' | 'resource'>): string {
  return group === '' ? resource : `${resource}.${group}`;
}
