// Reads the row of each key on standard input, straight from the server that owns it.
//
//   npm install
//   echo apple | node get.js 127.0.0.1:7600 fruit
//
// It keeps the routes that it is given, and asks again only when a server refuses one.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client, credentials, status } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

/** @typedef {{table: string, start: Buffer, end: Buffer, server: string, epoch: string}} Route */
/** @typedef {{version: string, columns: {name: string, value: Buffer}[]}} Row */
/** @typedef {import("@grpc/grpc-js").ServiceError} ServiceError */
/** @typedef {import("@grpc/proto-loader").ServiceDefinition} Service */

const CALL_MS = 2000;
const PAUSE_MS = 100;
const GIVE_UP_MS = 30_000;
// A read is safe to repeat, so it is repeated after silence as well as after a refusal.
const RETRIED = [status.FAILED_PRECONDITION, status.UNAVAILABLE, status.DEADLINE_EXCEEDED, status.UNKNOWN];

const protocol = loadSync(["rootmeta/v1/gateway.proto", "rootmeta/v1/rows.proto"], {
  includeDirs: [fileURLToPath(new URL("../../proto", import.meta.url))],
  longs: String, // An epoch has 64 bits.
  defaults: true,
});

/** @type {Map<string, Client>} */
const connections = new Map();

/**
 * @template Reply
 * @param {string} address
 * @param {string} service
 * @param {string} name
 * @param {object} request
 * @returns {Promise<Reply>}
 */
function call(address, service, name, request) {
  const method = /** @type {Service} */ (protocol[`rootmeta.v1.${service}`])[name];
  const connection = connections.get(address) ?? new Client(address, credentials.createInsecure(), {
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.enable_http_proxy": 0,
  });
  connections.set(address, connection);
  return new Promise((resolve, reject) => {
    connection.makeUnaryRequest(method.path, method.requestSerialize, method.responseDeserialize, request,
      { deadline: Date.now() + CALL_MS },
      (error, reply) => (error ? reject(error) : resolve(/** @type {Reply} */ (reply))));
  });
}

class Table {
  /** A list will do for a few regions; keep many in a sorted map. @type {Route[]} */
  #routes = [];

  /**
   * @param {string} node any node of the cluster
   * @param {string} name
   */
  constructor(node, name) {
    this.node = node;
    this.name = name;
  }

  /**
   * @param {Buffer} key
   * @param {string} refusedEpoch of the route that did not work, or "0"
   * @returns {Promise<Route>}
   */
  async locate(key, refusedEpoch) {
    this.#routes = this.#routes.filter((r) => r.epoch !== refusedEpoch);
    const held = this.#routes.find((r) => r.start.compare(key) <= 0 && (r.end.length === 0 || key.compare(r.end) < 0));
    if (held) return held;
    /** @type {{routes: Route[]}} */
    const { routes: [route] } = await call(this.node, "Gateway", "Locate", { table: this.name, keys: [key], refusedEpoch });
    console.error(`Locate(refused_epoch ${refusedEpoch}): ${route.server}, epoch ${route.epoch}`);
    this.#routes.unshift(route); // in front of any older route that it overlaps
    return route;
  }

  /**
   * @param {Buffer} key
   * @returns {Promise<Row | null>} null if there is no such row
   */
  async get(key) {
    const giveUp = Date.now() + GIVE_UP_MS;
    for (let refused = "0"; ; await sleep(PAUSE_MS)) {
      /** @type {Route | undefined} */
      let route;
      try {
        route = await this.locate(key, refused);
        return await call(route.server, "Rows", "Get", { target: { table: route.table, key, epoch: route.epoch } });
      } catch (thrown) {
        const error = /** @type {ServiceError} */ (thrown);
        if (route && error.code === status.NOT_FOUND) return null;
        if (!RETRIED.includes(error.code) || Date.now() > giveUp) throw error;
        console.error(`${status[error.code]}: ${error.details}`);
        refused = route?.epoch ?? refused;
      }
    }
  }
}

if (process.argv.length !== 4) {
  console.error("usage: node get.js HOST:PORT TABLE < KEYS");
  process.exit(2);
}
const table = new Table(process.argv[2], process.argv[3]);
try {
  for await (const key of createInterface({ input: process.stdin })) {
    if (key === "") continue;
    const row = await table.get(Buffer.from(key));
    const columns = row && Object.fromEntries(row.columns.map((c) => [c.name, c.value.toString()]));
    console.log(JSON.stringify({ key, columns }));
  }
} catch (error) {
  console.error(/** @type {Error} */ (error).message);
  process.exit(1);
}
