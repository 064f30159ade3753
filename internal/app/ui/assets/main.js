// Starts the page. The traced key is kept in the address, so that it can be shared.

import { keepFresh } from "./api.js";
import { refreshCheck } from "./check.js";
import { byId, inputById } from "./dom.js";
import { refreshOverview } from "./overview.js";
import { refreshPath, seek } from "./path.js";
import { refreshPlacement } from "./placement.js";
import { unselect } from "./selection.js";
import { Tables } from "./tables.js";

const [tableInput, keyInput] = [inputById("table"), inputById("key")];

const tables = new Tables(trace);

/**
 * @param {string} table
 * @param {string} key
 */
function trace(table, key) {
  history.pushState(null, "", `#${new URLSearchParams({ table, key })}`);
  followAddress();
}

/** @param {(input: HTMLInputElement) => boolean} [spare] says which boxes to leave as they are */
function followAddress(spare) {
  const address = new URLSearchParams(location.hash.slice(1));
  const [table, key] = [address.get("table") || tables.first, address.get("key") ?? ""];
  if (!spare?.(tableInput)) tableInput.value = table;
  if (!spare?.(keyInput)) keyInput.value = key;
  seek(table, key, (path) => tables.mark(path));
}

byId("find").onsubmit = (event) => {
  event.preventDefault();
  trace(tableInput.value.trim(), keyInput.value);
};
byId("run-check").onclick = () => {
  unselect(byId("check-section"));
  refreshCheck("POST");
};
addEventListener("hashchange", () => followAddress());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || document.activeElement?.matches("input:not([type=radio])")) return;
  event.preventDefault();
  keyInput.select();
});

// The servers come first, so that they take their colours in order.
await Promise.all([refreshOverview(), tables.list()]);
keepFresh(refreshPath);
followAddress((input) => input.value !== "");
keepFresh(refreshOverview);
keepFresh(refreshPlacement);
keepFresh(() => tables.list());
keepFresh(() => tables.refresh());
keepFresh(() => tables.measure());
keepFresh(() => refreshCheck());
