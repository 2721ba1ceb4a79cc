import { byId, fill, h, setAttributes } from './dom.js';
import { GridView } from './grid-view.js';
import { tableOf } from './table.js';
import { LETTERS, type PolicyGrid } from './wire.js';
import { count, figure, mark, STATE_NAMES, STATES, type ShownState } from './words.js';

/** The grid with its filters. The buttons that filter by state are also its legend. */
export class PoliciesCard {
  readonly view: GridView;
  private grid: PolicyGrid | undefined;
  private state: ShownState | undefined;
  private readonly policyFilter = byId<HTMLInputElement>('policy-filter');
  private readonly clusterFilter = byId<HTMLInputElement>('cluster-filter');
  private readonly chips = new Map(STATES.map((state) => [state, h('button', { type: 'button', class: 'chip' })]));

  constructor(onOpen: (policy: string, cluster: string | undefined) => void) {
    this.view = new GridView(byId('grid'), onOpen);
    byId('states').append(...this.chips.values());
    for (const [state, chip] of this.chips) {
      chip.addEventListener('click', () => {
        this.state = this.state === state ? undefined : state;
        this.refilter();
      });
    }
    for (const input of [this.policyFilter, this.clusterFilter]) {
      input.addEventListener('input', () => this.refilter());
      input.addEventListener('keydown', (event) => {
        if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
        event.preventDefault();
        this.view.focus();
      });
    }
    this.render();
  }

  show(grid: PolicyGrid | undefined): void {
    if (grid === this.grid) return;
    this.grid = grid;
    this.render();
  }

  private refilter(): void {
    this.view.rewind();
    this.render();
  }

  private render(): void {
    const { grid = { wds: '', clusters: [], items: [], partial: true, warnings: [] } } = this;
    const table = tableOf(grid, {
      policies: this.policyFilter.value,
      clusters: this.clusterFilter.value,
      state: this.state,
    });
    const focused = byId('grid').contains(document.activeElement);
    this.view.show(table);
    if (focused && table.rows.length === 0) this.policyFilter.focus();
    for (const [state, chip] of this.chips) {
      // All seven would crowd the card, so those of health appear only when they have something to show.
      chip.hidden = !(state in LETTERS || table.counts.has(state) || state === this.state);
      setAttributes(chip, { 'aria-pressed': `${state === this.state}` });
      fill(chip, mark(state), `${STATE_NAMES[state]} `, h('b', {}, figure(table.counts.get(state) ?? 0)));
    }
    const policies = shownOf(table.rows.length, count(grid.items.length, 'policy', 'policies'), grid.items.length);
    const clusters = shownOf(table.columns.length, count(grid.clusters.length, 'cluster'), grid.clusters.length);
    fill(byId('totals'), this.grid && `${policies} · ${clusters}`);
    fill(byId('grid-empty'), table.rows.length === 0 && this.whyEmpty());
  }

  private whyEmpty(): string {
    if (this.grid === undefined) return 'Loading…';
    if (this.grid.items.length > 0) return 'No policy matches the filters.';
    return 'There are no BindingPolicies yet. Apply one, and it appears here.';
  }
}

function shownOf(shown: number, all: string, total: number): string {
  return shown === total ? all : `${figure(shown)} of ${all}`;
}
