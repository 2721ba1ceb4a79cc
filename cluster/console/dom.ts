export type Child = Node | string | false | undefined;

/** Strings become text nodes, so no text can turn into markup. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  setAttributes(element, attributes);
  element.append(...present(children));
  return element;
}

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  const element = document.getElementById(id);
  if (element === null) throw new Error(`The page has no element #${id}.`);
  return element as T;
}

export function setAttributes(element: Element, attributes: Record<string, string>): void {
  for (const [name, value] of Object.entries(attributes)) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

/** Leaves equal content alone, so that a refresh neither drops selected text nor makes a screen reader repeat it. */
export function fill(parent: Element, ...children: Child[]): void {
  const wanted = present(children).map((child) => (typeof child === 'string' ? new Text(child) : child));
  const { childNodes } = parent;
  const differs = wanted.some((child, at) => !child.isEqualNode(childNodes.item(at)));
  if (differs || wanted.length !== childNodes.length) parent.replaceChildren(...wanted);
}

/** One element's children, each kept for as long as its key is shown. */
export class Keyed<View extends { readonly element: HTMLElement }> {
  private views = new Map<string, View>();

  constructor(
    private readonly parent: Element,
    private readonly make: (key: string) => View,
  ) {}

  get(key: string): View | undefined {
    return this.views.get(key);
  }

  /** Shows these keys in this order. Moving an element takes its focus away, so the others move round that one. */
  show(keys: readonly string[]): void {
    const views = new Map(keys.map((key) => [key, this.views.get(key) ?? this.make(key)]));
    for (const [key, { element }] of this.views) if (!views.has(key)) element.remove();
    this.views = views;
    let next = this.parent.firstElementChild;
    for (const { element } of views.values()) {
      if (element === next || element.contains(document.activeElement)) next = element.nextElementSibling;
      else this.parent.insertBefore(element, next);
    }
  }
}

function present(children: readonly Child[]): (Node | string)[] {
  return children.filter((child): child is Node | string => Boolean(child));
}

/** A browser that blocks storage throws on each use of it. The console then works on, and remembers nothing. */
export function stored<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}
