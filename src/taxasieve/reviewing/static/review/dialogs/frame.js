// A particle in its frame, where missed animals are added and wrong outlines are corrected.

import { call, plural } from "../../shared/page.js";

/**
 * @typedef {{ id: string, box: number[], outline: string, clump: boolean, counted: boolean }} Particle
 * @typedef {{ name: string, number: number | null }} Place
 * @typedef {{ place: Place, window: number[], revision: number, is_video: boolean,
 *   is_whole: boolean, particles: Particle[], url?: string, selected?: string[],
 *   problem?: string | null }} Frame
 */

const HINTS = {
  select: "Click outlines to select them. Scroll to zoom, and drag to move.",
  add: "Drag a box around the animal that was missed.",
  split: "Drag a line between the animals of the selected particle.",
  video: "Only the animals that have a view in this frame are outlined. They can be deleted.",
};
// A shorter drag, in pixels of the screen, is a click.
const DRAG = 4;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const dialog = /** @type {HTMLDialogElement} */ (part("frame"));
const canvas = /** @type {SVGSVGElement} */ (/** @type {unknown} */ (part("frame-canvas")));

/** @type {Frame} */
let frame;
/** @type {Set<string>} */
let selected = new Set();
// The particle that the frame was opened for is selected only until the first click.
let untouched = true;
/** @type {"select" | "add" | "split"} */
let tool = "select";
let view = [0, 0, 1, 1];
let busy = false;
let changed = false;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, `${value}`);
  return node;
}

/** @param {number[]} box */
const sides = ([x, y, width, height]) => ({ x, y, width, height });

/** @param {number[]} box */
function look(box) {
  view = box;
  canvas.setAttribute("viewBox", box.join(" "));
}

function draw() {
  const outlines = frame.particles.map(({ id, box, outline, clump, counted }) => {
    const kind = counted ? (clump ? "clump" : "") : "uncounted";
    const group = shape("g", { class: `${kind} ${selected.has(id) ? "selected" : ""}` });
    group.dataset.id = id;
    group.append(shape("rect", sides(box)), shape("path", { d: outline }));
    return { group, area: box[2] * box[3] };
  });
  // Small ones lie on top, so that each can be clicked.
  outlines.sort((first, second) => second.area - first.area);
  part("frame-outlines").replaceChildren(...outlines.map((each) => each.group));
  const { name, number } = frame.place;
  const counted = plural(frame.particles.filter((each) => each.counted).length, "particle");
  const where = frame.is_whole ? "" : " in this part";
  part("frame-name").textContent =
    `${name}${number == null ? "" : `, frame ${number}`} · ${counted}${where}`;
  part("frame-hint").textContent = busy ? "Working…" : HINTS[frame.is_video ? "video" : tool];
  /** @type {Record<string, boolean>} */
  const usable = {
    add: !frame.is_video,
    delete: selected.size > 0,
    split: selected.size === 1 && !frame.is_video,
    join: selected.size > 1 && !frame.is_video,
    undo: frame.revision > 0,
  };
  for (const button of dialog.querySelectorAll("button")) {
    const { act } = button.dataset;
    button.disabled = Boolean(act) && (busy || usable[act ?? ""] === false);
    if (act === "add" || act === "split") button.ariaPressed = `${tool === act}`;
  }
  canvas.dataset.tool = tool;
  dialog.ariaBusy = `${busy}`;
}

/** @param {Frame} next */
function show(next) {
  frame = next;
  selected = new Set(next.selected);
  untouched = true;
  tool = "select";
  if (next.url) {
    const picture = shape("image", { ...sides(next.window), href: next.url });
    picture.setAttribute("preserveAspectRatio", "none");
    part("frame-picture").replaceChildren(picture);
    look(next.window);
  }
  part("frame-problem").textContent = next.problem ?? "";
}

/**
 * @param {string} name
 * @param {object} body
 */
async function ask(name, body) {
  busy = true;
  draw();
  try {
    show(await call(name, { place: frame.place, ...body }));
  } catch (error) {
    part("frame-problem").textContent = /** @type {Error} */ (error).message;
  }
  busy = false;
  draw();
  if (dialog.open) canvas.focus();
  else if (changed) location.reload();
}

/**
 * @param {string} action
 * @param {number[]} [line]
 */
function edit(action, line) {
  changed = true;
  const who = /** @type {HTMLInputElement} */ (part("who")).value;
  return ask("edit_frame", { action, line, who, ids: [...selected], revision: frame.revision });
}

/** @param {string} id */
export async function openFrame(id) {
  show(await call("frame_of", { id }));
  draw();
  dialog.showModal();
  canvas.focus();
}

/** @param {MouseEvent} event */
function pointAt({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(canvas.getScreenCTM()?.inverse());
  return [x, y];
}

dialog.addEventListener("click", ({ target }) => {
  const act = /** @type {HTMLElement} */ (target).closest("button")?.dataset.act;
  if (act === "add" || act === "split") {
    tool = tool === act ? "select" : act;
    draw();
  } else if (act === "previous" || act === "next") {
    ask("next_frame", { step: act === "next" ? 1 : -1 });
  } else if (act) edit(act);
});

dialog.addEventListener("keydown", ({ key, repeat, ctrlKey, metaKey, altKey }) => {
  if (repeat || ctrlKey || metaKey || altKey) return;
  const buttons = [...dialog.querySelectorAll("button")];
  buttons.find((each) => each.dataset.press?.split(" ").includes(key.toLowerCase()))?.click();
});

// The images, their numbers and the queues are all others now.
dialog.addEventListener("close", () => changed && !busy && location.reload());

canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const [x, y] = pointAt(event);
    const wanted = view[2] * 1.25 ** Math.sign(event.deltaY);
    if (wanted >= frame.window[2]) return look(frame.window);
    const by = Math.max(wanted, 40) / view[2];
    look([x - (x - view[0]) * by, y - (y - view[1]) * by, view[2] * by, view[3] * by]);
  },
  { passive: false },
);

canvas.addEventListener("pointerdown", (down) => {
  if (busy || down.button) return;
  const [x, y] = pointAt(down);
  const clicked = /** @type {Element} */ (down.target).closest("g")?.dataset.id;
  let dragged = false;
  canvas.setPointerCapture(down.pointerId);
  canvas.onpointermove = (move) => {
    dragged ||= Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) > DRAG;
    const [farX, farY] = pointAt(move);
    if (!dragged) return;
    if (tool === "select") return look([view[0] + x - farX, view[1] + y - farY, view[2], view[3]]);
    const d = tool === "add" ? `M${x} ${y}H${farX}V${farY}H${x}Z` : `M${x} ${y}L${farX} ${farY}`;
    part("frame-drag").setAttribute("d", d);
  };
  canvas.onpointerup = (up) => {
    canvas.onpointermove = canvas.onpointerup = null;
    part("frame-drag").removeAttribute("d");
    if (dragged) return tool !== "select" && edit(tool, [x, y, ...pointAt(up)]);
    if (tool !== "select") return;
    if (!clicked || untouched) selected.clear();
    if (clicked && !selected.delete(clicked)) selected.add(clicked);
    untouched = false;
    draw();
  };
});
