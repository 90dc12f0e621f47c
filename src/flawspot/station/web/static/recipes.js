// The live recipes, the requests that change them, and the list of what has happened.

import { call } from "./calling.js";
import { $, fill, make, moment, offer, row } from "./elements.js";

const complain = (error) => ($("station-error").textContent = error.message);

export function showRecipes(recipes) {
  fill($("recipes"), recipes, () => {
    offer(
      $("trial-recipe"),
      recipes.map(({ name }) => name),
    );
    return recipes.map(({ name, digest, model_sha256, status, held }) => {
      const buttons = make("div", { className: "row" }, button("Reload its file", name, "reload"));
      if (held) buttons.append(button("Release without a master check", name, "release"));
      return row(name, digest, model_sha256.slice(0, 16), status, buttons);
    });
  });
}

export async function showEvents() {
  const events = await call("GET", "/events").catch((error) => void complain(error));
  $("events").replaceChildren(
    ...(events ?? []).map(({ time, message, by }) => row(moment(time), message, by)),
  );
}

function button(text, name, action) {
  async function onclick() {
    const by = $("by").value.trim();
    $("station-error").textContent = by ? "" : "Give your name first.";
    if (!by) return $("by").focus();
    await call("POST", `/recipes/${encodeURIComponent(name)}/${action}`, { by }).catch(complain);
    showEvents();
  }
  return make("button", { onclick }, text);
}
