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
  drawing.append(svg("image", { href: url, width, height, preserveAspectRatio: "none" }), ...shapes);
  return drawing;
}

export function markedPicture(url, size, reasons) {
  const unit = Math.max(size[0] / 1.4, size[1]) / 100;
  const located = reasons.filter((reason) => reason.box);
  const lettering = unit * (located.length > 8 ? 3 : 5.5);
  return figure(url, size, ...located.map((reason) => mark(reason, size, unit, lettering)));
}

function mark({ kind, name, label, box: [x1, y1, x2, y2] }, [width, height], unit, lettering) {
  const [cx, cy] = [(x1 + x2) / 2, (y1 + y2) / 2];
  const gap = 1.2 * unit; // drawn outside the box, so that a small defect stays visible
  const r = Math.max(x2 - x1, y2 - y1) / 2 + 2 * gap;
  const isDefect = kind === "defect";
  const [tag, shape] = isDefect
    ? ["rect", { x: x1 - gap, y: y1 - gap, width: x2 - x1 + 2 * gap, height: y2 - y1 + 2 * gap }]
    : ["circle", { cx, cy, r }];
  const [top, bottom] = isDefect ? [y1 - gap, y2 + gap] : [cy - r, cy + r];
  const text = isDefect ? label : `${name ?? label} ${kind}`;
  const half = Math.min(0.33 * lettering * text.length, width / 2);
  const caption = svg("text", {
    x: Math.min(Math.max(cx, half), width - half),
    y: top > 1.4 * lettering ? top - 0.4 * lettering : Math.min(bottom + 1.1 * lettering, height - unit),
    fill: MARK,
    stroke: "#000",
    "stroke-width": lettering / 4,
    "stroke-linejoin": "round",
    "paint-order": "stroke",
    "text-anchor": "middle",
    "font-size": lettering,
    "font-weight": 700,
  });
  caption.textContent = text;
  const group = svg("g", { class: "mark" });
  group.append(
    svg(tag, { ...shape, fill: "none", stroke: "#000", "stroke-width": 1.5 * unit }),
    svg(tag, { ...shape, fill: "none", stroke: MARK, "stroke-width": 0.8 * unit }),
    caption,
  );
  return group;
}
