// What the check found. It reads the whole index, so it runs only when somebody asks.
// Its result is about a moment that has passed, so it has no say in the header.

import { ask } from "./api.js";
import { byId, el, keyed, long, show } from "./dom.js";
import { count, moment, number } from "./format.js";

/** @import {Report} from "./api.js" */

/** @type {Report | undefined} */
let latest;

/** @param {"GET" | "POST"} method POST starts a check, unless one is running. */
export async function refreshCheck(method = "GET") {
  const { value, error } = await ask("check", {}, method);
  latest = value ?? latest;
  show(byId("check"), ...(latest ? outcome(latest) : []), error && el("span", "quiet", ` A check cannot be run: ${error}.`));
  if (!value) return;
  const { running, found, faults = [] } = value;
  byId("run-check").ariaDisabled = String(running);
  show(byId("faults"), ...faults.map(({ fault, table, region, detail }) =>
    keyed([fault, table, region], el("li", "", el("p", "line", el("span", "tag bad", fault), long(region || table)), el("p", "quiet", detail)))),
    found > faults.length && el("li", "quiet", `And ${number(found - faults.length)} more, which “rootmeta check” lists.`));
}

/** @param {Report} report */
function outcome({ running, finished, found, error }) {
  if (!finished) return [el("span", "quiet", running ? "Checking…" : "Verifies that the index covers each key once, and matches what is served and stored.")];
  const words = error ? `The check failed: ${error}` : found > 0 ? `Found ${count(found, "fault")}` : "No faults";
  return [
    el("strong", error || found > 0 ? "bad" : "good", words), el("span", "quiet", ` at ${moment(finished)}.`),
    found > 0 && el("span", "quiet", " Run it again to see what has been mended since."),
  ];
}
