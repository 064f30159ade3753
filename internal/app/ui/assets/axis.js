// The keys under a bar: the start of as many buckets as there is room for.

import { el } from "./dom.js";

/** @import {Bar} from "./api.js" */

// A letter of a tick's font in page.css, and the space around each key.
const [letterPixels, paddingPixels] = [6.7, 12];
// A longer key is shortened, rather than crowd out its neighbours.
const wholeLetters = 10;

/**
 * Returns a tick for every few buckets.
 * @param {Bar} bar
 * @param {number} pixels the bar's width
 */
export function ticksFor({ buckets }, pixels) {
  if (!pixels || buckets.every((bucket) => !bucket.start)) return [];
  const keys = buckets.map((bucket) => [...(bucket.start || "start")]);
  const letters = Math.min(wholeLetters, Math.max(...keys.map((key) => key.length)));
  const bucketPixels = pixels / buckets.length;
  const step = Math.min(buckets.length, Math.ceil((letters * letterPixels + paddingPixels) / bucketPixels));
  const room = Math.floor((step * bucketPixels - paddingPixels) / letterPixels);
  return [...keys.keys()].filter((i) => i % step === 0 && i + step <= keys.length).map((i) => {
    const shared = Math.max(sharedLetters(keys[i], keys[i - step]), sharedLetters(keys[i], keys[i + step]));
    const tick = Object.assign(el("span", buckets[i].start ? "tick" : "tick open", shorten(keys[i], shared, room)), { title: buckets[i].start });
    tick.style.left = `${(100 * i) / buckets.length}%`;
    tick.style.width = `${(100 * step) / buckets.length}%`;
    return tick;
  });
}

/**
 * @param {string[]} key
 * @param {string[]} [other]
 */
function sharedLetters(key, other = []) {
  const differs = key.findIndex((letter, i) => letter !== other[i]);
  return differs < 0 ? key.length : differs;
}

/**
 * Keeps the letters that tell a key from its neighbours: with room for 8, customer-0042-eu beside customer-0057-eu is …-0042-….
 * @param {string[]} key
 * @param {number} shared how many of its first letters a neighbour has too
 * @param {number} room
 */
function shorten(key, shared, room) {
  if (key.length <= room) return key.join("");
  const from = shared < room - 2 ? 0 : Math.min(shared - Math.floor((room - 2) / 2), key.length - room + 1);
  const rest = from > 0 ? ["…", ...key.slice(from)] : key;
  return (rest.length > room ? [...rest.slice(0, room - 1), "…"] : rest).join("");
}
