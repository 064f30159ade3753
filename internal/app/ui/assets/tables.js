// Each table's key space, as a bar that can be explored.

import { ask } from "./api.js";
import { bucketsFor } from "./bar.js";
import { byId, code, el, inputById, serverName, show } from "./dom.js";
import { count, number } from "./format.js";

/** @import {Bar} from "./api.js" */
/** @typedef {(table: string, key: string) => void} Trace */

const mostShown = 12;
const systemTables = [".META.", ".CATALOG.", ".HISTORY."];

class TableView {
  /** @type {{key: string, regions: string}[]} */
  #zooms = [];
  /** @type {Bar | undefined} */
  #bar;
  #cursor = 0;
  #pointing = false;
  #error = "";

  #size = el("span", "quiet end", "reading…");
  #out = el("button", "small", "Zoom out");
  #strip = el("div", "bar");
  #caption = el("p", "quiet caption clip");

  /**
   * @param {string} name
   * @param {Trace} trace
   */
  constructor(name, trace) {
    this.name = name;
    this.trace = trace;
    this.element = el("div", "table", el("div", "line", el("h3", "clip", name), this.#size, this.#out), this.#strip, this.#caption);
    this.element.dataset.table = name;
    this.#out.hidden = true;
    this.#out.onclick = () => this.#zoomOut();

    const strip = Object.assign(this.#strip, { tabIndex: 0, role: "slider", ariaLabel: `Regions of ${name}`, ariaValueMin: "0" });
    strip.setAttribute("aria-describedby", "bar-help");
    strip.onkeydown = (event) => this.#press(event);
    strip.onpointerdown = strip.onpointermove = (event) => {
      const box = strip.getBoundingClientRect();
      this.#point(Math.floor(((event.clientX - box.left) / box.width) * strip.children.length));
    };
    strip.onclick = () => this.#choose();
    strip.onfocus = () => this.#point(this.#cursor);
    strip.onblur = strip.onpointerleave = () => {
      this.#pointing = strip.matches(":focus-visible");
      this.#describe();
    };
  }

  async refresh() {
    const zoom = this.#zooms.at(-1);
    const { value, error = "" } = await ask("bar", { table: this.name, ...zoom });
    if (zoom !== this.#zooms.at(-1)) return;
    [this.#bar, this.#error] = [value, error];
    this.#out.hidden = !zoom;
    show(this.#size, value && `${zoom ? "zoomed to " : ""}${count(value.regions, "region")}`);
    show(this.#strip, ...(value ? bucketsFor(this.#strip, value) : []));
    this.#describe();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const at = this.#cursor;
    /** @type {Record<string, number>} */
    const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, PageDown: at - 10, PageUp: at + 10, Home: 0, End: Infinity };
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in moves) this.#point(moves[event.key]);
    else if (event.key === "Enter" || event.key === " ") this.#choose();
    else if (event.key === "Escape") this.#zoomOut();
    else return;
    event.preventDefault();
  }

  /** @param {number} index */
  #point(index) {
    [this.#cursor, this.#pointing] = [index, true];
    this.#describe();
  }

  #choose() {
    const bucket = this.#bar?.buckets[this.#cursor];
    if (!bucket) return;
    if (bucket.regions === 1) return this.trace(this.name, bucket.start);
    this.#zooms.push({ key: bucket.start, regions: String(bucket.regions) });
    [this.#bar, this.#cursor] = [undefined, 0];
    this.refresh();
  }

  #zoomOut() {
    if (!this.#zooms.pop()) return;
    this.#strip.focus();
    this.#bar = undefined;
    this.refresh();
  }

  /** Tells of the bucket under the cursor, or else of the whole bar. */
  #describe() {
    if (!this.#bar) return show(this.#caption, el("span", "bad", this.#error));
    const { buckets, end } = this.#bar;
    const at = (this.#cursor = Math.max(0, Math.min(this.#cursor, buckets.length - 1)));
    [...this.#strip.children].forEach((cell, i) => cell.classList.toggle("cursor", i === at));
    const { start, regions, shares, rate } = buckets[at];
    const detail = el("span", "",
      shares.length === 1 ? serverName(shares[0].server) : "several servers",
      regions > 1 && ` · ${count(regions, "region")}`, rate > 0 && ` · ${number(rate)} requests/s`,
      " · ", ...range(start, buckets[at + 1]?.start ?? end));
    Object.assign(this.#strip, { ariaValueMax: String(buckets.length - 1), ariaValueNow: String(at), ariaValueText: detail.textContent });
    if (this.#pointing) return show(this.#caption, detail);
    const vacant = buckets.flatMap((bucket) => bucket.shares).reduce((sum, share) => sum + (share.server ? 0 : share.regions), 0);
    const notes = [
      vacant > 0 && el("span", "bad", `${count(vacant, "region")} with no server. `),
      buckets[0].regions > 1 && `Each stripe is ${count(buckets[0].regions, "region")}. `,
    ];
    show(this.#caption, ...notes, ...(this.#zooms.length ? range(buckets[0].start, end) : []));
  }
}

/**
 * @param {string} start
 * @param {string} end
 */
export function range(start, end) {
  return ["from ", start ? code(start) : "the start", " to ", end ? code(end) : "the end"];
}

/** The list of tables. It draws only a few, and the filter finds the rest. */
export class Tables {
  /** @type {string[]} */
  names = [];
  /** @type {Map<string, TableView>} */
  #views = new Map();
  #note = "";
  #trace;

  /** @param {Trace} trace */
  constructor(trace) {
    this.#trace = trace;
    inputById("filter").oninput = () => this.#arrange().forEach((view) => view.refresh());
    const recolour = () => {
      const heat = byId("colouring").querySelector("[value=heat]:checked") !== null;
      byId("tables").classList.toggle("by-heat", heat);
      byId("heat-legend").hidden = !heat;
    };
    byId("colouring").onchange = recolour;
    recolour();
  }

  /** Keeps the names that it has if the catalog cannot be read. */
  async list() {
    const { value, error } = await ask("tables");
    if (value) this.names = value.names ?? [];
    this.#note = value ? (value.more ? `Only the first ${number(this.names.length)} tables are listed; any can be traced.` : "") : `Cannot list the tables: ${error}.`;
    show(byId("table-names"), ...[...this.names, ...systemTables].map((name) => new Option("", name)));
    this.#arrange();
  }

  /** One at a time, which leaves the browser's few connections to the rest of the page. */
  async refresh() {
    for (const view of this.#views.values()) await view.refresh();
  }

  /** Returns the views that are new. */
  #arrange() {
    const wanted = inputById("filter").value.toLowerCase();
    const matches = [...this.names, ...systemTables].filter((name) => name.toLowerCase().includes(wanted));
    const before = this.#views;
    this.#views = new Map(matches.slice(0, mostShown).map((name) => [name, before.get(name) ?? new TableView(name, this.#trace)]));
    // The views that stay are not moved, which would take the focus from them.
    for (const [name, view] of before) if (!this.#views.has(name)) view.element.remove();
    const list = byId("tables");
    [...this.#views.values()].forEach(({ element }, i) => element.isConnected || list.insertBefore(element, list.children[i] ?? null));
    const hidden = matches.length - this.#views.size;
    show(byId("tables-note"), matches.length === 0 && "No table matches. ", hidden > 0 && `${count(hidden, "more table")}: filter to see them. `, this.#note);
    return [...this.#views.values()].filter((view) => !before.has(view.name));
  }
}
