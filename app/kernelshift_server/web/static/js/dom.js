// Describing elements, and bringing the document in line with a description. An element that is
// described again stays, with its focus and a click in progress. A string only ever becomes a text
// node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = ["value", "checked", "open"]; // The user changes these too.

export class Description {
  constructor(namespace, selector, rest) {
    this.namespace = namespace;
    this.selector = selector;
    this.attributes = rest[0]?.constructor === Object ? rest.shift() : {};
    this.children = rest;
  }
}

/**
 * `h("p.hint", { title }, "text", child)`. The attributes are optional. `onclick` is a listener,
 * `created` is called with a new element, and `key` tells an element from its siblings.
 */
export const h = (selector, ...rest) => new Description(null, selector, rest);
export const svg = (selector, ...rest) => new Description(SVG, selector, rest);

const childrenOf = new WeakMap();
const attributesOf = new WeakMap();

/** `afterEvent` is called after each listener. */
export function render(parent, content, afterEvent = () => {}) {
  const focusPath = [];
  for (let node = document.activeElement; parent.contains(node); node = node.parentNode)
    focusPath.push(node);
  const created = [];
  patchChildren(parent, [content], { afterEvent, created });

  // When the focused element goes, the keyboard carries on from the nearest one that is left.
  const heir = focusPath.find((node) => node.isConnected);
  if (heir && heir !== document.activeElement) {
    if (heir !== focusPath[0] && !heir.hasAttribute("tabindex")) heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  }
  for (const tell of created) tell();
}

/** A child is known by its place among the nested lists, so a gap does not move the others. */
function identified(children, list = "", found = new Map()) {
  children.forEach((child, i) => {
    if (Array.isArray(child)) identified(child, `${list}${i}.`, found);
    else if (child instanceof Description)
      found.set(`${list}${child.attributes.key ?? i} ${child.selector}`, child);
    else if (child || child === 0) found.set(`${list}${i}`, String(child));
  });
  return found;
}

function patchChildren(parent, children, context) {
  const wanted = identified(children);
  const nodes = childrenOf.get(parent) ?? new Map();
  childrenOf.set(parent, nodes);
  for (const [id, node] of nodes) {
    if (wanted.has(id)) continue;
    node.remove();
    nodes.delete(id);
  }
  let next = parent.firstChild;
  for (const [id, child] of wanted) {
    if (!nodes.has(id)) nodes.set(id, create(child, context));
    const node = nodes.get(id);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Description) patch(node, child, context);
    else if (node.data !== child) node.data = child;
  }
}

function create(child, { created }) {
  if (!(child instanceof Description)) return new Text();
  const [tag, ...classes] = child.selector.split(".");
  const element = child.namespace
    ? document.createElementNS(child.namespace, tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (child.attributes.created) created.push(() => child.attributes.created(element));
  return element;
}

function patch(element, { attributes, children }, context) {
  const before = attributesOf.get(element) ?? {};
  attributesOf.set(element, attributes);
  patchChildren(element, children, context); // A list needs its options before its value.
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (name === "key" || name === "created") continue;
    if (name.startsWith("on")) element[name] = value ? listener(value, context) : null;
    else if (name === "style")
      for (const entry of Object.entries(value ?? {})) element.style.setProperty(...entry);
    else if (PROPERTIES.includes(name) && element.localName !== "option") {
      if (element[name] !== (value ?? "")) element[name] = value ?? "";
    } else if (value === before[name]) continue;
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

const listener =
  (listen, { afterEvent }) =>
  (event) => {
    listen(event);
    afterEvent();
  };
