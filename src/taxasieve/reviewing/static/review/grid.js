// @ts-nocheck
// The tiles of one page, with the cursor and the selection.

import { $, breakable, count, element, percent } from "../shared/page.js";
import { load, picture, showScale } from "../shared/pictures.js";
import { Sight, keyOf } from "./sight.js";
import { enlarge } from "./dialogs/viewer.js";

// How long a new page is held back for its first images, in milliseconds.
const PATIENCE = 1500;

const sectionsOf = (items) => Map.groupBy(items, (item) => item.section ?? item.taxon ?? "To be labelled");

export class Grid {
  items = [];
  selected = new Set();
  cursor = null;
  sight = new Sight(() => this.items.flatMap((item) => item.views));

  constructor(onChange) {
    this.onChange = onChange;
    addEventListener("pointerup", () => (this.painting = null));
  }

  // Makes the tiles, and waits for the first images that are not on the screen already.
  async prepare(items, wanted) {
    const loaded = new Map(this.items.flatMap((item) => item.views).map(([id, view, image]) => [keyOf(id, view), image.src]));
    items.forEach((item) => this.tile(item));
    const views = [...sectionsOf(items).values()].flat().flatMap((item) => item.views);
    for (const [id, view, image] of views) {
      if (loaded.get(keyOf(id, view))) image.src = loaded.get(keyOf(id, view));
    }
    const needed = () => wanted() || items.some((item) => item.node.isConnected);
    await new Promise((onBatch) => {
      setTimeout(onBatch, PATIENCE);
      load(views.filter(([, , image]) => !image.src), { wanted: needed, onBatch }).finally(onBatch);
    });
  }

  // With `inPlace` the same view is shown anew, and the cursor and the selection stay on their images.
  show(page, { view, inPlace, emptyText }) {
    const { items = [], nodes = [] } = page;
    const [cursor, selected, scrolled] = inPlace ? [this.cursor, [...this.selected], $("grid").scrollTop] : [null, [], 0];
    // Beside undecided images, "select the rest" must pass over those that were decided before.
    if (view.decided && items.some((item) => !item.state.decided)) items.forEach((item) => (item.done = item.state.decided));
    const sections = sectionsOf(inPlace ? this.#carryOver(items, view) : items);
    this.items = [...sections.values()].flat();
    this.searching = view.queue === "like";
    this.showsDecided = Boolean(view.decided);
    const same = (old) => this.items.find((item) => item.id === old?.id);
    this.selected = new Set(selected.map(same).filter(Boolean));
    const parts = [...nodes, ...[...sections].map(([heading, members]) => this.#section(heading, members))];
    $("grid").replaceChildren(...(parts.length ? parts : [element("p", {}, emptyText)]));
    $("grid").scrollTop = scrolled;
    const scales = new Set(this.items.map((item) => item.pixel_um));
    showScale(scales.size === 1 ? [...scales][0] : null);
    this.moveTo(same(cursor) ?? this.items.find(isOpen));
  }

  #carryOver(items, { queue }) {
    const before = new Map(this.items.map((item, place) => [item.id, { place, ...item }]));
    for (const item of items.filter(({ id }) => before.has(id))) {
      item.known = before.get(item.id).known;
      item.section = before.get(item.id).section;
    }
    const place = (item) => before.get(item.id)?.place ?? before.size;
    if (queue !== "like") return items.toSorted((a, b) => place(a) - place(b));
    // A search ranks the rest again. The next key is meant for the image that the person is looking at.
    const held = this.items.filter((item) => isOpen(item) && (item === this.cursor || this.selected.has(item)));
    const fresh = (old) => items.find(({ id }) => id === old.id) ?? old;
    return [...new Set([...held.map(fresh), ...items])];
  }

  #section(heading, members) {
    const title = element("h3", { title: "Click to select what you have seen of these" }, heading, element("small", {}, count(members.length)));
    title.onclick = () => this.selectAll(members);
    const tiles = element("div", { className: "tiles" }, ...members.map((item) => item.node));
    return element("section", { className: "group", role: "group" }, title, tiles);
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
      const [state, text] = caption(item, this.searching);
      item.node.dataset.state = state;
      if (item.caption.textContent !== text) item.caption.replaceChildren(...breakable((item.node.title = text)));
      item.node.classList.toggle("done", !isOpen(item));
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

  // Leaves out what was just decided or is unsure, so that "fix the wrong ones, confirm the rest" is safe.
  selectAll(members = this.items) {
    const setAside = ({ state }) => this.showsDecided && state.decided && state.label == null;
    const open = members.filter((item) => isOpen(item) && !setAside(item));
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

  aimAt(items) {
    this.selected = new Set(items.length > 1 ? items : []);
    this.moveTo(items[0]);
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
      if (states[item.id].revision < item.state.revision) continue;
      if (states[item.id].revision > item.state.revision) item.done = states[item.id].decided;
      // A tile of a blind audit has no taxon, and must not learn of a label in this way either.
      item.state = "taxon" in item ? states[item.id] : { ...states[item.id], named: null, source: null };
    }
    this.draw();
  }

  finishing() {
    return this.items.length > 0 && !this.items.some(isOpen);
  }

  finished() {
    return this.finishing() && !this.items.some((item) => item.saving);
  }
}

export const isOpen = (item) => !item.done && !item.saving;

function caption({ state, saving, done, prediction, confidence, taxon, images, validated }, searching) {
  if (saving) return ["saving", "Saving…"];
  // A search also offers images that have another label, and each awaits its answer.
  if (searching && !done && state.named != null) return ["validated", `Now ${state.named}`];
  if (state.decided && state.label == null) return ["unsure", "? unsure"];
  if (state.decided) return state.label === taxon ? ["kept", `✓ ${state.label}`] : ["changed", state.label];
  if (validated != null) return ["validated", `EcoTaxa ✓ ${validated}`];
  const views = images.length > 1 ? `${images.length} views` : null;
  const answer = prediction == null ? null : percent(confidence) + (prediction === taxon ? "" : ` ${prediction}`);
  const grouped = state.source === "group" && state.named !== taxon && `Group: ${state.named}`;
  return ["open", [grouped, answer, views].filter(Boolean).join(" · ")];
}
