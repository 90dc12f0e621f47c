// Confirming or overruling one record's verdict, and correcting its boxes for training.

import { call } from "./calling.js";
import { Classes } from "./classes.js";
import { BoxEditor } from "./editor.js";
import { $, badge, item, latestOnly, make, moment } from "./elements.js";
import { listed, updateRow } from "./history.js";

const fields = $("review-form").elements;

let record = null; // null until its picture is on the screen, so that no unseen part is reviewed
let harmless = []; // the classes that are no defects, such as studs
let edits = []; // the boxes after each edit
let dropped = []; // the defects' boxes that choosing OK has taken away
let unsaved = false;
let classes;

const editor = new BoxEditor($("editor"), {
  colourOf: (name) => classes.colourOf(name),
  newBox: () => (classes.chosen ? { label: classes.chosen, size: classes.size } : null),
  onChange: remember,
  onSelect: (box) => ($("delete").disabled = !box),
});

const complain = (error) => ($("review-error").textContent = error.message);

/** null closes it. */
export const review = latestOnly(async (isLatest, id) => {
  [record, unsaved, dropped] = [null, false, []];
  editor.clear();
  if (!id) return $("review").close();
  if (!$("review").open) $("review").showModal();
  $("fields").disabled = true;
  $("review-title").textContent = `Record ${id}`;
  for (const part of ["facts", "verdict", "reasons", "error"])
    $(`review-${part}`).replaceChildren();
  $("past").replaceChildren();
  for (const choice of fields.verdict) choice.checked = false;
  fields.note.value = "";
  offerNeighbour($("newer-record"), id, -1);
  offerNeighbour($("older-record"), id, 1);
  try {
    const [opened, past] = await Promise.all([
      call("GET", `/records/${id}`),
      call("GET", `/records/${id}/reviews`),
    ]);
    if (!isLatest()) return;
    describe(opened, past);
    const visible = await showBoxes(isLatest, opened, past).catch(
      (e) => void (isLatest() && complain(e)),
    );
    if (!isLatest()) return;
    record = opened;
    $("fields").disabled = false;
    $("boxes").hidden = !visible;
    $("teach").disabled = false;
    $("teach").checked = Boolean(visible) && past.at(-1)?.boxes !== null;
  } catch (error) {
    if (isLatest()) complain(error);
  }
});

function offerNeighbour(button, id, step) {
  const other =
    location.hash.startsWith("#history") &&
    listed.includes(id) &&
    listed[listed.indexOf(id) + step];
  button.disabled = !other;
  button.onclick = () => mayLeave() && (location.hash = `#history/${other}`);
}

function describe({ time, serial, recipe, origin, master, verdict, reasons }, past) {
  const facts = [serial, recipe, origin, master && "master part"].filter(Boolean);
  $("review-facts").replaceChildren(moment(time), ...facts.map((fact) => ` · ${fact}`));
  $("review-verdict").replaceChildren("The station said ", badge(verdict));
  $("review-reasons").replaceChildren(...reasons.map(({ message }) => item(message)));
  const line = (each) =>
    item(
      badge(each.verdict),
      ` by ${each.reviewer}, `,
      moment(each.time),
      make("p", {}, each.note),
    );
  $("past").replaceChildren(...past.map(line));
}

async function showBoxes(isLatest, { id, image_file, size }, past) {
  if (!image_file || !size) throw new Error("This record has no picture.");
  const proposal = await call("GET", `/records/${id}/proposal`);
  if (!isLatest()) return false;
  const boxes = past.findLast((each) => each.boxes)?.boxes ?? proposal.boxes;
  [harmless, edits] = [proposal.others, [boxes]];
  classes = new Classes($("classes"), [$("width"), $("height")], {}, pickClass);
  classes.add([...proposal.defects, ...harmless, ...boxes.map(({ label }) => label)]);
  classes.recount([], boxes);
  $("undo").disabled = true;
  await editor.show(`/records/${id}/picture?exact=true`, boxes);
  return true;
}

function pickClass(name) {
  classes.choose(name);
  editor.changeSelected((box) => ({ ...box, label: name }));
}

function remember(boxes) {
  edits.push(boxes);
  unsaved = true;
  $("undo").disabled = false;
}

function undo() {
  if (edits.length > 1) edits.pop();
  dropped = [];
  editor.setBoxes(edits.at(-1));
  $("undo").disabled = edits.length < 2;
}

const mayLeave = () => !unsaved || confirm("Drop the boxes that you have not saved?");

function close() {
  if (mayLeave()) location.hash = location.hash.split("/")[0];
}

// A false alarm that kept its box would teach the model the same alarm again.
$("truth").onchange = () => {
  const verdict = fields.verdict.value;
  if ($("boxes").hidden) return;
  $("teach").disabled = verdict === "ERROR";
  const all = [...edits.at(-1), ...dropped];
  dropped =
    verdict === "OK" && record.verdict !== "OK"
      ? all.filter(({ label }) => !harmless.includes(label))
      : [];
  const boxes = all.filter((box) => !dropped.includes(box));
  if (boxes.length === edits.at(-1).length) return;
  editor.setBoxes(boxes);
  remember(boxes);
};

$("review-form").onsubmit = async (event) => {
  event.preventDefault();
  const saving = record;
  const said = Object.fromEntries(new FormData($("review-form")));
  const teaches = $("teach").checked && said.verdict !== "ERROR";
  const boxes = teaches ? edits.at(-1).map(({ label, box }) => ({ label, box })) : null;
  $("fields").disabled = true;
  try {
    updateRow(await call("POST", `/records/${saving.id}/reviews`, { ...said, boxes }));
    if (record === saving) await review(saving.id);
  } catch (error) {
    complain(new Error(`Not saved: ${error.message}`));
    $("fields").disabled = !record;
  }
};

$("add-class").onclick = () => {
  const name = $("new-class").value.trim();
  if (!name) return;
  classes.add([name]);
  pickClass(name);
  $("new-class").value = "";
};
$("new-class").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault(); // it would save the review
  $("add-class").click();
};
$("delete").onclick = () => editor.changeSelected(() => null);
$("undo").onclick = undo;
$("fit").onclick = () => editor.fit();
$("close-review").onclick = close;
$("review").oncancel = (event) => {
  event.preventDefault();
  if (editor.selected) editor.setBoxes(edits.at(-1));
  else close();
};
$("editor").addEventListener("pointerdown", () => document.activeElement.blur());
addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (!record || $("boxes").hidden || target.matches("input:not([type=radio], [type=checkbox])"))
    return;
  if (key === "Delete" || key === "Backspace") $("delete").click();
  else if (key === "z" && (ctrlKey || metaKey)) undo();
  else if (/^\d$/.test(key)) $("classes").children[(Number(key) + 9) % 10]?.click();
});
