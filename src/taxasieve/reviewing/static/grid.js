// @ts-nocheck
// The tiles of one page, with the cursor and the selection.

import { $, count, element, percent } from "./page.js";
import { load, picture, showScale } from "./pictures.js";
import { Sight } from "./sight.js";
import { enlarge } from "./viewer.js";

// How long a new page is held back for its first images, in milliseconds.
const PATIENCE = 1500;

export class Grid {
  items = [];
  selected = new Set();
  cursor = null;
  sight = new Sight(() => this.items.flatMap((item) => item.views.map((each) => each[2])));

  constructor(onChange) {
    this.onChange = onChange;
    addEventListener("pointerup", () => (this.painting = null));
  }

  // Makes the tiles, in the queue's order within each heading, and waits for the first images.
  async prepare(items, wanted) {
    const sections = [...Map.groupBy(items, (item) => item.section ?? item.taxon ?? "To be labelled")];
    const nodes = sections.map(([heading, members]) => {
      const title = element("h3", {}, heading, element("small", {}, count(members.length)));
      title.onclick = () => this.selectAll(members);
      const tiles = element("div", { className: "tiles" }, ...members.map((item) => this.tile(item)));
      return element("section", { className: "group", role: "group" }, title, tiles);
    });
    const ordered = sections.flatMap(([, members]) => members);
    await new Promise((onBatch) => {
      setTimeout(onBatch, PATIENCE);
      load(ordered.flatMap((item) => item.views), { wanted, onBatch }).finally(onBatch);
    });
    return { items: ordered, nodes };
  }

  show({ items = [], nodes }, emptyText) {
    this.items = items;
    this.selected.clear();
    $("grid").replaceChildren(...(nodes.length ? nodes : [element("p", {}, emptyText)]));
    $("grid").scrollTop = 0;
    const scales = new Set(items.map((item) => item.pixel_um));
    showScale(scales.size === 1 ? [...scales][0] : null);
    this.moveTo(this.items[0]);
  }

  tile(item) {
    item.views = item.images.map(([id, view, width, height]) => [id, view, picture(width, height)]);
    // The latest revision that this tab's user has been told of. See `update`.
    item.known = item.state.revision;
    item.caption = element("div", { className: "caption" });
    item.node = element(
      "div",
      { className: "tile", role: "option" },
      element("div", { className: "views" }, ...item.views.map((each) => each[2])),
      item.caption,
    );
    item.node.dataset.id = item.id;
    item.node.onpointerdown = (event) => event.button === 0 && this.press(item, event.shiftKey);
    item.node.onpointerenter = (event) => event.buttons && this.painting != null && this.paint(item);
    item.node.ondblclick = () => enlarge(item);
    return item.node;
  }

  press(item, extend) {
    this.sight.pointedAt(item);
    this.painting = extend || !this.selected.has(item);
    if (extend) this.selectUpTo(item);
    this.paint(item);
  }

  paint(item) {
    this.selected[this.painting ? "add" : "delete"](item);
    this.cursor = item;
    this.draw();
  }

  draw() {
    for (const item of this.items) {
      const [state, text] = caption(item);
      item.node.dataset.state = state;
      if (item.caption.textContent !== text) item.caption.textContent = item.node.title = text;
      item.node.ariaSelected = this.selected.has(item);
      item.node.classList.toggle("cursor", item === this.cursor);
    }
    this.onChange();
  }

  moveTo(item) {
    this.cursor = item ?? null;
    this.draw();
    item?.node.scrollIntoView({ block: "nearest" });
  }

  selectUpTo(item) {
    const ends = [this.items.indexOf(this.cursor), this.items.indexOf(item)];
    this.items.slice(Math.min(...ends), Math.max(...ends) + 1).forEach((each) => this.selected.add(each));
  }

  move(across, down, extend) {
    if (!this.cursor) return;
    const target = down ? this.neighbour(down) : this.items[this.items.indexOf(this.cursor) + across];
    if (!target) return;
    if (extend) this.selectUpTo(target);
    this.moveTo(target);
  }

  // Tiles differ in size, so "up" and "down" go by where they are on the screen.
  neighbour(down) {
    const from = this.cursor.node.getBoundingClientRect();
    const distance = ({ node }) => {
      const to = node.getBoundingClientRect();
      const gap = down > 0 ? to.top - from.bottom : from.top - to.bottom;
      return gap < 0 ? Infinity : 3 * gap + Math.abs(to.left + to.right - from.left - from.right) / 2;
    };
    const [nearest] = this.items.map((item) => [distance(item), item]).sort((a, b) => a[0] - b[0]);
    return nearest[0] < Infinity ? nearest[1] : null;
  }

  toggle() {
    if (this.cursor && !this.selected.delete(this.cursor)) this.selected.add(this.cursor);
    this.draw();
  }

  // Leaves out what was just decided, so that "fix the wrong ones, confirm the rest" is safe.
  selectAll(members = this.items) {
    const open = members.filter(isOpen);
    const seen = this.sight.among(open);
    seen.forEach((item) => this.selected.add(item));
    $("status").textContent = seen.length < open.length ? `${count(open.length - seen.length)} not seen, so not selected` : "";
    this.draw();
  }

  clearSelection() {
    this.selected.clear();
    this.draw();
  }

  targets() {
    return this.selected.size ? this.items.filter((item) => this.selected.has(item)) : [this.cursor].filter(Boolean);
  }

  advance() {
    const from = this.items.indexOf(this.cursor);
    this.selected.clear();
    const next = this.items.slice(from).find(isOpen) ?? this.items.find(isOpen) ?? this.cursor;
    // Once a screenful is done, a whole new one comes into sight.
    if (next.node.getBoundingClientRect().bottom > $("grid").getBoundingClientRect().bottom) next.node.scrollIntoView();
    this.moveTo(next);
  }

  // What arrives unasked is shown, but does not count as `told`: it is easily overlooked, so
  // deciding over it is still refused once.
  update(states, told = true) {
    for (const item of this.items.filter(({ id }) => Object.hasOwn(states, id))) {
      if (told) item.known = Math.max(item.known, states[item.id].revision);
      if (states[item.id].revision <= item.state.revision) continue;
      item.state = states[item.id];
      item.done = item.state.decided;
    }
    this.draw();
  }

  finished() {
    return this.items.length > 0 && this.items.every((item) => item.done && !item.saving);
  }
}

export const isOpen = (item) => !item.done && !item.saving;

function caption({ state, saving, prediction, confidence, taxon, images, validated }) {
  if (saving) return ["saving", "Saving…"];
  if (state.decided && state.label == null) return ["unsure", "? unsure"];
  if (state.decided) return state.label === taxon ? ["kept", `✓ ${state.label}`] : ["changed", state.label];
  if (validated != null) return ["validated", `EcoTaxa ✓ ${validated}`];
  const views = images.length > 1 ? `${images.length} views` : null;
  const answer = prediction == null ? null : percent(confidence) + (prediction === taxon ? "" : ` ${prediction}`);
  return ["open", [answer, views].filter(Boolean).join(" · ")];
}
