// What the traced object holds.

import { ask } from "./api.js";
import { byId, code, el, keyed, long, show } from "./dom.js";
import { bytes, count, moment, number } from "./format.js";
import { selectedIn } from "./selection.js";

/** @import {Excerpt, FirstFew, Posted} from "./api.js" */
/** @import {Child} from "./dom.js" */

/** @type {{table: string, key: string} | undefined} */
let sought;
let answered = false;
let asking = false;

/**
 * Shows an object, or with no query none.
 * @param {{table: string, key: string}} [query]
 */
export async function refreshObject(query) {
  const body = byId("object");
  byId("object-section").hidden = !query && !selectedIn(body);
  if (query !== sought) {
    [sought, answered, asking] = [query, false, false];
    show(byId("object-note"));
    show(body, el("p", "quiet", "Reading…"));
  }
  if (!query || asking) return;
  asking = true;
  const { value, error, passing } = await ask("object", { table: query.table, key: query.key });
  if (query !== sought) return;
  asking = false;
  const old = Boolean(passing && answered);
  body.classList.toggle("old", old);
  show(byId("object-note"), error && el("span", "bad", `${old ? "This is old" : "It cannot be read"}: ${error}.`));
  if (old) return;
  answered = Boolean(value);
  if (!value) return show(body);
  const { alarm, parked = [], entries, timers, pending, failed } = value;
  const isOwn = (/** @type {Posted} */ { table, key }) => table === query.table && key.text === query.key;
  show(body,
    ...parked.map(({ method, until }) => keyed([method], el("p", "parked bad full",
      "Its method ", code(method), ` is parked until ${moment(until)}, since a process ended while it ran. `,
      "A new build, or ", code("rootmeta object resume"), ", ends that sooner."))),
    el("div", "", ...part("entries", "Entries", entries, ({ name, value }) => keyed([name.text], el("li", "entry", excerpt(name), excerpt(value))))),
    el("div", "",
      ...part("timers", "Timers", timers, (m) => posted(m, "due", isOwn(m))),
      alarm && el("p", "alarm", `Its alarm is set for ${moment(alarm)}.`),
      ...part("pending", "Pending messages and tasks", pending, (m) => posted(m, "due", isOwn(m))),
      ...part("failed", "Failed", failed, (m) => posted(m, "failed", isOwn(m)))));
}

/**
 * @template T
 * @param {string} className
 * @param {string} title
 * @param {FirstFew<T>} list
 * @param {(item: T) => Node} draw
 * @returns {Child[]}
 */
function part(className, title, { items = [], more }, draw) {
  const size = more ? `the first ${number(items.length)}` : items.length ? number(items.length) : "none";
  const list = Object.assign(el("ul", `list ${className}`, ...items.map(draw)), { ariaLabel: title, tabIndex: 0 });
  return [keyed([title], el("h3", "", title, " ", el("span", "quiet", size))), items.length > 0 && keyed([title], list)];
}

/** @param {Excerpt} excerpt */
const excerpt = ({ text, bytes: size }) => el("div", "", long(text), Boolean(size) && el("span", "quiet", `… ${bytes(size ?? 0)} in all`));

/**
 * @param {Posted} posted
 * @param {string} verb says what its time is
 * @param {boolean} own whether it is addressed to the object itself
 */
function posted({ id, task, method, table, key, name, argument, time, attempts, error }, verb, own) {
  const facts = [`id ${id}`, `${verb} ${moment(time)}`, attempts > 0 && count(attempts, "failed attempt")].filter(Boolean);
  return keyed([id], el("li", "",
    el("p", "", task && el("span", "tag", "task"), task && " ", el("strong", "", code(method)),
      ...(task || own ? [] : [" to ", brief(key), " of ", code(table)]), ...(name.text ? [", named ", brief(name)] : [])),
    el("p", "quiet", facts.join(" · ")),
    excerpt(argument),
    error.text && el("p", "bad long", error.text, Boolean(error.bytes) && "…")));
}

/** @param {Excerpt} excerpt */
const brief = ({ text, bytes: size }) => code(size ? `${text}…` : text);
