// The small pieces that all views build from. Text from outside only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
/** Rounded down, so that one reject in 10,000 does not read as 100%. */
export const percent = (share) => `${(Math.floor(share * 1000 + 1e-9) / 10).toFixed(1)}%`;
export const clock = (time) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });

export function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const item = (...children) => make("li", {}, ...children);
export const row = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell ?? "")));
export const moment = (time) => make("time", { dateTime: time }, new Date(time).toLocaleString());

export function badge(verdict, text = verdict, tag = "span") {
  const node = make(tag, { className: "badge" }, make("i", {}), text);
  node.dataset.verdict = verdict;
  return node;
}

/** Keeps what is chosen, also when it is no longer on offer. `any` names the empty choice. */
export function offer(select, names, any) {
  const chosen = select.value;
  const options = [...new Set([...names, chosen])]
    .filter(Boolean)
    .map((name) => new Option(name, name));
  select.replaceChildren(...(any ? [new Option(any, "")] : []), ...options);
  if (chosen) select.value = chosen;
}

const shown = new WeakMap();

/** Rebuilds only when `data` differs, so that a click or a scroll is not lost to a refresh. */
export function fill(node, data, build) {
  const text = JSON.stringify(data);
  if (shown.get(node) !== text) node.replaceChildren(...build(data));
  shown.set(node, text);
}

/** Only the latest call's `isLatest` holds, so a slow answer never replaces a newer one. */
export function latestOnly(work) {
  let turn = 0;
  return (...values) => {
    const mine = ++turn;
    return work(() => mine === turn, ...values);
  };
}
