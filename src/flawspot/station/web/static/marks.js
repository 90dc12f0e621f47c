// A part's picture, with its defects boxed and its faulty studs ringed by name.

import { svg } from "./editor.js";

const MARK = "#ffd23f";

/** Resolves to the loaded picture, or to null. */
export function preload(url) {
  const image = Object.assign(new Image(), { src: url });
  return new Promise((resolve) => {
    image.onload = () => resolve(image);
    image.onerror = () => resolve(null);
  });
}

export function figure(url, [width, height], ...shapes) {
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" });
  drawing.append(
    svg("image", { href: url, width, height, preserveAspectRatio: "none" }),
    ...shapes,
  );
  return drawing;
}

export function markedPicture(url, size, reasons) {
  const unit = Math.max(size[0] / 1.4, size[1]) / 100;
  const located = reasons.filter((reason) => reason.box);
  const lettering = unit * (located.length > 8 ? 3 : 5.5);
  const marks = located.map((reason) => outline(reason, unit));
  const lines = [
    ["#000", 1.5],
    [MARK, 0.8],
  ].flatMap(([stroke, width]) =>
    marks.map(({ tag, shape }) =>
      svg(tag, { ...shape, fill: "none", stroke, "stroke-width": width * unit }),
    ),
  );
  return figure(url, size, ...lines, ...captions(marks, size, lettering));
}

/** Drawn outside the box, so that a small defect stays visible. */
function outline({ kind, name, label, box: [x1, y1, x2, y2] }, unit) {
  const [cx, cy, gap] = [(x1 + x2) / 2, (y1 + y2) / 2, 1.2 * unit];
  if (kind === "defect") {
    const shape = { x: x1 - gap, y: y1 - gap, width: x2 - x1 + 2 * gap, height: y2 - y1 + 2 * gap };
    return { tag: "rect", shape, text: label, cx, top: y1 - gap, bottom: y2 + gap };
  }
  const r = Math.max(x2 - x1, y2 - y1) / 2 + 2 * gap;
  return {
    tag: "circle",
    shape: { cx, cy, r },
    text: `${name ?? label} ${kind}`,
    cx,
    top: cy - r,
    bottom: cy + r,
  };
}

/** Above its mark, or else below. One that would cover another is left to the list of reasons. */
function* captions(marks, [width, height], lettering) {
  const taken = [];
  for (const { text, cx, top, bottom } of marks) {
    const half = Math.min(0.33 * lettering * text.length, width / 2);
    const x = Math.min(Math.max(cx, half), width - half);
    const covers = (y) => (other) =>
      Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < lettering;
    const places = [
      top - 0.4 * lettering,
      Math.min(bottom + 1.1 * lettering, height - 0.3 * lettering),
    ];
    const y = places.find((place) => place > lettering && !taken.some(covers(place)));
    if (y === undefined) continue;
    taken.push({ x, y, half });
    const edge = {
      stroke: "#000",
      "stroke-width": lettering / 4,
      "stroke-linejoin": "round",
      "paint-order": "stroke",
    };
    const font = { "text-anchor": "middle", "font-size": lettering, "font-weight": 700 };
    yield Object.assign(svg("text", { x, y, fill: MARK, ...edge, ...font }), { textContent: text });
  }
}
