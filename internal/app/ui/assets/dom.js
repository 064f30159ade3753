// The only way in which answers reach the document: as text nodes.

/** @typedef {Node | string | false | undefined} Child */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...present(children));
  return element;
}

/**
 * Replaces an element's children only if they differ, which spares a selection and a screen reader.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const next = [...el("div", "", ...children).childNodes];
  if (next.length !== parent.childNodes.length) parent.replaceChildren(...next);
  else next.forEach((node, i) => node.isEqualNode(parent.childNodes[i]) || parent.childNodes[i].replaceWith(node));
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @param {string} text */
export const code = (text) => el("code", "", text);

/**
 * A name on one line, which shows whole on hovering.
 * @param {string} text
 */
export const clipped = (text) => Object.assign(el("code", "clip", text), { title: text });

const paletteSize = 10;
/** @type {Map<string, number>} */
const colours = new Map();

/**
 * A server keeps its colour for as long as the page is open.
 * @param {string} server
 */
export function colourOf(server) {
  if (!server) return "var(--bad)";
  if (!colours.has(server)) colours.set(server, colours.size % paletteSize);
  return `var(--server-${colours.get(server)})`;
}

/** @param {string} server */
export function serverName(server) {
  const name = el("code", "server", server || "no server");
  name.style.setProperty("--colour", colourOf(server));
  return name;
}
