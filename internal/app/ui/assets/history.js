// The past of the traced region.

import { ask } from "./api.js";
import { byId, code, el, keyed, long, show } from "./dom.js";
import { moment } from "./format.js";

/** @import {Ancestor, Change} from "./api.js" */

// The history is written a little after a change, so an answer that lacks it is asked for again.
const mostTries = 3;

/** @type {{query?: object, epoch?: number, tries: number}} */
let shown = { tries: 0 };

/**
 * Reading the history is costly, so it is read only when the key or its route has changed.
 * @param {{table: string, key: string}} [query]
 * @param {number} [epoch]
 */
export async function refreshHistory(query, epoch) {
  if (query !== shown.query || !epoch) byId("history").classList.remove("old");
  if (query !== shown.query) show(byId("history"), el("p", "quiet", "Reading…"));
  if (query !== shown.query || epoch !== shown.epoch) shown = { query, epoch, tries: 0 };
  if (!query || !epoch) return show(byId("history"), el("p", "quiet", "No region is traced."));
  const mine = shown;
  if (mine.tries >= mostTries) return;
  const { value, error, passing } = await ask("history", { table: query.table, key: query.key });
  if (mine !== shown) return;
  if (passing && byId("history").querySelector(".tree")) return byId("history").classList.add("old");
  byId("history").classList.remove("old");
  if (!value) return show(byId("history"), el("p", "quiet", `Cannot read the history: ${error}.`));
  mine.tries = value.current ? mostTries : mine.tries + 1;
  show(byId("history"),
    value.events ? el("ol", "list", ...value.events.map(change)) : el("p", "quiet", "No change is remembered."),
    el("h3", "", "Ancestry"), tree([value.ancestry]));
}

/** @param {Change} change */
function change({ time, event, region, server, reason }) {
  const item = el("li", "event",
    el("time", "quiet", moment(time)), el("span", "", el("span", event === "failover" ? "tag warn" : "tag", event)),
    el("span", "", server && code(server), el("span", "quiet", server ? ` · ${reason}` : reason)));
  return keyed([time, event, region], Object.assign(item, { title: region }));
}

/**
 * @param {Ancestor[]} ancestors
 * @returns {HTMLElement}
 */
function tree(ancestors) {
  return el("ul", "tree", ...ancestors.map(({ region, origin, parents }) => {
    const words = { create: "created with its table", split: "split from", merge: "merged from" }[origin];
    return keyed([region], el("li", "", el("p", "line", long(region), words && el("span", "quiet end", words)), parents && tree(parents)));
  }));
}
