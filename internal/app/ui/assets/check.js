// What the check finds. It reads the whole index, so it runs only when somebody asks.

import { ask } from "./api.js";
import { byId, el, long, show } from "./dom.js";
import { count, moment, number } from "./format.js";

/** The number that the last check found. */
export let faultsFound = 0;

/** @param {"GET" | "POST"} method POST starts a check, unless one is running. */
export async function refreshCheck(method = "GET") {
  const { value, error } = await ask("check", {}, method);
  if (!value) return show(byId("check"), el("span", "quiet", error));
  faultsFound = value.found;
  const { running, finished, found, faults = [] } = value;
  byId("run-check").ariaDisabled = String(running);
  show(byId("faults"), ...faults.map(({ fault, table, region, detail }) =>
    el("li", "", el("p", "line", el("span", "tag bad", fault), long(region || table)), el("p", "quiet", detail))),
    found > faults.length && el("li", "quiet", `And ${number(found - faults.length)} more, which “rootmeta check” lists.`));
  if (!finished) {
    return show(byId("check"), el("span", "quiet", running ? "Checking…" : "Verifies that the index covers each key once, and matches what is served and stored."));
  }
  const outcome = value.error ? `The check failed: ${value.error}` : found > 0 ? `Found ${count(found, "fault")}` : "No faults";
  show(byId("check"), el("strong", value.error || found > 0 ? "bad" : "good", outcome), el("span", "quiet", ` at ${moment(finished)}`));
}
