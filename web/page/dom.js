// Building and updating elements. A string only ever becomes a text node.

/** @typedef {Node | string | false | null | undefined} Child Anything but a node or text is left out. */

/**
 * @param {string} selector A tag and its classes, as in `span.badge.good`.
 * @param {Child[]} children
 */
export function make(selector, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  element.append(...nodes(children));
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, string>} attributes
 */
export function having(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {T}
 */
export function find(selector, within = document) {
  const element = within.querySelector(selector);
  if (!element) throw new Error(`the page has no ${selector}`);
  return /** @type {T} */ (element);
}

/**
 * Gives `parent` these children, touching only what differs, so that an update disturbs neither
 * selected text nor a screen reader.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const [old, wanted] = [[...parent.childNodes], nodes(children)];
  old.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, position) => {
    const current = old[position];
    if (!current) parent.appendChild(node);
    else if (current.isEqualNode(node)) return;
    else if (isSameShell(current, node)) update(current, ...node.childNodes);
    else current.replaceWith(node);
  });
}

/**
 * Makes a change, and scrolls so that `element` stays where it is on the screen whatever grew or shrank above it.
 * @param {Element | undefined} element
 * @param {() => void} change
 */
export function inPlace(element, change) {
  const before = element?.getBoundingClientRect().top ?? 0;
  change();
  if (element?.isConnected) scrollBy(0, element.getBoundingClientRect().top - before);
}

/** @type {(a: Node, b: Node) => boolean} */
const isSameShell = (a, b) => a instanceof Element && a.cloneNode().isEqualNode(b.cloneNode());

/** @type {(children: Child[]) => Node[]} */
const nodes = (children) =>
  children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
