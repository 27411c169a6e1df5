// Building elements. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";

/** `h("p.hint", { title }, "text", child)`. The attributes are optional; `onclick` is a listener. */
export const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);

export const svg = (selector, ...rest) =>
  build((tag) => document.createElementNS(SVG, tag), selector, rest);

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(rest));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Replace the children. The keyboard's focus passes to the new element of the same `name`. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren(...present(children));
  if (focused && focused !== document.activeElement) {
    const twin = focused.name && parent.querySelector(`[name="${CSS.escape(focused.name)}"]`);
    const heir = focused.isConnected ? focused : twin || parent;
    if (heir === parent) parent.tabIndex = -1;
    heir.focus({ preventScroll: true });
  }
  return parent;
}
