// Trying a dropped or chosen image on a recipe.

import { call } from "./calling.js";
import { $, item, latestOnly } from "./elements.js";
import { markedPicture } from "./marks.js";

const SENTENCES = {
  OK: "It would pass.",
  NG: "It would be rejected.",
  ERROR: "It could not be judged.",
};

let file;

const run = latestOnly(async (isLatest) => {
  if (!$("trial").open) $("trial").showModal();
  $("trial-result").textContent = "Looking…";
  $("trial-picture").replaceChildren();
  $("trial-reasons").replaceChildren();
  try {
    const found = await call(
      "POST",
      `/try?recipe=${encodeURIComponent($("trial-recipe").value)}`,
      file,
    );
    if (!isLatest()) return;
    $("trial-result").textContent = SENTENCES[found.would_be];
    $("trial-picture").replaceChildren(markedPicture(found.picture, found.size, found.reasons));
    $("trial-reasons").replaceChildren(...found.reasons.map(({ message }) => item(message)));
  } catch (error) {
    if (isLatest())
      $("trial-result").textContent = `${file.name}: ${error.message.replace(/^image: /, "")}`;
  }
});

function tryFile(chosen) {
  if (!chosen) return;
  file = chosen;
  run();
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  tryFile(event.dataTransfer.files[0]);
});
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  tryFile($("file").files[0]);
  $("file").value = "";
};
$("trial-recipe").onchange = run;
$("close-trial").onclick = () => $("trial").close();
