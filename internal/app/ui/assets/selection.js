// The text that the reader has selected, and how to find it again after a part of the page is redrawn.

/** @typedef {{texts: Text[], start: number, end: number}} Selected the offsets are in the first and the last text */

/** @param {Node} root */
function textsOf(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = root instanceof Text ? [root] : [];
  while (walker.nextNode()) texts.push(/** @type {Text} */ (walker.currentNode));
  return texts;
}

/**
 * Returns the whole selection, if some of its text is in a part.
 * @param {Element} part
 * @returns {Selected | undefined}
 */
export function selectedIn(part) {
  const selection = getSelection();
  const range = selection?.rangeCount ? selection.getRangeAt(0) : undefined;
  if (!range || range.collapsed || !range.intersectsNode(part)) return undefined;
  const from = (/** @type {Text} */ text) => (text === range.startContainer ? range.startOffset : 0);
  const to = (/** @type {Text} */ text) => (text === range.endContainer ? range.endOffset : text.length);
  // A triple click reaches into the next block, past the blanks between the two.
  const texts = textsOf(range.commonAncestorContainer)
    .filter((text) => range.intersectsNode(text) && from(text) < to(text) && (part.contains(text) || text.data.trim()));
  if (!texts.some((text) => part.contains(text))) return undefined;
  return { texts, start: from(texts[0]), end: to(texts[texts.length - 1]) };
}

/**
 * Ends a selection in a part, for when the reader asks that part to show something else.
 * @param {Element} part
 */
export function unselect(part) {
  if (selectedIn(part)) getSelection()?.removeAllRanges();
}

/**
 * Equal words about another region or server are not the same text.
 * @param {Text} text
 */
const identity = (text) => `${text.parentElement?.closest("[data-key]")?.getAttribute("data-key")}\n${text.data}`;

/**
 * Looks for the selected text in what a part is about to show.
 * @param {Selected} selected
 * @param {Element} part
 * @param {Element} wanted
 * @returns {(() => void) | undefined} selects that text again once the part shows it; nothing if the text would be lost
 */
export function follow({ texts, start, end }, part, wanted) {
  const inside = texts.filter((text) => part.contains(text));
  const [first, last] = [texts[0], texts[texts.length - 1]];
  const [beginsInside, endsInside] = [part.contains(first), part.contains(last)];
  const [sought, offered] = [inside.map(identity), textsOf(wanted).map(identity)];
  const fits = (/** @type {number} */ at) => sought.every((text, i) => text === offered[at + i]) &&
    (beginsInside || at === 0) && (endsInside || at + sought.length === offered.length);
  const was = textsOf(part).indexOf(inside[0]);
  const [at] = [...offered.keys()].filter(fits).sort((a, b) => Math.abs(a - was) - Math.abs(b - was));
  if (at === undefined) return undefined;
  return () => {
    const shown = textsOf(part);
    const [from, to] = [beginsInside ? shown[at] : first, endsInside ? shown[at + sought.length - 1] : last];
    const now = selectedIn(part);
    const intact = now?.texts[0] === from && now.texts.at(-1) === to && now.start === start && now.end === end;
    if (intact) return; // Setting it would disturb a drag.
    getSelection()?.setBaseAndExtent(from, start, to, end);
  };
}
