// The state of the cluster as a whole: what is wrong, the servers, and the running procedures.

import { ask } from "./api.js";
import { faultsFound } from "./check.js";
import { byId, code, colourOf, el, long, serverName, show } from "./dom.js";
import { count, duration, moment, number } from "./format.js";

/** @import {Overview, Procedure, Server} from "./api.js" */

let heard = "";

export async function refreshOverview() {
  const { value, error } = await ask("overview");
  document.body.classList.toggle("stale", !value);
  if (!value) {
    showHealth("bad", "Out of touch");
    return show(byId("notices"), notice("This page is out of date.", `The cause: ${error}. ${heard && `It was last updated at ${moment(heard)}. `}It keeps trying.`));
  }
  heard = new Date().toISOString();
  show(byId("node"), `${value.node} · ${value.version}`);
  showSummary(value);
  showServers(value);
  showProcedures(value);
}

/**
 * @param {string} headline
 * @param {string} detail
 */
const notice = (headline, detail) => el("p", "notice", el("strong", "", headline), " ", detail);

/**
 * @param {string} tone
 * @param {string} text
 */
function showHealth(tone, text) {
  byId("health").className = tone;
  show(byId("health"), text);
  document.title = tone === "good" ? "rootmeta" : `${text} · rootmeta`;
}

/** @param {Overview} overview */
function showSummary({ master, connected, problems = [], servers = [] }) {
  const up = servers.filter((s) => s.role === "regionserver" && s.state !== "dead").length;
  const dead = servers.filter((s) => s.state === "dead").length;
  if (!master) showHealth("bad", "No master");
  else if (problems.length > 0) showHealth("bad", "Not healthy");
  else if (faultsFound > 0) showHealth("warn", `The last check found ${count(faultsFound, "fault")}`);
  else if (dead > 0) showHealth("warn", `${count(up, "region server")} up, ${count(dead, "server")} dead`);
  else showHealth(up > 0 ? "good" : "bad", `${count(up, "region server")} up`);
  show(byId("notices"),
    !master && notice("There is no master.", "Lookups, reads and writes go on, but nothing splits, moves or fails over until one is elected."),
    problems.length > 0 && notice("Not every region is served:", `${problems.join("; ")}.`),
    !connected && notice("This node is cut off from ZooKeeper.", "It shows the members and the root pointer that it last saw."));
}

/** @param {Overview} overview */
function showServers({ servers = [], version, master }) {
  const most = { regions: Math.max(1, ...servers.map((s) => s.regions)), rate: Math.max(10, ...servers.map((s) => s.rate)) };
  show(byId("servers"), ...servers.flatMap((s) => {
    const serves = s.role === "regionserver";
    const notes = [s.group && `group ${s.group}`, s.zone && `zone ${s.zone}`, serves && s.weight > 0 && s.weight !== 1 && `weight ${s.weight}`, s.version !== version && s.version].filter(Boolean).join(" · ");
    /** @param {"regions" | "rate"} field */
    const gauge = (field) => {
      if (!serves || s.state === "dead") return el("td", "number");
      if (field === "rate" && !master) return el("td", "number quiet", "unknown");
      const meter = el("div", "meter");
      meter.style.setProperty("--colour", colourOf(s.server));
      meter.style.setProperty("--full", `${(100 * s[field]) / most[field]}%`);
      return el("td", "number", number(s[field]), meter);
    };
    const row = el("tr", "",
      el("td", "", serves ? serverName(s.server) : code(s.server), " ", !serves && el("span", "tag", s.role), " ",
        s.state !== "up" && el("span", s.state === "dead" ? "tag bad" : "tag warn", s.state), el("p", "quiet", notes),
        s.trouble && el("p", "warn", `It ${s.trouble}.`)),
      gauge("regions"), gauge("rate"), el("td", "number", serves && s.state !== "dead" && ofMean(s, servers)));
    // A build's name can be long, so it has the table's whole width.
    return [row, s.build && el("tr", "build", Object.assign(el("td", "quiet", `build ${s.build}`), { colSpan: 4 }))];
  }));
}

/**
 * Returns a server's load as a multiple of its share, or nothing in a group that is all but idle.
 * @param {Server} server
 * @param {Server[]} servers
 */
function ofMean({ group, load, weight }, servers) {
  const peers = servers.filter((s) => s.role === "regionserver" && s.state !== "dead" && s.group === group);
  const [loads, weights] = peers.reduce(([l, w], s) => [l + s.load, w + (s.weight || 1)], [0, 0]);
  return loads >= 10 && `${((load / (weight || 1)) * (weights / loads)).toFixed(2)}×`;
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
  return el("li", "",
    el("p", "line", el("span", "tag", kind), long(region || table), el("span", "quiet end", duration(seconds))),
    el("p", "quiet", [step, reason].filter(Boolean).join(" · ")),
    waiting && el("p", "warn", `Waiting: ${waiting}`),
    total > 1 && Object.assign(el("progress", ""), { max: total, value: progress, ariaLabel: "Regions done" }));
}
