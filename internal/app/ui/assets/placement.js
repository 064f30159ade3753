// The standing rules, whether the balancer is paused, and what the planner would change next, and why.

import { ask } from "./api.js";
import { byId, code, el, keyed, long, serverName, show } from "./dom.js";
import { number } from "./format.js";
import { range } from "./bar.js";

export async function refreshPlacement() {
  const { value, error } = await ask("placement");
  const list = byId("placement");
  for (const part of [list, byId("paused")]) part.classList.toggle("old", !value);
  if (!value) return list.children.length || show(list, el("li", "quiet", error));
  const { paused, pins = [], steps = [], more } = value;
  byId("paused").hidden = !paused;
  show(list,
    paused && keyed(["paused"], el("li", "", el("strong", "warn", "The balancer is paused."), el("p", "quiet",
      "Until ", code("rootmeta balance --resume"), ", only the plans that a pin or a drain calls for are carried out."))),
    ...pins.map(({ table, start, end, server, zone, alone }) => keyed(["pin", table, start], el("li", "",
      el("p", "line", el("span", "tag", "pin"), long(table), server ? serverName(server) : `zone ${zone}`),
      el("p", "quiet long", ...range(start, end), alone && ", alone")))),
    ...steps.map(({ kind, table, to, reason }) => keyed([kind, table, to], el("li", "",
      el("p", "line", el("span", paused ? "tag" : "tag warn", kind), long(table), to && serverName(to)), el("p", "quiet", reason)))),
    steps.length === 0 && el("li", "quiet", "The planner would change nothing."),
    more > 0 && el("li", "quiet", `And ${number(more)} more.`));
}
