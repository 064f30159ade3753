// The list of tables and views. It draws only a few, and the filter finds the rest.

import { ask } from "./api.js";
import { byId, inputById, show } from "./dom.js";
import { count, number } from "./format.js";
import { parked } from "./overview.js";
import { selectedIn } from "./selection.js";
import { TableView } from "./table.js";

/** @import {Facts, Method, Path} from "./api.js" */
/** @import {Trace} from "./table.js" */

const mostShown = 12;
const systemTables = [".META.", ".CATALOG.", ".HISTORY."];

export class Tables {
  /** @type {string[]} */
  #names = [];
  /** @type {Map<string, TableView>} */
  #views = new Map(); // those that the filter hides too, which keep their zoom
  /** @type {TableView[]} */
  #shown = [];
  /** @type {Map<string, Facts>} */
  #facts = new Map();
  /** @type {Method[]} */
  #methods = [];
  /** @type {Path | undefined} */
  #path;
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

  /** The table to trace until the reader names one. It is no view, since a view may have lost its base. */
  get first() {
    return this.#names.find((name) => !this.#facts.get(name)?.base) ?? ".CATALOG.";
  }

  /** Keeps the names that it has if the catalog cannot be read. */
  async list() {
    const { value, error } = await ask("tables");
    if (value) [this.#names, this.#facts] = [value.names ?? [], new Map(Object.entries(value.facts))];
    this.#note = value ? (value.more ? `Only the first ${number(this.#names.length)} tables are listed; any can be traced.` : "") : `Cannot list the tables: ${error}.`;
    show(byId("table-names"), ...[...this.#names, ...systemTables].map((name) => new Option("", name)));
    this.#arrange();
  }

  /** Keeps the figures that it has if there are no new ones. */
  async measure() {
    const { value, error } = await ask("methods");
    if (value) this.#methods = value.methods ?? [];
    show(byId("methods-note"),
      !value && this.#methods.length > 0 && `The figures of methods are old: ${error}.`,
      value?.silent && `The figures of methods leave out ${value.silent.join(", ")}, which did not answer. `,
      value?.more && `Only the first ${number(this.#methods.length)} methods are shown.`);
    this.#arrange().forEach((view) => view.refresh());
  }

  /** One at a time, which leaves the browser's few connections to the rest of the page. */
  async refresh() {
    for (const view of this.#shown) await view.refresh();
  }

  /** @param {Path} [path] */
  mark(path) {
    this.#path = path;
    this.#arrange().forEach((view) => view.refresh());
  }

  /** Returns the views that are new. */
  #arrange() {
    const wanted = inputById("filter").value.toLowerCase();
    // A table is not taken from under the reader: not by others that crowd it out, nor, while it is selected, by a drop.
    const selected = this.#shown.filter(({ element }) => selectedIn(element)).map(({ name }) => name);
    const focused = this.#shown.find(({ element }) => element.contains(document.activeElement))?.name;
    const all = new Set([...this.#names, ...selected.filter((name) => !systemTables.includes(name)), ...systemTables]);
    for (const name of this.#views.keys()) if (!all.has(name)) this.#views.delete(name);
    const matches = [...all].filter((name) => name.toLowerCase().includes(wanted));
    const last = this.#path?.steps.at(-1);
    const traced = [this.#path?.asked, last?.table];
    const before = this.#shown;
    this.#shown = matches.filter((name, i) => i < mostShown || [...traced, ...selected, focused].includes(name)).map((name) => {
      const view = this.#views.get(name) ?? new TableView(name, this.#trace);
      this.#views.set(name, view);
      const isOwn = (/** @type {{table: string}} */ { table }) => table === name;
      view.annotate(this.#facts.get(name) ?? {}, this.#methods.filter(isOwn), parked.filter(isOwn), traced.includes(name) ? last?.order : undefined);
      return view;
    });
    // The views that stay are not moved, which would take the focus from them.
    for (const view of before) if (!this.#shown.includes(view)) view.element.remove();
    const list = byId("tables");
    this.#shown.forEach(({ element }, i) => element.isConnected || list.insertBefore(element, list.children[i] ?? null));
    const hidden = matches.length - this.#shown.length;
    show(byId("tables-note"), matches.length === 0 && "No table matches. ", hidden > 0 && `${count(hidden, "more table")}: filter to see them. `, this.#note);
    return this.#shown.filter((view) => !before.includes(view));
  }
}
