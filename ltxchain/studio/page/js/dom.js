// Making and finding elements. Text only ever goes in as text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} [properties]
 * @param {...(Node | string | null)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null));
  return element;
}

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof (kind ?? HTMLElement))) throw new TypeError(`The page has no #${id} of that kind.`);
  return /** @type {Kind} */ (element);
}

/** @param {string} text @param {() => unknown} onclick @param {string} [className] @param {string} [icon] */
export function button(text, onclick, className = "", icon = undefined) {
  const element = make("button", { type: "button", className, onclick: () => void onclick() }, text);
  if (icon) element.dataset.icon = icon;
  return element;
}

/** A button that shows only an icon. @param {string} icon @param {string} label @param {() => unknown} onclick */
export function tool(icon, label, onclick) {
  return Object.assign(button("", onclick, "tool", icon), { ariaLabel: label, title: label });
}

/** A screen reader repeats text that is set again. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Across the strip, in shares of its width. @param {HTMLElement} element @param {number} start @param {number} [end] */
export function stretch(element, start, end = start) {
  element.style.setProperty("--start", String(start));
  element.style.setProperty("--end", String(end));
  return element;
}

/** For a screen reader. @param {string} text */
export function announce(text) {
  find("announcer").textContent = text;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Makes an element's children again, but only if what they show has changed, so that no click or focus is lost.
 * @param {Element} parent @param {unknown} data @param {() => (Node | null)[]} children
 */
export function refill(parent, data, children) {
  const signature = JSON.stringify(data);
  if (shown.get(parent) === signature) return;
  shown.set(parent, signature);
  parent.replaceChildren(...children().filter((child) => child !== null));
}

/**
 * Children that each stand for an id, and that outlast changes to the list.
 * @template {{element: HTMLElement}} Item
 */
export class KeyedList {
  /** @type {Map<string, Item>} */
  items = new Map();

  /** @param {Element} parent @param {(id: string) => Item} create */
  constructor(parent, create) {
    this.parent = parent;
    this.create = create;
  }

  /** @param {string[]} ids */
  arrange(ids) {
    const focused = document.activeElement;
    const wanted = new Map(ids.map((id) => [id, this.items.get(id) ?? this.create(id)]));
    for (const [id, item] of this.items) if (!wanted.has(id)) item.element.remove();
    this.items = wanted;
    let next = this.parent.firstElementChild;
    for (const { element } of wanted.values()) {
      if (element === next) next = element.nextElementSibling;
      else this.parent.insertBefore(element, next);
    }
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus();
    return [...wanted.values()];
  }
}

/**
 * Follows the pointer that has just gone down. `end` is told whether it was let go, and not cancelled.
 * @param {PointerEvent} down @param {(event: PointerEvent) => void} move @param {(isDone: boolean) => void} end
 */
export function drag(down, move, end) {
  const over = new AbortController();
  const options = { signal: over.signal };
  const finish = (/** @type {boolean} */ isDone) => {
    over.abort();
    end(isDone);
  };
  if (down.target instanceof Element) down.target.setPointerCapture(down.pointerId);
  addEventListener("pointermove", move, options);
  addEventListener("pointerup", () => finish(true), options);
  addEventListener("pointercancel", () => finish(false), options);
  addEventListener("keydown", (event) => event.key === "Escape" && finish(false), options);
}
