// The labelling page: it joins the editor, the two lists and the saver, and binds the keys.

import { call } from "./calling.js";
import { Classes } from "./classes.js";
import { BoxEditor, accepted, isProposal } from "./editor.js";
import { ImageList } from "./list.js";
import { Saver } from "./saving.js";

const NOTICE_MS = 6000;
const $ = (id) => document.getElementById(id);
const count = (n, one, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;

const overview = await call("GET", "/api/overview").catch((error) => {
  $("message").textContent = `${error.message}. Start it again and reload this page.`;
  throw error;
});
const sheets = new Map(); // place -> { id, place, key, revision, labels, undo, redo }
let sheet = null; // null until its picture is on the screen, so no key acts on an unseen part
let visit = 0;
let noticeTimer;

const saver = new Saver(showSaving);
const list = new ImageList($("images"), $("summary"), overview.images, open);
const classes = new Classes($("classes"), [$("width"), $("height")], overview.sizes, pickClass);
const editor = new BoxEditor($("editor"), {
  colourOf: (name) => classes.colourOf(name),
  onChange: (boxes) => change({ boxes, good: false }),
  onSelect: (box) => ($("delete").disabled = !box),
  newBox() {
    if (classes.chosen) return { label: classes.chosen, size: classes.size };
    notify("Add a class first, such as “scratch” or “stud”.");
    return null;
  },
});

function stateOf({ boxes, good }) {
  if (boxes.some(isProposal)) return "proposed";
  if (boxes.length) return "labelled";
  return good ? "good" : "unlabelled";
}

async function open(place) {
  if (!list.images[place]) return;
  const mine = ++visit;
  list.moveTo(place);
  $("name").textContent = list.images[place].name;
  $("position").textContent = `${place + 1} / ${list.images.length}`;
  $("message").textContent = "Loading…";
  notify("");
  sheet = null;
  editor.clear();
  showSheet();
  try {
    const next = await fetchSheet(place);
    if (mine !== visit) return;
    sheets.set(place, next);
    classes.add(next.labels.boxes.map((box) => box.label));
    const url = `/api/images/${next.id}/picture?key=${encodeURIComponent(next.key)}`;
    await editor.show(url, next.labels.boxes);
    if (mine !== visit) return;
    sheet = next;
    $("message").textContent = "";
    showSheet();
  } catch (error) {
    if (mine !== visit) return;
    if (error.status) list.setState(place, "unreadable");
    $("message").textContent = `This image cannot be opened: ${error.message}`;
  }
}

/** The page's own sheet, with its history, unless the server has something newer. */
async function fetchSheet(place) {
  const { id } = list.images[place];
  const known = sheets.get(place);
  if (saver.has(known)) return known;
  const fresh = await call("GET", `/api/images/${id}`);
  if (known?.key === fresh.key && known.revision === fresh.revision) return known;
  return { ...fresh, id, place, undo: [], redo: [] };
}

function change(labels) {
  sheet.undo.push(sheet.labels);
  sheet.redo = [];
  apply(labels);
}

function apply(labels) {
  classes.recount(sheet.labels.boxes, labels.boxes);
  sheet.labels = labels;
  saver.save(sheet);
  notify("");
  showSheet();
}

function changeBoxes(boxes) {
  editor.setBoxes(boxes);
  change({ boxes, good: false });
}

function travel(from, to) {
  if (!from.length) return;
  to.push(sheet.labels);
  apply(from.pop());
  editor.setBoxes(sheet.labels.boxes);
}

function pickClass(label) {
  if (!label) return;
  classes.choose(label);
  editor.changeSelected((box) => ({ ...accepted(box), label }));
}

/** It never removes a box or a proposal: those may be studs, which belong on a good part. */
function markGood() {
  const state = stateOf(sheet.labels);
  if (state === "proposed") {
    notify("Accept (A) or reject (X) the proposals first.");
  } else if (state === "labelled") {
    notify(
      "The boxes are kept. With boxes only on what belongs, such as studs, this already is a " +
        "good part. Delete any that mark a defect.",
    );
  } else if (state === "unlabelled") {
    change({ boxes: [], good: true });
  }
}

const hasProposals = () => sheet.labels.boxes.some(isProposal);

// Each has a button of the same id. These need a picture on the screen.
const EDITS = {
  good: markGood,
  accept: () => hasProposals() && changeBoxes(sheet.labels.boxes.map(accepted)),
  reject: () => hasProposals() && changeBoxes(sheet.labels.boxes.filter((b) => !isProposal(b))),
  delete() {
    if (editor.selected) editor.changeSelected(() => null);
    else if (sheet.labels.good) changeBoxes([]);
  },
  undo: () => travel(sheet.undo, sheet.redo),
  redo: () => travel(sheet.redo, sheet.undo),
  fit: () => editor.fit(),
};
const MOVES = {
  previous: () => open(list.place - 1),
  next: () => open(list.place + 1),
  todo() {
    const place = list.firstToDo(list.place + 1);
    if (place < 0) notify("Every image that can be opened is done.");
    else open(place);
  },
};
const press = (id) => () => (id in MOVES ? MOVES[id]() : sheet && EDITS[id]());
const KEYS = new Map([
  ["arrowleft", press("previous")],
  ["arrowright", press("next")],
  ["n", press("todo")],
  ["g", press("good")],
  ["a", press("accept")],
  ["x", press("reject")],
  ["delete", press("delete")],
  ["backspace", press("delete")],
  ["f", press("fit")],
  ["+", () => editor.zoom(1.4)],
  ["=", () => editor.zoom(1.4)],
  ["-", () => editor.zoom(1 / 1.4)],
  ["[", () => classes.stepSize(-1)],
  ["]", () => classes.stepSize(1)],
  ["escape", () => sheet && editor.setBoxes(sheet.labels.boxes)],
  ...[..."1234567890"].map((digit, place) => [digit, () => pickClass(classes.names[place])]),
]);

function onKey(event) {
  const key = event.key?.toLowerCase();
  if (event.target instanceof HTMLInputElement) {
    if (key === "escape" || (key === "enter" && !event.target.form)) event.target.blur();
    return;
  }
  // A key that is held down must not judge the next part too.
  if (event.repeat && ["g", "a", "x"].includes(key)) return;
  let action = KEYS.get(key);
  if (!event.getModifierState("AltGraph")) {
    if (event.altKey) return;
    if (event.ctrlKey || event.metaKey) {
      const id = { z: event.shiftKey ? "redo" : "undo", y: "redo" }[key];
      action = id && press(id);
    }
  }
  if (!action) return;
  event.preventDefault();
  action();
}

function notify(text) {
  $("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").textContent = ""), NOTICE_MS);
}

function showSheet() {
  const state = sheet ? stateOf(sheet.labels) : "";
  const boxes = sheet?.labels.boxes ?? [];
  const proposals = count(boxes.filter(isProposal).length, "dashed proposal");
  $("state").dataset.state = state;
  $("state").textContent = {
    unlabelled: "Left out of training until you add a box or mark it good",
    proposed: `Left out of training until you accept or reject ${proposals}`,
    labelled: `Labelled with ${count(boxes.length, "box", "boxes")}`,
    good: "Good part",
  }[state];
  $("good").disabled = $("fit").disabled = !sheet;
  $("good").setAttribute("aria-pressed", state === "good");
  $("accept").disabled = $("reject").disabled = state !== "proposed";
  $("accept").hidden = $("reject").hidden = !overview.model && state !== "proposed";
  $("undo").disabled = !sheet?.undo.length;
  $("redo").disabled = !sheet?.redo.length;
  if (sheet) list.setState(sheet.place, state);
}

function showSaving() {
  const [failure, ...others] = saver.failures;
  const state = failure ? "failed" : saver.busy ? "saving" : "saved";
  $("saving").dataset.state = state;
  $("saving").textContent = { failed: "NOT SAVED", saving: "Saving…", saved: "Saved" }[state];
  $("finish").disabled = saver.busy;
  $("failure").hidden = !failure;
  if (!failure) return;
  const more = others.length ? ` (and ${count(others.length, "other image")})` : "";
  const { name } = list.images[failure.sheet.place];
  $("cause").textContent = `${name}${more} is not saved: ${failure.error.message}.`;
  $("retry").hidden = failure.conflict;
  $("discard").hidden = !failure.error.status;
}

function discard() {
  const [{ sheet: lost }] = saver.failures;
  saver.giveUp(lost);
  sheets.delete(lost.place);
  open(lost.place);
}

async function addClass(event) {
  event.preventDefault();
  const field = $("new-class");
  const name = field.value;
  field.value = "";
  field.blur();
  try {
    const answer = await call("POST", "/api/classes", { name });
    classes.add(answer.classes);
    classes.choose(answer.name);
  } catch (error) {
    notify(`The class was not added: ${error.message}.`);
  }
}

async function finish() {
  try {
    await call("POST", "/api/finish");
  } catch (error) {
    return notify(`${error.message}.`);
  }
  removeEventListener("keydown", onKey);
  $("totals").textContent = $("summary").textContent;
  $("folder").textContent = overview.data;
  $("finished").showModal();
}

for (const id of Object.keys({ ...EDITS, ...MOVES })) $(id).onclick = press(id);
$("retry").onclick = () => saver.flush();
$("discard").onclick = discard;
$("finish").onclick = finish;
$("add-class").onsubmit = addClass;
$("usual").onclick = () => classes.setSize(null);
// A size that is still being typed counts for the click that ends the typing.
$("editor").addEventListener("pointerdown", () => document.activeElement.blur(), true);
// A clicked button gives up the focus, or the space bar would press it again on the next part.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => saver.busy && event.preventDefault());

$("data").textContent = overview.data;
classes.add(overview.classes);
showSaving();
open(Math.max(list.firstToDo(0), 0));
