// Searching the records, with a Pareto chart of reasons and a map of where they occur.

import { call } from "./calling.js";
import { svg } from "./editor.js";
import {
  $,
  badge,
  count,
  latestOnly,
  make,
  moment,
  number,
  offer,
  percent,
  row,
} from "./elements.js";
import { figure, preload } from "./marks.js";

const PAGE = 50;
const MOST_BARS = 10;
const DAY_MS = 86_400_000;
const EXPORT_MS = 3_600_000;
const fields = $("search").elements;

let status; // the station's latest
let searched; // the filters of the list on the screen
export let listed = []; // its records' ids

export function noteStatus(latest) {
  if (!status)
    offer(
      fields.recipe,
      latest.recipes.map(({ name }) => name),
      "all",
    );
  status = latest;
}

function filters() {
  const { period, since, until, ...rest } = Object.fromEntries(new FormData($("search")));
  const iso = (time) => time && new Date(time).toISOString();
  if (period === "own") return { ...rest, since: iso(since), until: iso(until) };
  if (period === "all") return rest;
  const days = () => iso(new Date(status.time) - period * DAY_MS);
  return { ...rest, since: period === "shift" ? status.shift_began : days() };
}

function address(path, values) {
  const given = Object.entries(values).map(([key, value]) => [key, String(value ?? "").trim()]);
  return `${path}?${new URLSearchParams(given.filter(([, value]) => value))}`;
}

const complain = (error) => ($("history-error").textContent = error.message);

export const search = latestOnly(async (isLatest) => {
  const chosen = filters();
  const { since, until, recipe } = chosen;
  $("history-error").textContent = "";
  try {
    const [records, pareto] = await Promise.all([
      call("GET", address("/records", { ...chosen, limit: PAGE })),
      call("GET", address("/charts/pareto", { since, until, recipe })),
    ]);
    if (!isLatest()) return;
    [searched, listed] = [chosen, []];
    $("csv").href = address("/records.csv", chosen);
    $("rows").replaceChildren();
    addRows(records);
    showPareto(pareto);
    await showMap(isLatest, chosen);
  } catch (error) {
    if (isLatest()) complain(error);
  }
});

function addRows(records) {
  listed = [...listed, ...records.map(({ id }) => id)];
  $("rows").append(...records.map(recordRow));
  $("nothing").hidden = listed.length > 0;
  $("older").hidden = records.length < PAGE;
}

function recordRow({ id, time, serial, verdict, causes, master, reviewed }) {
  const link = make("a", { href: `#history/${id}` }, id);
  const review = reviewed && (reviewed === verdict ? "confirmed" : `overruled: ${reviewed}`);
  const name = [master && "(master)", serial].filter(Boolean).join(" ");
  const node = row(link, moment(time), name, badge(verdict), causes.join(", "), review);
  return Object.assign(node, { id: `record-${id}`, onclick: () => (location.hash = link.hash) });
}

export function updateRow(record) {
  $(`record-${record.id}`)?.replaceWith(recordRow(record));
}

function showPareto({ counts, causes }) {
  const parts = counts.OK + counts.NG + counts.ERROR;
  const verdicts = `${number(counts.NG)} NG, ${number(counts.ERROR)} ERROR`;
  $("totals").textContent = parts
    ? `${count(parts, "part")} in this period: ${verdicts}, yield ${percent(counts.yield)}`
    : "No parts in this period.";
  offer(
    fields.cause,
    causes.map(({ cause }) => cause),
    "any",
  );

  const total = (rows) => rows.reduce((sum, each) => sum + each.parts, 0);
  const rest = causes.slice(MOST_BARS);
  const bars = rest.length > 1 ? [...causes.slice(0, MOST_BARS), { parts: total(rest) }] : causes;
  const longest = Math.max(...bars.map((bar) => bar.parts));
  const cells = (...texts) => texts.map((text) => make("span", {}, text));
  const rows = bars.map(({ cause, parts }, place) => {
    const bar = make("i", {});
    bar.style.width = `${(100 * parts) / longest}%`;
    const figures = cells(number(parts), percent(total(bars.slice(0, place + 1)) / total(bars)));
    const node = make(
      cause ? "button" : "div",
      {},
      ...cells(cause ?? `${rest.length} others`),
      bar,
      ...figures,
    );
    if (!cause) return node;
    node.setAttribute("aria-pressed", cause === fields.cause.value);
    node.onclick = () => {
      fields.cause.value = cause === fields.cause.value ? "" : cause;
      search();
    };
    return node;
  });
  const heading = make("div", { className: "quiet" }, ...cells("", "", "parts", "cumulative"));
  $("pareto").replaceChildren(...(rows.length ? [heading, ...rows] : []));
}

async function showMap(isLatest, chosen) {
  const recipe = chosen.recipe || (status.recipes.length === 1 && status.recipes[0].name);
  const url = address("/charts/part", { recipe });
  const places = recipe && (await call("GET", address("/charts/map", { ...chosen, recipe })));
  const picture = places && places.cells.length > 0 && (await preload(url));
  if (!isLatest()) return;
  if (!places || !places.cells.length) {
    $("map-note").textContent = recipe ? "No NG part matches." : "Choose a recipe.";
    return $("map").replaceChildren();
  }
  const size = picture
    ? [picture.naturalWidth, picture.naturalHeight]
    : [places.columns, places.rows];
  const [across, down] = [size[0] / places.columns, size[1] / places.rows];
  const most = places.cells[0][2];
  const dots = places.cells.map(([column, line, found]) => {
    const r = size[0] * (0.004 + 0.026 * Math.sqrt(found / Math.max(most, 5)));
    const look = {
      fill: "#ffd23f",
      "fill-opacity": 0.8,
      stroke: "#000",
      "stroke-width": size[0] / 700,
    };
    const dot = svg("circle", { cx: (column + 0.5) * across, cy: (line + 0.5) * down, r, ...look });
    dot.append(Object.assign(svg("title", {}), { textContent: number(found) }));
    return dot;
  });
  const parts = count(places.parts, "NG part");
  $("map-note").textContent =
    `${chosen.cause || "All reasons"}, on the latest ${parts}. The largest dot is ${number(most)}.`;
  $("map").replaceChildren(figure(picture ? url : "", size, ...dots));
}

$("search").onsubmit = (event) => {
  event.preventDefault();
  search();
};
$("search").onchange = ({ target }) => {
  for (const label of document.querySelectorAll(".own"))
    label.hidden = fields.period.value !== "own";
  if (target !== fields.serial) search();
};
$("older").onclick = async () => {
  const [asked, before] = [searched, listed.at(-1)];
  const records = await call("GET", address("/records", { ...asked, before, limit: PAGE })).catch(
    (e) => void complain(e),
  );
  if (records && asked === searched && before === listed.at(-1)) addRows(records);
};
$("export").onclick = async () => {
  const archive = await call("GET", address("/reviewed.zip", searched), undefined, EXPORT_MS).catch(
    (e) => void complain(e),
  );
  if (!archive) return;
  const href = URL.createObjectURL(archive);
  make("a", { href, download: "reviewed.zip" }).click();
  URL.revokeObjectURL(href);
};
