// A zoomable picture with editable boxes. It needs no style sheet and knows no server.
//
//   const editor = new BoxEditor(element, { newBox, colourOf, onChange, onSelect });
//   await editor.show(url, boxes);
//
// A box is { label, box: [x1, y1, x2, y2], score } in pixels of the picture. One whose score is a
// number is a proposal: it is dashed, and editing it makes it a label. Boxes and their arrays are
// never changed in place, so the caller may keep them for undo.
//
//   newBox()         { label, size: [width, height] } for the next box, or null to refuse it
//   colourOf(label)  a CSS colour
//   onChange(boxes)  once for each finished edit
//   onSelect(box)    optional; box is undefined when none is selected

const DRAG = 4; // screen pixels that tell a drag from a click
const GRIP = 6; // screen pixels around a handle
const MOST_ZOOM = 40;
// Where a handle lies along x and y, as a fraction of its box.
const HANDLES = [[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0], [0.5, 1], [0, 0.5], [1, 0.5]];

export const isProposal = (box) => typeof box.score === "number";
export const accepted = (box) => ({ ...box, score: null });

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
const handleAt = ([x1, y1, x2, y2], [u, v]) => [x1 + u * (x2 - x1), y1 + v * (y2 - y1)];

export function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export class BoxEditor {
  #element;
  #options;
  #overlay = svg("svg", { width: "100%", height: "100%", "font-size": 12, "font-weight": 600 });
  #picture = null;
  #loading = null;
  #boxes = [];
  #selected = -1;
  #view = { scale: 1, x: 0, y: 0, fitted: true }; // screen = picture * scale + (x, y)
  #gesture = null;

  constructor(element, options) {
    this.#element = element;
    this.#options = options;
    Object.assign(element.style, { overflow: "hidden", touchAction: "none", userSelect: "none" });
    if (getComputedStyle(element).position === "static") element.style.position = "relative";
    this.#overlay.style.position = "absolute";
    element.append(this.#overlay);
    element.addEventListener("pointerdown", (event) => this.#press(event));
    element.addEventListener("pointermove", (event) => this.#move(event));
    element.addEventListener("pointerup", () => this.#release());
    element.addEventListener("pointercancel", () => this.setBoxes(this.#boxes));
    element.addEventListener("contextmenu", (event) => event.preventDefault());
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => this.#view.fitted && this.fit()).observe(element);
  }

  /** Rejects if the picture cannot be shown. A later `show` or `clear` overtakes this one. */
  async show(url, boxes) {
    this.clear();
    const picture = (this.#loading = new Image());
    await new Promise((resolve, reject) => {
      picture.onload = resolve;
      picture.onerror = () => reject(new Error("the browser could not load the picture"));
      picture.src = url;
    });
    if (this.#loading !== picture) return;
    Object.assign(picture.style, { position: "absolute", maxWidth: "none", pointerEvents: "none" });
    this.#element.prepend((this.#picture = picture));
    this.#boxes = boxes;
    this.fit();
  }

  clear() {
    this.#picture?.remove();
    this.#picture = this.#loading = null;
    this.setBoxes([]);
  }

  /** Also drops the selection, and any drag that is under way. */
  setBoxes(boxes) {
    this.#boxes = boxes;
    this.#gesture = null;
    this.#select(-1);
  }

  get selected() {
    return this.#boxes[this.#selected];
  }

  /** Put what `change` returns in place of the selected box; null deletes it. */
  changeSelected(change) {
    if (!this.selected) return;
    const box = change(this.selected);
    const boxes = this.#boxes.toSpliced(this.#selected, 1, ...(box ? [box] : []));
    this.setBoxes(boxes);
    this.#options.onChange(boxes);
  }

  fit() {
    if (!this.#picture) return;
    const [width, height] = this.#size;
    const scale = this.#fittingScale;
    const x = (this.#element.clientWidth - width * scale) / 2;
    const y = (this.#element.clientHeight - height * scale) / 2;
    this.#view = { scale, x, y, fitted: true };
    this.#draw();
  }

  /** About a point of the element, by default its centre. */
  zoom(factor, [x, y] = [this.#element.clientWidth / 2, this.#element.clientHeight / 2]) {
    if (!this.#picture) return;
    const old = this.#view;
    const scale = clamp(old.scale * factor, this.#fittingScale / 2, MOST_ZOOM);
    const ratio = scale / old.scale;
    this.#view = { scale, x: x - (x - old.x) * ratio, y: y - (y - old.y) * ratio };
    this.#draw();
  }

  get #size() {
    return [this.#picture.naturalWidth, this.#picture.naturalHeight];
  }

  get #fittingScale() {
    const [width, height] = this.#size;
    const { clientWidth, clientHeight } = this.#element;
    return Math.max(0.96 * Math.min(clientWidth / width, clientHeight / height), 1e-3);
  }

  #locate(event) {
    const { left, top } = this.#element.getBoundingClientRect();
    const screen = [event.clientX - left, event.clientY - top];
    const { scale, x, y } = this.#view;
    return { screen, point: [(screen[0] - x) / scale, (screen[1] - y) / scale] };
  }

  #select(index) {
    this.#selected = index;
    this.#draw();
    this.#options.onSelect?.(this.selected);
  }

  /** What a drag from `point` would do. Of overlapping boxes the smallest is taken. */
  #target([x, y], event) {
    if (event.shiftKey) return { kind: "draw" };
    const reach = GRIP / this.#view.scale;
    if (this.selected) {
      const distance = ([u, v]) => Math.max(Math.abs(u - x), Math.abs(v - y));
      const away = (handle) => distance(handleAt(this.selected.box, handle));
      const [handle] = HANDLES.toSorted((a, b) => away(a) - away(b));
      // The centre of a tiny box still moves it.
      if (away(handle) <= reach && away(handle) < away([0.5, 0.5])) {
        return { kind: "resize", index: this.#selected, handle };
      }
    }
    const within = (value, from, to) => value > from - reach / 2 && value < to + reach / 2;
    const [hit] = this.#boxes
      .map(({ box }, index) => ({ box, index }))
      .filter(({ box }) => within(x, box[0], box[2]) && within(y, box[1], box[3]))
      .sort((a, b) => area(a.box) - area(b.box));
    return hit ? { kind: "move", index: hit.index } : { kind: "draw" };
  }

  #press(event) {
    if (!this.#picture || this.#gesture) return;
    const start = this.#locate(event);
    const pans = event.button !== 0 || event.ctrlKey || event.metaKey;
    const target = pans ? { kind: "pan" } : this.#target(start.point, event);
    if (target.kind === "draw" && !(target.fresh = this.#options.newBox())) return;
    this.#element.setPointerCapture(event.pointerId);
    this.#gesture = { ...target, start, last: start, dragged: false, box: null };
    if (target.kind === "move") this.#select(target.index);
  }

  #move(event) {
    if (!this.#picture) return;
    const now = this.#locate(event);
    const gesture = this.#gesture;
    if (!gesture) {
      this.#element.style.cursor = cursorFor(this.#target(now.point, event));
      return;
    }
    const since = (earlier) => now.screen.map((value, axis) => value - earlier.screen[axis]);
    gesture.dragged ||= Math.hypot(...since(gesture.start)) >= DRAG;
    if (gesture.kind === "pan") {
      const [dx, dy] = since(gesture.last);
      this.#view = { scale: this.#view.scale, x: this.#view.x + dx, y: this.#view.y + dy };
    } else if (gesture.dragged) {
      gesture.box = this.#dragged(gesture, now.point);
    }
    gesture.last = now;
    this.#draw();
  }

  #dragged({ kind, index, handle, start }, point) {
    if (kind === "draw") return spanning([...start.point, ...point], this.#size);
    const box = [...this.#boxes[index].box];
    for (const axis of [0, 1]) {
      let shift = Math.round(point[axis] - start.point[axis]);
      if (kind === "move") shift = clamp(shift, -box[axis], this.#size[axis] - box[axis + 2]);
      if (kind === "move" || handle[axis] === 0) box[axis] += shift;
      if (kind === "move" || handle[axis] === 1) box[axis + 2] += shift;
    }
    return spanning(box, this.#size);
  }

  #release() {
    if (!this.#gesture) return;
    let { kind, index, fresh, start, dragged, box } = this.#gesture;
    this.#gesture = null;
    let boxes = this.#boxes;
    if (kind === "draw") {
      if (!dragged && !this.selected) box = around(start.point, fresh.size, this.#size);
      if (box) boxes = [...boxes, { label: fresh.label, box, score: null }];
      this.#select(-1); // left selected, a new box would take the class chosen for the next one
    } else if (box && String(box) !== String(boxes[index].box)) {
      boxes = boxes.with(index, { ...accepted(boxes[index]), box });
    }
    const changed = boxes !== this.#boxes;
    this.#boxes = boxes;
    this.#draw();
    if (changed) this.#options.onChange(boxes);
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1); // some browsers count lines
    this.zoom(Math.exp(-pixels / 500), this.#locate(event).screen);
  }

  #draw() {
    if (!this.#picture) return this.#overlay.replaceChildren();
    const { scale, x, y } = this.#view;
    Object.assign(this.#picture.style, {
      left: `${x}px`,
      top: `${y}px`,
      width: `${this.#size[0] * scale}px`,
      imageRendering: scale > 4 ? "pixelated" : "auto",
    });
    const shown = [...this.#boxes];
    const { index, fresh, box } = this.#gesture ?? {};
    if (box) shown[index ?? shown.length] = { ...(fresh ?? accepted(shown[index])), box };
    const shapes = shown.map((item, place) => {
      const corners = item.box.map((edge, side) => edge * scale + (side % 2 ? y : x));
      return shape(item, corners, this.#options.colourOf(item.label), place === this.#selected);
    });
    this.#overlay.replaceChildren(...shapes);
  }
}

/** Whole pixels, in order, inside the picture and at least one across; null if wholly outside. */
function spanning([xa, ya, xb, yb], size) {
  const box = [Math.min(xa, xb), Math.min(ya, yb), Math.max(xa, xb), Math.max(ya, yb)];
  for (const axis of [0, 1]) {
    if (box[axis + 2] <= 0 || box[axis] >= size[axis]) return null;
    box[axis] = clamp(Math.round(box[axis]), 0, size[axis] - 1);
    box[axis + 2] = clamp(Math.round(box[axis + 2]), box[axis] + 1, size[axis]);
  }
  return box;
}

function around([x, y], [width, height], size) {
  if (x < 0 || y < 0 || x > size[0] || y > size[1]) return null;
  const [left, top] = [Math.round(x - width / 2), Math.round(y - height / 2)];
  return spanning([left, top, left + width, top + height], size);
}

function cursorFor({ kind, handle }) {
  if (kind !== "resize") return kind === "move" ? "move" : "crosshair";
  return `${["n", "", "s"][handle[1] * 2]}${["w", "", "e"][handle[0] * 2]}-resize`;
}

/** `corners` are in screen pixels. A dark edge keeps lines and text visible on bright metal. */
function shape(item, corners, colour, selected) {
  const [x, y, x2, y2] = corners;
  const frame = { x, y, width: x2 - x, height: y2 - y, fill: "none" };
  const proposal = isProposal(item);
  const dashes = { "stroke-dasharray": proposal ? "6 5" : "none" };
  const group = svg("g", { class: proposal ? "box proposal" : "box" });
  const outline = { stroke: "#000", "stroke-width": 3.5, "stroke-opacity": 0.65 };
  const caption = svg("text", { x, y: y - 6, fill: colour, "paint-order": "stroke", ...outline });
  caption.textContent = proposal ? `${item.label}? ${Math.round(item.score * 100)}%` : item.label;
  group.append(
    svg("rect", { ...frame, ...dashes, ...outline }),
    svg("rect", { ...frame, ...dashes, stroke: colour, "stroke-width": 2 }),
    caption,
  );
  for (const handle of selected ? HANDLES : []) {
    const [cx, cy] = handleAt(corners, handle);
    group.append(svg("circle", { cx, cy, r: 4, fill: "#fff", stroke: "#000" }));
  }
  return group;
}
