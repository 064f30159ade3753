// Draws a run of regions as a bar.

import { code, colourOf, el } from "./dom.js";

/** @import {Bar, Bucket} from "./api.js" */

const denseBuckets = 40;
const hottestRate = 10_000;

/**
 * Stacks the servers of a bucket, each as high as its share. Those that go unnamed are grey.
 * @param {Bucket} bucket
 */
function byServer({ shares, regions }) {
  let reached = 0;
  const bands = shares.map((share) => `${colourOf(share.server)} 0 ${(100 * (reached += share.regions)) / regions}%`);
  return `linear-gradient(${bands.join(", ")}, var(--cold) 0)`;
}

/**
 * The scale is logarithmic, and the same for every bar.
 * @param {Bucket} bucket
 */
function byHeat({ rate }) {
  const heat = Math.round(200 * Math.min(1, Math.log1p(rate) / Math.log1p(hottestRate)));
  return heat <= 100 ? `color-mix(in oklab, var(--warm) ${heat}%, var(--cold))` : `color-mix(in oklab, var(--hot) ${heat - 100}%, var(--warm))`;
}

/**
 * Returns an element for each bucket.
 * @param {HTMLElement} element the bar that they are for
 * @param {Bar} bar
 */
export function bucketsFor(element, bar) {
  element.classList.toggle("dense", bar.buckets.length > denseBuckets);
  return bar.buckets.map((bucket) => {
    const cell = el("span", bucket.shares.some((share) => !share.server) ? "bucket vacant" : "bucket");
    cell.style.setProperty("--by-server", byServer(bucket));
    cell.style.setProperty("--by-heat", byHeat(bucket));
    return cell;
  });
}

/**
 * Returns the index of the bucket that holds a key.
 * @param {Bar} bar
 * @param {string} order
 */
export const bucketOf = (bar, order) => bar.buckets.findLastIndex((bucket) => bucket.order <= order);

/**
 * @param {string} start
 * @param {string} end
 */
export function range(start, end) {
  return ["from ", start ? code(start) : "the start", " to ", end ? code(end) : "the end"];
}
