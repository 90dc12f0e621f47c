// What the operator sees from afar: the latest verdict, its picture, the yield and the links.

import { call } from "./calling.js";
import { $, badge, clock, fill, item, latestOnly, make, number, percent } from "./elements.js";
import { markedPicture, preload } from "./marks.js";

const PICTURE_MS = 150; // how long a verdict waits for its picture, so that both change together

let shown; // the record on the screen, as text
let outdated; // the record that was there when the station was last unready, slow or silent
let drawing = 0;

export async function showStatus(status) {
  document.body.removeAttribute("data-stale");
  document.title = $("name").textContent = status.name;
  fill($("links"), status.links, (links) => links.map(linkBadge));
  const notices = status.master_next ? ["The next part is taken as the master."] : [];
  showAlerts(status.problems, [...notices, ...status.notices]);
  $("master").setAttribute("aria-pressed", status.master_next);
  showYield(status);

  const { latest } = status;
  const text = JSON.stringify(latest);
  if (text !== shown) await showPart(latest);
  shown = text;
  // Other parts may have come since an outdated OK, so it never returns.
  if (!status.ok || status.waiting) outdated = text;
  if (latest && (latest.verdict !== "OK" || text !== outdated))
    showVerdict(latest.verdict, latest.verdict);
  else if (status.ok) showVerdict(null, status.waiting ? "WAIT" : "READY");
  else showVerdict(null, "NOT READY");
  const facts = latest ? [latest.recipe, ago(latest.time, status.time)] : [];
  $("facts").textContent = facts.filter(Boolean).join(" · ");
}

export function showStale(since) {
  document.body.toggleAttribute("data-stale", true);
  showVerdict(null, "NO SIGNAL");
  outdated = shown;
  fill($("links"), [], () => []);
  const when = since ? ` since ${new Date(since).toLocaleTimeString()}` : "";
  showAlerts([`The station has not answered${when}. Nothing on this page is current.`], []);
}

function showVerdict(verdict, word) {
  if (verdict) $("result").dataset.verdict = verdict;
  else delete $("result").dataset.verdict;
  if ($("verdict").textContent !== word) $("verdict").textContent = word;
}

function showAlerts(problems, notices) {
  fill($("alerts"), [problems, notices], () => [
    ...problems.map((text) => make("li", { className: "problem" }, text)),
    ...notices.map((text) => item(text)),
  ]);
}

function linkBadge({ name, ok, message }) {
  return Object.assign(badge(ok ? "OK" : "ERROR", ok ? name : `${name} down`, "li"), {
    title: message,
  });
}

function showYield({ counts, shift_began }) {
  $("yield").textContent = typeof counts?.yield === "number" ? percent(counts.yield) : "–";
  $("since").textContent = `yield\nsince ${clock(shift_began)}`;
  const parts = counts
    ? ["OK", "NG", "ERROR"].map((word) => `${number(counts[word])} ${word}`)
    : [];
  $("counts").textContent = parts.join(" · ");
}

async function showPart(record) {
  const mine = ++drawing;
  let picture = record ? "No picture" : "Waiting for a part";
  if (record?.image_file && record.size) {
    const url = `/records/${record.id}/picture`;
    const loading = preload(url).then((loaded) => {
      picture = loaded ? markedPicture(url, record.size, record.reasons) : "No picture";
    });
    picture = "";
    await Promise.race([loading, new Promise((resolve) => setTimeout(resolve, PICTURE_MS))]);
    loading.then(() => mine === drawing && $("picture").replaceChildren(picture));
  }
  $("picture").replaceChildren(picture);
  $("serial").textContent = record ? nameOf(record) : "";
  $("reasons").replaceChildren(...(record ? reasonItems(record) : []));
  showRecent();
}

function nameOf({ id, master, serial }) {
  if (master) return "Master part";
  return serial ?? (id ? `Record ${id}` : "Not recorded");
}

function reasonItems({ verdict, causes, reasons }) {
  const explained = verdict === "ERROR" ? reasons.filter((reason) => !reason.box) : [];
  const ordered = verdict === "ERROR" ? causes.toReversed() : causes; // the station's own come last
  const items = ordered.map((cause) => item(cause));
  items[0]?.append(...explained.map(({ message }) => make("small", {}, message)));
  return items;
}

const showRecent = latestOnly(async (isLatest) => {
  const records = await call("GET", "/records?limit=24").catch(() => []);
  const tile = ({ id, verdict }) =>
    Object.assign(badge(verdict, "", "a"), {
      href: `#live/${id}`,
      title: `Record ${id}: ${verdict}`,
    });
  if (isLatest()) $("recent").replaceChildren(...records.map(tile));
});

function ago(time, now) {
  const seconds = Math.max(Math.floor((new Date(now) - new Date(time)) / 1000), 0);
  if (seconds < 120) return `${seconds} s ago`;
  return seconds < 7200
    ? `${Math.floor(seconds / 60)} min ago`
    : `${Math.floor(seconds / 3600)} h ago`;
}

$("master").onclick = () => {
  const next = $("master").getAttribute("aria-pressed") !== "true";
  call("PUT", "/master", { next }).catch((error) => showAlerts([error.message], []));
};
