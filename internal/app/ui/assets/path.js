// The way to a key: the root pointer names the server of -ROOT-, a row there names a region of
// .META., and a row there names the key's region.

import { ask } from "./api.js";
import { ticksFor } from "./axis.js";
import { bucketOf, bucketsFor, range } from "./bar.js";
import { byId, code, el, keyed, long, serverName, show } from "./dom.js";
import { bytes, count, duration, number } from "./format.js";
import { refreshHistory } from "./history.js";
import { refreshObject } from "./object.js";
import { unselect } from "./selection.js";

/** @import {Bar, Owner, Path, Step} from "./api.js" */

const levels = [
  { title: "Root pointer", purpose: "names the server of -ROOT-" },
  { title: "-ROOT-", purpose: "names a region of .META." },
  { title: ".META.", purpose: "names the key’s region" },
];

/** @type {{table: string, key: string, tell: (path?: Path) => void} | undefined} */
let sought;
/**
 * The path that is drawn. It stays until there is another to draw.
 * @type {Path | undefined}
 */
let found;
/** @type {typeof sought} */
let foundFor;
/** @type {typeof sought} */
let shownObject;
/**
 * The bars along the path. That of a large table is slow to come, and the path does not wait for it.
 * @type {Map<string, Bar>}
 */
const bars = new Map();
/** @type {Set<string>} */
const awaitedBars = new Set();

/**
 * Follows another key from now on.
 * @param {string} table
 * @param {string} key
 * @param {(path?: Path) => void} tell is given each answer
 */
export function seek(table, key, tell) {
  sought = { table, key, tell };
  for (const id of ["path-section", "object-section", "history"]) unselect(byId(id));
  document.body.classList.add("seeking");
  return refreshPath();
}

export async function refreshPath() {
  const query = sought;
  if (!query) return;
  const { value, error, passing } = await ask("path", { table: query.table, key: query.key });
  if (query !== sought) return;
  document.body.classList.remove("seeking");
  const old = Boolean(passing && found);
  for (const id of ["verdict", "path"]) byId(id).classList.toggle("old", old);
  show(byId("path-note"), ...(old && query !== foundFor ? [...subjectOf(query.table, query.key), ` cannot be traced: ${error}. Below is the last trace.`] : []));
  if (old) return byId("object").classList.add("old");
  [found, foundFor] = [value, query];
  query.tell(found);
  // While the path is broken nothing says what the key is, so an object that is shown stays, and says why it is old.
  const broken = value && !value.owner;
  if (!broken || query !== shownObject) shownObject = value?.object ? query : undefined;
  refreshObject(shownObject);
  if (!value) {
    show(byId("verdict"), el("span", "bad", error));
    show(byId("path"));
    return refreshHistory();
  }
  const { steps, owner } = value;
  show(byId("verdict"), ...verdict(query.key, value));
  draw(steps, owner);
  for (const table of bars.keys()) if (!steps.some((step) => step.table === table)) bars.delete(table);
  for (const { table } of steps) refreshBar(table);
  await refreshHistory(query, steps[steps.length - 1].epoch);
}

/** @param {string} table */
async function refreshBar(table) {
  if (awaitedBars.has(table)) return;
  awaitedBars.add(table);
  const { value, passing } = await ask("bar", { table });
  awaitedBars.delete(table);
  if (value) bars.set(table, value);
  else if (!passing) bars.delete(table);
  if (found) draw(found.steps, found.owner);
}

/**
 * @param {string} table
 * @param {string} key
 */
const subjectOf = (table, key) => [key ? code(key) : "The first key", " of ", code(table)];

/**
 * Names the owner, or else the highest level at which the path breaks.
 * @param {string} key
 * @param {Path} path
 */
function verdict(key, { asked, steps, owner }) {
  const last = steps[steps.length - 1];
  const subject = [...subjectOf(asked, key), ...(asked === last.table ? [] : [", a view of ", code(last.table), ","])];
  const broken = steps.findIndex((step) => step.error);
  if (broken >= 0) return [...subject, el("span", "bad", ` cannot be looked up: ${levels[broken].title} does not answer.`)];
  const where = [" The region runs ", ...range(last.start, last.end), "."];
  if (!last.server) return [...subject, el("span", "bad", " has no server."), ...where];
  const serves = owner?.state === "serving" || owner?.state === "idle";
  return [...subject, " is on ", serverName(last.server), serves ? "." : el("span", "bad", ", which is not serving it."), ...where];
}

/**
 * @param {Step[]} steps
 * @param {Owner} [owner]
 */
function draw(steps, owner) {
  const strips = steps.map(strip);
  const pointer = { element: el("div", "pointer", "root-region-server"), x: 50 };
  const rows = steps.map((step, i) => {
    const from = strips[i - 1] ?? pointer;
    return level(String(i + 1), levels[i], Boolean(step.error), [from.element, link(from.x, strips[i].x)], named(step));
  });
  const { table } = steps[steps.length - 1];
  const bar = bars.get(table);
  const size = bar?.regions;
  const axis = el("div", "axis", ...(bar ? ticksFor(bar, byId("path").querySelector(".drawing")?.clientWidth ?? 0) : []));
  const end = { title: table, purpose: size ? (size > 1 ? `one of ${number(size)} regions` : "its only region") : "" };
  show(byId("path"), ...rows, level("→", end, !owner || Boolean(owner.error), [strips[steps.length - 1].element, axis], state(owner)));
}

/**
 * Returns a table's bar with the sought region marked, and where that is, in per cent.
 * @param {Step} step
 */
function strip({ table, order }) {
  const element = el("div", "bar");
  const bar = bars.get(table);
  if (!bar) return { element, x: 50 };
  const at = bucketOf(bar, order);
  element.append(...bucketsFor(element, bar));
  element.children[at]?.classList.add("sought");
  return { element, x: (100 * (at + 0.5)) / bar.buckets.length };
}

/**
 * @param {number} from
 * @param {number} to
 */
function link(from, to) {
  const [svg, line] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  line.setAttribute("d", `M${from} 0V50H${to}V100`);
  svg.append(line);
  return el("div", "link", svg);
}

/**
 * @param {string} mark
 * @param {{title: string, purpose: string}} words
 * @param {boolean} failed
 * @param {Node[]} drawing
 * @param {Node[]} answer
 */
function level(mark, { title, purpose }, failed, drawing, answer) {
  return keyed([mark], el("li", failed ? "level failed" : "level",
    el("div", "title", Object.assign(el("span", "mark", mark), { ariaHidden: "true" }), el("h3", "", title), el("p", "quiet", purpose)),
    Object.assign(el("div", "drawing", ...drawing), { ariaHidden: "true" }),
    el("div", "answer", ...answer)));
}

/** @param {number} micros */
const took = (micros) => el("span", "quiet end", duration(micros / 1e6));

/** @param {Step} step */
function named({ region, server, epoch, micros, error }) {
  if (error) return [el("p", "bad", error)];
  return [
    el("p", "line", el("span", "arrow", "↳"), serverName(server), el("span", "quiet", `epoch ${epoch}`), micros >= 50 && took(micros)),
    el("p", "line quiet", long(region)),
  ];
}

/** @param {Owner} [owner] */
function state(owner) {
  if (!owner) return [];
  if (owner.error) return [el("p", "bad", owner.error)];
  const tone = { serving: "good", idle: "good", sealed: "warn", changing: "warn" }[owner.state] ?? "bad";
  const load = el("span", "quiet", `${number(owner.rate)} requests/s`);
  const facts = [count(owner.rows, "row"), bytes(owner.bytes), `journal ${owner.journal}`, `image ${owner.image}`];
  return [
    el("p", "line", el("span", `tag ${tone}`, owner.state), owner.state === "serving" && load, took(owner.micros)),
    el("p", "quiet", owner.reason || facts.join(" · ")),
    ...(owner.followers ?? []).map((f) => el("p", "quiet", `followed by ${f.server}, ${number(f.behind)} behind`)),
  ];
}
