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
 * Gives an element these children, touching only what differs, which spares a selection and a screen reader.
 * @param {Element} parent
 * @param {Child[]} children
 */
export const show = (parent, ...children) => patch(parent, el("div", "", ...children));

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function patch(shown, wanted) {
  const [have, want] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const extra of have.slice(want.length)) extra.remove();
  want.forEach((node, i) => {
    const old = have[i];
    if (!old) shown.appendChild(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof HTMLElement && node instanceof HTMLElement && old.tagName === node.tagName) {
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) {
        if (name === "style") old.style.cssText = value; // The page's policy refuses it as an attribute.
        else old.setAttribute(name, value);
      }
      patch(old, node);
    } else old.replaceWith(node);
  });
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
