// The station's page: it asks for the status again and again, and shows the view in the address.

import { call } from "./calling.js";
import { $ } from "./elements.js";
import { noteStatus, search } from "./history.js";
import { showStale, showStatus } from "./live.js";
import { showEvents, showRecipes } from "./recipes.js";
import { review } from "./review.js";
import "./trial.js";

const POLL_MS = 250;
const STALE_MS = 2000; // without an answer
const VIEWS = { live() {}, history: search, station: showEvents };

let view;
let heard; // when the station last answered

/** `#history/12` is the history, with record 12 open. */
function route() {
  const [name, id] = location.hash.slice(1).split("/");
  const wanted = Object.hasOwn(VIEWS, name) ? name : "live";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${wanted}` ? "page" : null;
    $(`${link.hash.slice(1)}-view`).hidden = !link.ariaCurrent;
  }
  if (!heard) return;
  if (wanted !== view) VIEWS[wanted]();
  view = wanted;
  review(Number(id) || null);
}

async function poll() {
  try {
    const status = await call("GET", "/status", undefined, STALE_MS);
    heard = status.time;
    noteStatus(status);
    showRecipes(status.recipes);
    if (!view) route();
    await showStatus(status);
  } catch {
    showStale(heard);
  }
  setTimeout(poll, POLL_MS);
}

addEventListener("hashchange", route);
route();
poll();
