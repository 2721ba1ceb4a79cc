import { h, type Child } from './dom.js';
import { GOOD_WHEN_TRUE, type ListedObject, type PolicyDetail, type State } from './wire.js';

/** Worst first. */
export const STATES: readonly State[] = ['failing', 'unreachable', 'pending', 'upToDate'];

export const STATE_NAMES: Record<State | 'none', string> = {
  failing: 'Failing',
  unreachable: 'Unreachable',
  pending: 'Pending',
  upToDate: 'Up to date',
  none: 'Not selected',
};

export function stateOfCondition({ type, status, reason }: PolicyDetail['conditions'][number]): State | 'none' {
  if (!GOOD_WHEN_TRUE.includes(type)) return status === 'True' ? 'pending' : 'none';
  if (status === 'True') return 'upToDate';
  return /Error|Failed/.test(reason) ? 'failing' : 'pending';
}

/** A state's shape and colour, for use beside words that say the same. */
export function mark(state: State | 'none'): HTMLElement {
  return h('span', { class: 'mark', 'data-state': state, 'aria-hidden': 'true' });
}

export function fact(state: State | 'none', title: string, aside: string, ...details: Child[]): HTMLElement {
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
