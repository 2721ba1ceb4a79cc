import { fill, h, setAttributes } from './dom.js';
import { stateAt, type Column, type Row } from './table.js';
import { count, figure, mark, STATE_NAMES } from './words.js';

/** The key of the column that holds policies' names. No cluster has it. */
export const NAMES = '';

export function makeHeading(cluster: string): HTMLElement {
  const role = 'columnheader';
  return cluster === NAMES
    ? h('div', { role, class: 'name' }, h('span', {}, 'Policy'), h('span', { class: 'objects' }, 'Objects'))
    : h('div', { role, class: 'cell', title: cluster }, h('span', {}, cluster));
}

export function makeCell(cluster: string): HTMLElement {
  return cluster === NAMES
    ? h('div', { role: 'rowheader', class: 'name' })
    : h('div', { role: 'gridcell', class: 'cell' }, mark('none'));
}

export function paintName(element: HTMLElement, { name, state, flags, errors, objects }: Row): void {
  const facts = [state === 'none' ? 'No clusters' : STATE_NAMES[state], ...flags, count(objects, 'object')];
  if (errors > 0) facts.push(count(errors, 'error'));
  const label = `${name}: ${facts.join(', ')}`;
  if (element.title === label) return;
  setAttributes(element, { 'aria-label': label, title: label });
  fill(
    element,
    mark(state),
    h('span', { class: 'text' }, name),
    ...flags.map((flag) => h('span', { class: 'badge' }, flag)),
    h('span', { class: 'objects' }, figure(objects)),
  );
}

export function paintCell(element: HTMLElement, row: Row, column: Column): void {
  const state = stateAt(row, column);
  const label = `${row.name} on ${column.name}: ${STATE_NAMES[state]}`;
  setAttributes(element, { 'aria-label': label, title: label });
  if (element.firstElementChild) setAttributes(element.firstElementChild, { 'data-state': state });
}
