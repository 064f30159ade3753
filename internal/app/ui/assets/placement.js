// The standing rules, and what the planner would change next, and why.

import { ask } from "./api.js";
import { byId, el, long, serverName, show } from "./dom.js";
import { number } from "./format.js";
import { range } from "./bar.js";

export async function refreshPlacement() {
  const { value, error } = await ask("placement");
  const list = byId("placement");
  list.classList.toggle("old", !value);
  if (!value) return list.children.length || show(list, el("li", "quiet", error));
  const { pins = [], steps = [], more } = value;
  show(list,
    ...pins.map(({ table, start, end, server, zone, alone }) => el("li", "",
      el("p", "line", el("span", "tag", "pin"), long(table), server ? serverName(server) : `zone ${zone}`),
      el("p", "quiet long", ...range(start, end), alone && ", alone"))),
    ...steps.map(({ kind, table, to, reason }) => el("li", "",
      el("p", "line", el("span", "tag warn", kind), long(table), to && serverName(to)), el("p", "quiet", reason))),
    steps.length === 0 && el("li", "quiet", "The planner would change nothing."),
    more > 0 && el("li", "quiet", `And ${number(more)} more.`));
}
