// The state of the cluster as a whole: what is wrong, the servers, and the running procedures.

import { ask } from "./api.js";
import { byId, code, colourOf, el, keyed, long, serverName, show } from "./dom.js";
import { count, duration, moment, number } from "./format.js";

/** @import {Overview, Parked, Procedure} from "./api.js" */

let heard = "";

/** @type {Parked[]} */
export let parked = [];

export async function refreshOverview() {
  const { value, error } = await ask("overview");
  document.body.classList.toggle("stale", !value);
  if (!value) {
    showHealth("bad", "Out of touch");
    return show(byId("notices"), notice("This page is out of date.", `The cause: ${error}. ${heard && `It was last updated at ${moment(heard)}. `}It keeps trying.`));
  }
  heard = new Date().toISOString();
  parked = value.parked ?? [];
  show(byId("node"), `${value.node} · ${value.version}`);
  showSummary(value);
  showServers(value);
  showProcedures(value);
}

/**
 * @param {string} headline
 * @param {string} detail
 */
const notice = (headline, detail) => keyed([headline], el("p", "notice", el("strong", "", headline), " ", detail));

/**
 * @param {string} tone
 * @param {string} text
 */
function showHealth(tone, text) {
  byId("health").className = tone;
  if (byId("health").textContent !== text) byId("health").textContent = text; // No selection may hold this back.
  document.title = tone === "good" ? "rootmeta" : `${text} · rootmeta`;
}

/** @param {Overview} overview */
function showSummary({ master, connected, problems = [], servers = [] }) {
  const up = servers.filter((s) => s.role === "regionserver" && s.state !== "dead").length;
  const dead = servers.filter((s) => s.state === "dead").length;
  if (!master) showHealth("bad", "No master");
  else if (problems.length > 0) showHealth("bad", "Not healthy");
  else if (dead > 0) showHealth("warn", `${count(up, "region server")} up, ${count(dead, "server")} dead`);
  else showHealth(up > 0 ? "good" : "bad", `${count(up, "region server")} up`);
  show(byId("notices"),
    !master && notice("There is no master.", "Lookups, reads and writes go on, but nothing splits, moves or fails over until one is elected."),
    problems.length > 0 && notice("The cluster is not healthy:", `${problems.join("; ")}.`),
    !connected && notice("This node is cut off from ZooKeeper.", "It shows the members and the root pointer that it last saw."));
}

/** @param {Overview} overview */
function showServers({ servers = [], ofMean = {}, version, master }) {
  const most = (/** @type {"regions" | "rate" | "load"} */ field) => Math.max(field === "regions" ? 1 : 10, ...servers.map((s) => s[field]));
  const full = { regions: most("regions"), rate: most("rate"), load: most("load") };
  show(byId("servers"), ...servers.flatMap((s) => {
    const serves = s.role === "regionserver";
    const notes = [s.group && `group ${s.group}`, s.zone && `zone ${s.zone}`, serves && s.weight > 0 && s.weight !== 1 && `weight ${s.weight}`, s.version !== version && s.version].filter(Boolean).join(" · ");
    /** @param {keyof full} field */
    const gauge = (field) => {
      if (!serves || s.state === "dead") return el("td", "number");
      if (field !== "regions" && !master) return el("td", "number quiet", "unknown");
      const meter = el("div", "meter");
      meter.style.setProperty("--colour", colourOf(s.server));
      meter.style.setProperty("--full", `${(100 * s[field]) / full[field]}%`);
      return el("td", "number", number(s[field]), meter, field === "load" && s.server in ofMean && el("p", "quiet of-mean", `${ofMean[s.server].toFixed(2)}× mean`));
    };
    const row = el("tr", "",
      el("td", "", serves ? serverName(s.server) : code(s.server), " ", !serves && el("span", "tag", s.role), " ",
        s.state !== "up" && el("span", s.state === "dead" ? "tag bad" : "tag warn", s.state), el("p", "quiet", notes),
        s.trouble && el("p", "warn", `It ${s.trouble}.`)),
      gauge("regions"), gauge("rate"), gauge("load"));
    // A build's name can be long, so it has the table's whole width.
    const build = s.build && el("tr", "build", Object.assign(el("td", "quiet", `build ${s.build}`), { colSpan: 4 }));
    return [keyed([s.role, s.server], row), build && keyed(["build", s.server], build)];
  }));
}

/** @param {Overview} overview */
function showProcedures({ master, procedures = [], running }) {
  const more = running - procedures.length;
  show(byId("procedures"), ...procedures.map(procedure),
    running === 0 && el("li", "quiet", master ? "Nothing is changing." : "Unknown while there is no master."),
    more > 0 && el("li", "quiet", `And ${number(more)} more.`));
}

/** @param {Procedure} procedure */
function procedure({ kind, table, region, step, reason, waiting, seconds, progress, total }) {
  return keyed([kind, table, region], el("li", "",
    el("p", "line", el("span", "tag", kind), long(region || table), el("span", "quiet end", duration(seconds))),
    el("p", "quiet", [step, reason].filter(Boolean).join(" · ")),
    waiting && el("p", "warn", `Waiting: ${waiting}`),
    total > 1 && Object.assign(el("progress", ""), { max: total, value: progress, ariaLabel: "Regions done" })));
}
