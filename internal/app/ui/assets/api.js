// What the node answers, and how to ask. Every key and name arrives escaped, as the commands show it.

/**
 * @typedef {{role: string, server: string, state: string, group: string, version: string, trouble: string, regions: number, rate: number,
 *   zone: string, weight: number, load: number, build: string}} Server
 * @typedef {{kind: string, table: string, region: string, step: string, reason: string, waiting: string,
 *   seconds: number, progress: number, total: number}} Procedure
 * @typedef {{node: string, version: string, master: string, connected: boolean, problems?: string[], servers?: Server[],
 *   procedures?: Procedure[], running: number, ofMean?: Record<string, number>, parked?: Parked[]}} Overview
 * @typedef {{table: string, method: string}} Parked
 * @typedef {{start: string, order: string, regions: number, shares: {server: string, regions: number}[], rate: number}} Bucket
 * @typedef {{regions: number, buckets: Bucket[], end: string, endOrder: string}} Bar
 * @typedef {{table: string, order: string, region: string, start: string, end: string, server: string,
 *   epoch: number, micros: number, error?: string}} Step
 * @typedef {{state: string, reason: string, rows: number, bytes: number, rate: number, journal: number, image: number,
 *   followers?: {server: string, behind: number}[], micros: number, error?: string}} Owner
 * @typedef {{region: string, origin: string, parents?: Ancestor[]}} Ancestor
 * @typedef {{time: string, event: string, region: string, server: string, reason: string}} Change
 * @typedef {{running: boolean, finished?: string, found: number, error?: string,
 *   faults?: {fault: string, table: string, region: string, detail: string}[]}} Report
 * @typedef {{asked: string, steps: Step[], owner?: Owner, object: boolean}} Path
 * @typedef {{kind?: string, group?: string, base?: string}} Facts
 * @typedef {{table: string, method: string, rate: number, runs: number, errors: number, seconds: number, longest: number}} Method
 * @typedef {{text: string, bytes?: number}} Excerpt
 * @typedef {{id: string, task: boolean, method: string, table: string, key: Excerpt, name: Excerpt, argument: Excerpt,
 *   time: string, attempts: number, error: Excerpt}} Posted
 * @typedef {{alarm?: string, parked?: {method: string, until: string}[], entries: FirstFew<{name: Excerpt, value: Excerpt}>, timers: FirstFew<Posted>,
 *   pending: FirstFew<Posted>, failed: FirstFew<Posted>}} Contents
 * @typedef {{paused: boolean, pins?: {table: string, start: string, end: string, server: string, zone: string, alone: boolean}[],
 *   steps?: {kind: string, table: string, to: string, reason: string}[], more: number}} Placement
 * @typedef {{
 *   overview: Overview, tables: {names?: string[], facts: Record<string, Facts>, more: boolean}, bar: Bar, path: Path, placement: Placement,
 *   history: {events?: Change[], ancestry: Ancestor, current: boolean}, check: Report,
 *   object: Contents, methods: {methods?: Method[], more: boolean, silent?: string[]},
 * }} Answers
 */

/**
 * @template T
 * @typedef {{items?: T[], more: boolean}} FirstFew
 */

const refreshMillis = 2000;
const timeoutMillis = { overview: 8000, other: 50_000 };

/**
 * Asks the node. It never throws: a failure is a message to show. After one that may pass, the last answer is worth keeping.
 * @template {keyof Answers} K
 * @param {K} what
 * @param {Record<string, string>} [query]
 * @returns {Promise<{value: Answers[K], error?: undefined, passing?: undefined} | {value?: undefined, error: string, passing: boolean}>}
 */
export async function ask(what, query = {}, method = "GET") {
  // The page's own address may hold a password, which fetch refuses.
  const url = new URL(`api/${what}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  try {
    const signal = AbortSignal.timeout(what === "overview" ? timeoutMillis.overview : timeoutMillis.other);
    const reply = await fetch(url, { method, signal });
    const passing = reply.status >= 500;
    if (reply.headers.get("Content-Type") !== "application/json") return { error: (await reply.text()).trim() || reply.statusText, passing };
    const body = await reply.json();
    return reply.ok ? { value: body } : { error: body.message, passing };
  } catch {
    return { error: "no reply from the node that serves this page", passing: true };
  }
}

/**
 * Calls refresh now, and again a while after each call ends, for as long as the page is in view.
 * @param {() => Promise<unknown>} refresh
 */
export async function keepFresh(refresh) {
  for (;;) {
    await refresh().catch(reportError);
    await new Promise((resume) => setTimeout(resume, refreshMillis));
    if (document.hidden) await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}
