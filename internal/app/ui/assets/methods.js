// What a table's methods have done in the last minute, on all servers.

import { code, el, keyed } from "./dom.js";
import { count, duration, number } from "./format.js";

/** @import {Method} from "./api.js" */

const headings = ["Runs/s", "Errors", "Mean", "Longest"];

/** @param {Method[]} methods */
export function methodTable(methods) {
  const heading = (/** @type {string} */ className, /** @type {string} */ text) => Object.assign(el("th", className, text), { scope: "col" });
  return el("table", "",
    el("thead", "", el("tr", "", heading("", "Method, in the last minute"), ...headings.map((text) => heading("number", text)))),
    el("tbody", "", ...methods.map(row)));
}

/** @param {Method} method */
function row({ method, rate, runs, errors, seconds, longest }) {
  const cells = [
    Object.assign(el("td", "number", runs > 0 && rate < 0.1 ? "<0.1" : number(rate)), { title: count(runs, "run") }),
    Object.assign(el("td", errors > 0 ? "number bad" : "number", number(errors)), { title: `of ${count(runs, "run")}` }),
    ...[seconds / runs, longest].map((time) => el("td", "number", runs > 0 ? (time < 0.001 ? `${number(time * 1e6)} µs` : duration(time)) : "–")),
  ];
  return keyed([method], el("tr", runs > 0 ? "" : "quiet", el("td", "", code(method)), ...cells));
}
