// Adds to a counter of examples/objects/counter, with no package. It needs Node 18.
//
//   node count.mjs http://127.0.0.1:7602 pears 2
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const ATTEMPTS = 5;

/**
 * Every attempt has the same Idempotency-Key, so the method runs once.
 * @param {string} api
 * @param {{table: string, key: string, method: string}} query
 * @param {unknown} argument
 * @returns {Promise<unknown>}
 */
async function call(api, query, argument) {
  const request = { method: "POST", body: JSON.stringify(argument), headers: { "Idempotency-Key": randomUUID() } };
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const response = await fetch(`${api}/v1/call?${new URLSearchParams(query)}`, request).catch(() => null);
    if (response && response.status !== 503 && response.status !== 504) {
      const answer = await response.json();
      if (!response.ok) throw new Error(answer.message);
      return answer.reply;
    }
    await sleep(200 * attempt);
  }
  throw new Error(`no answer from ${api}`);
}

const [api, key, amount] = process.argv.slice(2);
console.log(await call(api, { table: "counter", key, method: "add" }, Number(amount)));
