// Keeps the screen a function of the view and of what the server has stored. No step redraws
// anything itself: once the steps are answered, `#settle` asks the server for what is out of date.

import { sayProblem, sayStatus } from "../shared/notices.js";
import { $, call, count } from "../shared/page.js";
import { addressOf, keepInAddress } from "./address.js";
import { KnownClasses } from "./known_classes.js";
import { auditOf, fetchView } from "./views.js";

/** @import { View } from "./address.js" */
/** @import { Grid } from "./grid.js" */
/** @import { ClassList } from "./known_classes.js" */
/** @import { Failure, Steps } from "./steps.js" */

/**
 * @typedef {{id: string, done?: boolean, saving?: boolean}} Tile
 * @typedef {ClassList & {queues: {name: string}[]}} Overview
 */

/**
 * @typedef {object} Page The server's answer for a view: `items` for tiles, or finished `nodes`.
 * @property {Tile[]} [items]
 * @property {Node[]} [nodes]
 * @property {number | null} next
 * @property {number} [size] Of a group, on all its pages.
 * @property {number} [class_revision]
 * @property {Failure} [error]
 */

/**
 * @typedef {object} Step
 * @property {string} name The call.
 * @property {object} body Its arguments, with `class_revision`.
 * @property {string} what The step in a few words, for messages.
 * @property {(answer: Record<string, number>) => string} said The status once it is saved.
 * @property {Tile[]} [items] The tiles that it deals with.
 * @property {boolean} [reshapes] Whether it changes which images the view holds, or their order.
 * @property {(answer: {groups: number[]}) => View} [leadsTo] The view that follows it.
 * @property {View} [backTo] The view that follows its undo, if not the present one.
 */

/**
 * @typedef {object} Helpers
 * @property {() => string} who
 * @property {() => Promise<View>} nextGroup
 * @property {() => void} onShown Runs when a view's tiles are in place.
 * @property {() => void} onOverview Runs when the counts and classes have arrived.
 */

// For this many milliseconds after a step has failed, keys are taken to be meant for later images.
const REFLEX = 500;

export class Screen {
  /** @type {View} The view whose tiles are on the screen. */
  shown = { queue: "" };
  /** @type {Page} */
  page = { next: null };
  /** @type {Map<string, Tile>} The tiles of a group that have been on show, on any of its pages. */
  members = new Map();

  /** @type {View | null} The view to go to. */
  #target = null;
  /** @type {string[]} The images that an undo concerned, for the cursor. */
  #undone = [];
  // How many waiting steps will take the tiles or the cursor away.
  #leaving = 0;
  /** @type {unknown} Where the latest step left the cursor. */
  #advancedTo = null;
  #stale = false;
  // Whether the server may have other classes, or other decisions, than the screen has.
  #doubt = { classes: false, states: false };
  #turn = 0;
  #overviews = { asked: 0, taken: 0 };
  #grid;
  #steps;
  #helpers;

  /**
   * @param {Grid} grid
   * @param {Steps} steps
   * @param {Overview} overview
   * @param {Helpers} helpers
   */
  constructor(grid, steps, overview, helpers) {
    this.#grid = grid;
    this.#steps = steps;
    this.#helpers = helpers;
    this.overview = overview;
    this.classes = new KnownClasses(overview);
  }

  /** The view that is on its way, or else the one on show. */
  get view() {
    return this.#target ?? this.shown;
  }

  /** While the tiles are about to be replaced, nothing may be decided. */
  get busy() {
    return this.#target != null || this.#leaving > 0;
  }

  /** The revision of the classes under which the oldest name on the screen was read. */
  get classRevision() {
    return Math.min(this.classes.revision, this.page.class_revision ?? Infinity);
  }

  /** @param {View} view */
  go(view) {
    sayProblem(null);
    this.#target = view;
    return this.#settle();
  }

  /**
   * @param {string} label What the search on show looks for.
   * @param {number} revision That of the classes under which it was typed.
   */
  nameSearch(label, revision) {
    this.shown = this.classes.today({ ...this.shown, label, revision });
    keepInAddress(this.shown);
  }

  /** @param {Step} step */
  save({ name, body, what, said, items = [], reshapes, leadsTo, backTo = this.shown }) {
    const who = this.#helpers.who();
    for (const item of items) item.saving = true;
    if (items.length) this.#grid.advance();
    this.#advancedTo = this.#grid.cursor;
    const send = async () => {
      const wayBack = { what, view: backTo, ids: items.map((item) => item.id) };
      const answer = await this.#steps.send(name, { ...body, who }, wayBack).catch((error) => {
        if (!leadsTo) this.#returnTo(items);
        throw error;
      });
      this.#take(answer);
      for (const item of items) item.done = true;
      this.#stale ||= Boolean(reshapes);
      if (leadsTo) this.#target ??= leadsTo(answer);
      sayStatus(said(answer));
    };
    this.#enqueue(what, send, Boolean(leadsTo) || this.#grid.finishing(), items);
  }

  /**
   * Pressing the key again should do what has failed, unless the person has turned to other images.
   * @param {Tile[]} items
   */
  #returnTo(items) {
    const typing = /** @type {HTMLDialogElement} */ ($("picker")).open;
    if (typing || this.#grid.cursor !== this.#advancedTo || this.#grid.selected.size) return;
    this.#grid.aimAt(items);
    this.#leaving += 1;
    setTimeout(() => {
      this.#leaving -= 1;
      this.#showBusy();
    }, REFLEX);
  }

  undo() {
    const who = this.#helpers.who();
    const send = async () => {
      const step = await this.#steps.undo(who);
      if (!step) return;
      const { answer, ids, view, what } = step;
      this.#take(answer);
      this.members.clear();
      const tiles = this.#grid.items.filter((item) => ids.includes(item.id));
      for (const item of tiles) item.done = false;
      const stays = addressOf(view) === addressOf(this.view) && tiles.length > 0;
      if (stays && !this.#target) this.#grid.moveTo(tiles[0]);
      else [this.#target, this.#undone] = [view, ids];
      this.#stale ||= ["like", "group"].includes(view.queue);
      sayStatus(answer.undone ? `Undid: ${what}` : `Had not been saved: ${what}`);
    };
    this.#enqueue("undo", send, true, []);
  }

  /** Another tab may have worked in the meantime. */
  async catchUp() {
    if (this.#steps.waiting || this.busy) return;
    await this.#fetchStates(false);
    this.#doubt.classes = true;
    this.#stale ||= this.shown.queue === "group";
    await this.#settle();
  }

  async fetchOverview() {
    const ticket = ++this.#overviews.asked;
    const { queue, sample, decided } = this.view;
    const listed = this.overview.queues.some((each) => each.name === queue);
    const overview = await call("overview", {
      queue: listed ? queue : null,
      sample: auditOf(this.view) ? null : sample,
      decided,
    });
    if (ticket < this.#overviews.taken) return;
    this.#overviews.taken = ticket;
    this.overview = overview;
    this.classes = new KnownClasses(overview);
    // A search's new class has a key only once an image has been given it.
    const today = this.classes.today(this.shown);
    if (today.key !== this.shown.key && addressOf(today) === addressOf(this.shown)) {
      this.shown = today;
      keepInAddress(today);
    }
    this.#helpers.onOverview();
  }

  /** @param {{states: object, class_revision: number}} answer */
  #take({ states, class_revision }) {
    this.#grid.update(states);
    this.#doubt.classes ||= class_revision !== this.classes.revision;
  }

  /** @param {boolean} told */
  async #fetchStates(told) {
    const { states } = await call("states", { ids: this.#grid.items.map((item) => item.id) });
    this.#grid.update(states, told);
  }

  /**
   * @param {string} what
   * @param {() => Promise<void>} send
   * @param {boolean} leaves
   * @param {Tile[]} items
   */
  #enqueue(what, send, leaves, items) {
    sayProblem(null);
    this.#leaving += Number(leaves);
    this.#steps.enqueue(what, send, (succeeded) => {
      this.#leaving -= Number(leaves);
      for (const item of items) item.saving = false;
      if (!succeeded) {
        this.#doubt = { classes: true, states: true };
        this.#stale ||= ["like", "group", "grow"].includes(this.shown.queue);
        this.members.clear();
      }
      this.#grid.draw();
      this.#settle();
    });
    this.#settle();
  }

  /** Each call replaces the one before, and while steps wait it only stops that one. */
  async #settle() {
    const turn = ++this.#turn;
    const wanted = () => turn === this.#turn;
    if (!this.#steps.waiting && this.#grid.finished()) this.#target ??= this.#afterThisPage();
    this.#showBusy();
    if (this.#steps.waiting) return;
    await this.#resolveDoubts();
    if (wanted() && (this.#target || this.#isStale())) await this.#load(wanted);
    if (wanted()) await this.fetchOverview();
    if (wanted() && this.#namesAreOld()) await this.#settle();
  }

  async #resolveDoubts() {
    const { classes, states } = this.#doubt;
    this.#doubt = { classes: false, states: false };
    const asked = [classes && this.fetchOverview(), states && this.#fetchStates(true)];
    await Promise.all(asked).catch((error) => sayProblem(error.message));
  }

  #isStale() {
    return this.#stale || this.#namesAreOld();
  }

  #namesAreOld() {
    const renamed = addressOf(this.classes.today(this.shown)) !== addressOf(this.shown);
    return renamed || this.classRevision < this.classes.revision;
  }

  /** With no later page, starting over brings back whatever was passed by. */
  #afterThisPage() {
    const { queue, starts = [0] } = this.shown;
    const { next } = this.page;
    const afresh = next == null || ["group", "like", "suggested"].includes(queue);
    return { ...this.shown, starts: afresh ? [0] : [...starts.slice(0, -1), next] };
  }

  /** @param {() => boolean} wanted */
  async #load(wanted) {
    const inPlace = this.#target == null;
    let view = this.classes.today(this.view);
    if (inPlace && view.queue === "like") view = { ...view, starts: [0] };
    /** @type {Page} */
    let page;
    try {
      if (view.queue === "group" && view.group == null) view = await this.#helpers.nextGroup();
      page = await fetchView(view, wanted);
      if (page.items) await this.#grid.prepare(page.items, wanted);
    } catch (caught) {
      const error = /** @type {Failure} */ (caught);
      if (!wanted()) return;
      // The group has nothing left to name.
      if (error.conflict && view.group != null) return this.go({ queue: "group" });
      if (inPlace) throw error;
      page = { nodes: [], next: null, error };
    }
    if (inPlace) await pickerClosed();
    if (!wanted()) return;
    if (page.error) sayProblem(page.error.message);
    this.#show(view, page, inPlace);
  }

  /**
   * @param {View} view
   * @param {Page} page
   * @param {boolean} inPlace
   */
  #show(view, page, inPlace) {
    const isWhole = page.size === page.items?.length;
    if (isWhole || view.group !== this.shown.group) this.members.clear();
    if (view.queue === "group")
      for (const item of page.items ?? []) this.members.set(item.id, item);
    if (!inPlace) this.#grid.sight.begin(view.group);
    [this.shown, this.page, this.#target, this.#stale] = [view, page, null, false];
    keepInAddress(view);
    // The controls come first, since they decide how much room the tiles have.
    this.#helpers.onShown();
    this.#grid.show(page, { view, inPlace, emptyText: emptyText(page) });
    const undone = this.#grid.items.find((item) => this.#undone.includes(item.id));
    if (undone) this.#grid.moveTo(undone);
    this.#undone = [];
    this.#showBusy();
  }

  #showBusy() {
    /** @type {HTMLElement} */ ($("grid")).ariaBusy = String(this.busy);
  }
}

/** The images for which a label is being typed stay as they are until it is given. */
async function pickerClosed() {
  const picker = /** @type {HTMLDialogElement} */ ($("picker"));
  while (picker.open) {
    await new Promise((closed) => picker.addEventListener("close", closed, { once: true }));
  }
}

/** @param {Page & {archived?: number}} page */
function emptyText({ error, archived }) {
  if (error) return "";
  return archived
    ? `Nothing to show: the files of ${count(archived)} of these images have been archived.`
    : "Nothing is left here.";
}
