import { byId, fill, h, Keyed, setAttributes } from './dom.js';
import type { ActorDetail, ListedObject } from './wire.js';
import { figure, typeOf } from './words.js';

const PAGE = 20;

/** One page of a policy's objects. Each is a button that asks for its explanation. */
export class ObjectList {
  private offset = 0;
  private matching = 0;
  private readonly filter = byId<HTMLInputElement>('object-filter');
  private readonly items = new Keyed(byId('objects'), (key) => this.itemFor(JSON.parse(key) as ListedObject));

  constructor(
    private readonly onTurn: () => void,
    private readonly onChoose: (object: ListedObject) => void,
  ) {
    this.filter.addEventListener('input', () => this.turn(0));
    byId('previous').addEventListener('click', () => this.offset > 0 && this.turn(this.offset - PAGE));
    byId('next').addEventListener('click', () => this.hasMore && this.turn(this.offset + PAGE));
  }

  get query(): string {
    const page = { limit: `${PAGE}`, offset: `${this.offset}`, match: this.filter.value.trim() };
    return new URLSearchParams(page).toString();
  }

  reset(): void {
    this.offset = 0;
    this.filter.value = '';
  }

  show(actor: ActorDetail | undefined): void {
    const listed = actor?.state.objects as ListedObject[] | undefined;
    // During an upgrade, a replica of an older version sends them all.
    const page = actor?.matching === undefined ? listed?.slice(this.offset, this.offset + PAGE) : listed;
    this.matching = actor?.matching ?? listed?.length ?? 0;
    const lastOffset = Math.max(0, Math.ceil(this.matching / PAGE) - 1) * PAGE;
    if (page && this.offset > lastOffset) return this.turn(lastOffset);
    const focused = byId('objects').contains(document.activeElement);
    this.items.show(
      (page ?? []).map(({ group, resource, namespace, name }) => JSON.stringify({ group, resource, namespace, name })),
    );
    if (focused && document.activeElement === document.body) this.filter.focus();
    const last = this.offset + (page?.length ?? 0);
    const range = `${figure(this.offset + 1)}–${figure(last)} of ${figure(this.matching)}`;
    fill(byId('range'), page === undefined ? 'Not known' : page.length === 0 ? 'None' : range);
    // Not `disabled`, which would drop the focus on the last page.
    setAttributes(byId('previous'), { 'aria-disabled': `${this.offset === 0}` });
    setAttributes(byId('next'), { 'aria-disabled': `${!this.hasMore}` });
  }

  private get hasMore(): boolean {
    return this.offset + PAGE < this.matching;
  }

  private turn(offset: number): void {
    this.offset = offset;
    this.onTurn();
  }

  private itemFor(object: ListedObject): { element: HTMLElement } {
    const name = object.namespace ? `${object.namespace}/${object.name}` : object.name;
    const button = h(
      'button',
      { type: 'button', title: `Explain ${typeOf(object)} ${name}` },
      h('span', { class: 'text' }, name),
      h('span', { class: 'type' }, typeOf(object)),
    );
    button.addEventListener('click', () => this.onChoose(object));
    return { element: h('li', {}, button) };
  }
}
