// One table's key space, as a bar that can be explored. The selection and the zoom are keys, so they outlast a split or a merge.

import { ask } from "./api.js";
import { ticksFor } from "./axis.js";
import { bucketOf, bucketsFor, range } from "./bar.js";
import { byId, el, serverName, show } from "./dom.js";
import { count, number } from "./format.js";
import { methodTable } from "./methods.js";
import { unselect } from "./selection.js";

/** @import {Bar, Facts, Method, Parked} from "./api.js" */
/** @typedef {(table: string, key: string) => void} Trace */
/** @typedef {{key: string, end: string}} Zoom */

// On such a screen the path is far from the bars, and there is no pointer to hover with.
const handheld = matchMedia("(max-width: 980px), (pointer: coarse)");

export class TableView {
  /** @type {Zoom[]} */
  #zooms = []; // those of the bar that is drawn
  #wantedZooms = this.#zooms;
  /** @type {Bar | undefined} */
  #bar;
  #selected = ""; // a key, as an order
  /** @type {string | undefined} */
  #traced;
  #pointing = false;
  #error = "";

  #size = el("span", "quiet end", "reading…");
  #out = el("button", "small", "Zoom out");
  #toKey = el("button", "small to-key", "Zoom to key");
  #toPath = el("button", "small to-path", "Show path");
  #facts = el("span", "quiet facts");
  #strip = el("div", "bar");
  #axis = Object.assign(el("div", "axis"), { ariaHidden: "true" });
  #caption = el("p", "quiet caption long");
  #methods = el("div", "methods");

  /**
   * @param {string} name
   * @param {Trace} trace
   */
  constructor(name, trace) {
    this.name = name;
    this.trace = trace;
    this.element = el("div", "table",
      el("div", "line", el("h3", "long", name), this.#facts, this.#size, this.#toPath, this.#toKey, this.#out),
      this.#strip, this.#axis, this.#caption, this.#methods);
    this.element.dataset.table = name;
    this.#out.hidden = this.#toKey.hidden = this.#toPath.hidden = true;
    this.#toPath.onclick = () => byId("path-section").scrollIntoView();
    this.#toKey.onclick = () => this.#zoomToKey();
    this.#out.onclick = () => this.#zoomOut();

    const strip = Object.assign(this.#strip, { tabIndex: 0, role: "slider", ariaLabel: `Regions of ${name}`, ariaValueMin: "0" });
    strip.setAttribute("aria-describedby", "bar-help");
    strip.onkeydown = (event) => this.#press(event);
    strip.onpointerdown = strip.onpointermove = (event) => {
      const box = strip.getBoundingClientRect();
      this.#point(Math.floor(((event.clientX - box.left) / box.width) * strip.children.length));
    };
    strip.onclick = () => {
      this.#point(this.#cursor); // A finger has left by now, and the caption is to stay.
      this.#choose();
    };
    strip.onfocus = () => {
      this.#pointing = true;
      this.#describe();
    };
    strip.onblur = strip.onpointerleave = () => {
      this.#pointing = strip.matches(":focus-visible");
      this.#describe();
    };
    new ResizeObserver(() => this.#label()).observe(strip);
  }

  get #cursor() {
    return this.#bar ? Math.max(0, bucketOf(this.#bar, this.#selected)) : 0;
  }

  /**
   * @param {Facts} facts
   * @param {Method[]} methods
   * @param {Parked[]} parked
   * @param {string | undefined} traced the order of the traced key, if it is in this table
   */
  annotate({ kind, group, base }, methods, parked, traced) {
    show(this.#facts, base && `view of ${base}`, kind && el("span", "tag", kind === "own" ? "own state" : kind), group && ` group ${group}`,
      ...parked.flatMap(({ method }) => [" ", el("span", "tag bad", `${method} is parked`)]));
    show(this.#methods, methods.length > 0 && methodTable(methods));
    this.#traced = traced;
    this.#toPath.hidden = traced === undefined || !handheld.matches;
    this.#describe();
  }

  async refresh() {
    const zooms = this.#wantedZooms;
    const zoom = zooms.at(-1);
    const { value, error = "", passing } = await ask("bar", { table: this.name, ...zoom });
    if (zooms !== this.#wantedZooms) return;
    this.#error = error;
    this.#strip.classList.toggle("old", Boolean(passing));
    if (passing) {
      this.#wantedZooms = this.#zooms;
      return this.#describe();
    }
    [this.#bar, this.#zooms] = [value, zooms];
    this.#out.hidden = !zoom;
    show(this.#size, value && `${zoom ? "zoomed to " : ""}${count(value.regions, "region")}`);
    show(this.#strip, ...(value ? bucketsFor(this.#strip, value) : []));
    this.#label();
    this.#describe();
  }

  #label() {
    show(this.#axis, ...(this.#bar ? ticksFor(this.#bar, this.#strip.clientWidth) : []));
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
    const buckets = this.#bar?.buckets ?? [];
    this.#selected = buckets[Math.max(0, Math.min(index, buckets.length - 1))]?.order ?? this.#selected;
    this.#pointing = true;
    this.#describe();
  }

  #choose() {
    const bucket = this.#bar?.buckets[this.#cursor];
    if (!bucket || this.#zooms !== this.#wantedZooms) return;
    if (bucket.regions > 1) {
      this.#zoomIn();
      return;
    }
    this.trace(this.name, bucket.start);
    if (!handheld.matches) byId("find").scrollIntoView({ block: "nearest" });
  }

  /**
   * Returns whether it got there. If not, the bar stays as it was.
   * @param {Zoom[]} zooms
   */
  async #zoomTo(zooms) {
    unselect(this.element);
    this.#wantedZooms = zooms;
    await this.refresh();
    return this.#zooms === zooms;
  }

  /** Returns whether there was more to see at the cursor. */
  async #zoomIn() {
    const [bar, at] = [this.#bar, this.#cursor];
    if (!bar || bar.buckets[at].regions === 1) return false;
    return this.#zoomTo([...this.#zooms, { key: bar.buckets[at].start, end: bar.buckets[at + 1]?.start ?? bar.end }]);
  }

  async #zoomToKey() {
    this.#selected = this.#traced ?? "";
    this.#strip.focus();
    if (await this.#zoomTo([])) while (await this.#zoomIn());
  }

  #zoomOut() {
    if (this.#wantedZooms.length === 0) return;
    this.#strip.focus();
    this.#zoomTo(this.#wantedZooms.slice(0, -1));
  }

  /** Tells of the bucket under the cursor, or else of the whole bar. */
  #describe() {
    if (!this.#bar) return show(this.#caption, el("span", "bad", this.#error));
    const [{ buckets, end, endOrder }, at, traced] = [this.#bar, this.#cursor, this.#traced];
    const sought = traced === undefined || (endOrder && traced >= endOrder) ? -1 : bucketOf(this.#bar, traced);
    this.#toKey.hidden = traced === undefined || buckets[sought]?.regions === 1;
    [...this.#strip.children].forEach((cell, i) => {
      cell.classList.toggle("cursor", i === at);
      cell.classList.toggle("sought", i === sought);
    });
    const { start, regions, shares, rate } = buckets[at];
    const detail = el("span", "",
      shares.length === 1 ? serverName(shares[0].server) : "several servers",
      regions > 1 && ` · ${count(regions, "region")}`, rate > 0 && ` · ${number(rate)} requests/s`,
      " · ", ...range(start, buckets[at + 1]?.start ?? end));
    Object.assign(this.#strip, { ariaValueMax: String(buckets.length - 1), ariaValueNow: String(at), ariaValueText: detail.textContent });
    const old = this.#error && el("span", "bad", `This is old: ${this.#error}. `);
    if (this.#pointing) return show(this.#caption, detail, old && " · ", old);
    const vacant = buckets.flatMap((bucket) => bucket.shares).reduce((sum, share) => sum + (share.server ? 0 : share.regions), 0);
    const notes = [
      old,
      vacant > 0 && el("span", "bad", `${count(vacant, "region")} with no server. `),
      buckets[0].regions > 1 && `Each stripe is ${count(buckets[0].regions, "region")}. `,
    ];
    show(this.#caption, ...notes, ...(this.#zooms.length ? range(buckets[0].start, end) : []));
  }
}
