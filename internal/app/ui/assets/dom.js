// The only way in which answers reach the document: as text nodes.

import { follow, selectedIn } from "./selection.js";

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
 * Says what an item of a list is about, so that it keeps its element while others come and go.
 * @template {HTMLElement} E
 * @param {string[]} key
 * @param {E} element
 */
export function keyed(key, element) {
  element.dataset.key = JSON.stringify(key);
  return element;
}

/**
 * What each part will show once its text is no longer selected.
 * @type {Map<Element, Element>}
 */
const held = new Map();
document.addEventListener("selectionchange", () => held.forEach((wanted, part) => update(part, wanted)));

/**
 * Gives a part these children, touching only what differs, which spares the focus and a screen reader.
 * Selected text stays selected, wherever it goes. If it would change or vanish, the part is held as it is, and marked.
 * @param {Element} part
 * @param {Child[]} children
 */
export const show = (part, ...children) => update(part, el("div", "", ...children));

/**
 * @param {Element} part
 * @param {Element} wanted
 */
function update(part, wanted) {
  const selected = selectedIn(part);
  const selectAgain = selected && follow(selected, part, wanted);
  const hold = Boolean(selected && !selectAgain);
  part.toggleAttribute("data-held", hold);
  if (hold) {
    held.set(part, wanted);
    return;
  }
  held.delete(part);
  patch(part, wanted);
  selectAgain?.();
}

/** @param {Node} node */
const kindOf = (node) => `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function patch(shown, wanted) {
  const spare = Map.groupBy([...shown.childNodes], kindOf);
  const pairs = [...wanted.childNodes].map((node) => ({ node, old: spare.get(kindOf(node))?.shift() }));
  for (const extra of [...spare.values()].flat()) extra.remove();
  let next = shown.firstChild;
  for (const { node, old } of pairs) {
    if (old && old === next) next = old.nextSibling;
    else shown.insertBefore(old ?? node, next);
    if (!old || old.isEqualNode(node)) continue;
    if (old instanceof Element && node instanceof Element) {
      copyAttributes(old, node);
      patch(old, node);
    } else old.nodeValue = node.nodeValue;
  }
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function copyAttributes(shown, wanted) {
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (name === "style" && shown instanceof HTMLElement) shown.style.cssText = value; // The page's policy refuses it as an attribute.
    else shown.setAttribute(name, value);
  }
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @param {string} text */
export const code = (text) => el("code", "", text);

/**
 * A name that may be long. It wraps, and past a few lines it scrolls.
 * @param {string} text
 */
export const long = (text) => el("code", "long", text);

// Past the palette, each hue is a golden angle from the last, so none comes twice.
const [paletteSize, goldenAngle] = [10, 137.508];
/** @type {Map<string, number>} */
const colours = new Map();

/**
 * A server keeps its colour for as long as the page is open.
 * @param {string} server
 */
export function colourOf(server) {
  if (!server) return "var(--bad)";
  if (!colours.has(server)) colours.set(server, colours.size);
  const n = colours.get(server) ?? 0;
  return n < paletteSize ? `var(--server-${n})` : `oklch(${n % 2 ? 0.5 : 0.84} 0.13 ${(n * goldenAngle) % 360})`;
}

/** @param {string} server */
export function serverName(server) {
  const name = el("code", "server", server || "no server");
  name.style.setProperty("--colour", colourOf(server));
  return name;
}
