// @ts-nocheck
// Sends decisions to the server in the order made, and keeps what this tab can undo.

import { $, call, count, element, plural, remembered, showProblem } from "./page.js";

const UNDO_DEPTH = 200;
const SHORTCUTS = 9;

export const revisions = (items) => Object.fromEntries(items.map((item) => [item.id, item.known]));

export class Decider {
  #chain = Promise.resolve();
  #failures = 0;
  waiting = 0;

  // `onSaved` runs after each decision; `onUndone` gets the view and ids that an undo concerned.
  constructor(grid, folder, { onSaved, onUndone }) {
    Object.assign(this, { grid, onSaved, onUndone });
    this.history = remembered(sessionStorage, `undo ${folder}`, []);
    this.shortcuts = remembered(localStorage, `labels ${folder}`, []);
    addEventListener("beforeunload", (event) => this.waiting && event.preventDefault());
    this.#draw();
  }

  // After a failure the steps behind it are dropped: they were made without seeing its message.
  #enqueue(step, items = []) {
    const failures = this.#failures;
    this.waiting += 1;
    showProblem(null);
    this.#chain = this.#chain.then(async () => {
      try {
        if (failures === this.#failures) await step();
      } catch (error) {
        this.#failures += 1;
        $("status").textContent = "";
        showProblem(error);
        await this.catchUp().catch(() => {});
      }
      this.waiting -= 1;
      items.forEach((item) => (item.saving = false));
      this.grid.draw();
      this.#draw();
      if (!this.waiting && failures === this.#failures) this.onSaved();
    });
  }

  settled() {
    return this.#chain;
  }

  async catchUp(told = true) {
    const { states } = await call("states", { ids: this.grid.items.map((item) => item.id) });
    this.grid.update(states, told);
  }

  // `labelOf` gives an item's label, null for unsure, or undefined to pass it over.
  decide(labelOf, view) {
    const wanted = this.grid.targets().filter((item) => !item.saving && labelOf(item) !== undefined);
    const seen = this.grid.sight.among(wanted);
    const items = wanted.filter((item) => seen.includes(item) || labelOf(item) === null);
    const replaced = items.filter((item) => item.validated != null && !item.state.decided && labelOf(item) !== item.validated);
    if (replaced.length && !confirm(`This replaces ${plural(replaced.length, "label")} validated in EcoTaxa, such as '${replaced[0].validated}'. Go on?`)) return;
    if (items.length) {
      const batches = Map.groupBy(items, labelOf);
      const what = batches.size > 1 ? `${batches.size} taxa` : ([...batches.keys()][0] ?? "unsure");
      this.save(view, items, async (who) => {
        const labels = [...batches].map(([label, batch]) => [label, revisions(batch)]);
        return { ...(await call("decide_all", { labels, who, queue: view.queue })), text: `Saved ${count(items.length)}: ${what}` };
      });
    }
    const left = wanted.length - items.length;
    if (left) showProblem(new Error(`${plural(left, "image")} left undecided: only what has loaded and been on the screen can be labelled. One that is missing can be marked unsure.`));
  }

  // One step that can be undone. `send` gives its `actions`, a `text`, and any new `states`.
  save(view, items, send) {
    items.forEach((item) => (item.saving = true));
    if (items.length) this.grid.advance();
    this.#enqueue(async () => {
      const { actions, text, states = {} } = await send($("who").value);
      this.grid.update(states);
      this.history.set([...this.history.get().slice(-UNDO_DEPTH), { view: { ...view, stale: false }, actions, ids: items.map((item) => item.id) }]);
      $("status").textContent = text;
    }, items);
    return this.#chain;
  }

  undo() {
    this.#enqueue(async () => {
      const history = [...this.history.get()];
      const step = history.pop();
      if (!step) return;
      try {
        this.grid.update((await call("undo_all", { actions: step.actions, ids: step.ids, who: $("who").value })).states);
      } catch (error) {
        // A step that the server refuses would block those before it. One that never arrived stays.
        if (error.unanswered) history.push(step);
        throw error;
      } finally {
        this.history.set(history);
      }
      $("status").textContent = step.ids.length ? `Undid ${count(step.ids.length)}` : "Undone";
      await this.onUndone(step.view, step.ids);
    });
  }

  // A label keeps its number key until it is the one unused for longest and a tenth needs a key.
  remember(label) {
    const slots = [...this.shortcuts.get()];
    const oldest = slots.reduce((best, [, used], at) => (used < slots[best][1] ? at : best), 0);
    const own = slots.findIndex(([name]) => name === label);
    slots[own >= 0 ? own : slots.length < SHORTCUTS ? slots.length : oldest] = [label, Date.now()];
    this.shortcuts.set(slots);
    this.#draw();
  }

  // A number key must not bring back a class that is gone.
  rename(old, name) {
    const slots = this.shortcuts.get();
    const taken = name == null || slots.some(([label]) => label === name);
    this.shortcuts.set(slots.flatMap(([label, used]) => (label !== old ? [[label, used]] : taken ? [] : [[name, used]])));
  }

  #draw() {
    const buttons = this.shortcuts.get().map(([label], at) => {
      const button = element("button", { title: label }, element("kbd", {}, at + 1), ` ${label}`);
      button.dataset.key = at + 1;
      return button;
    });
    $("recent").replaceChildren(...(buttons.length ? buttons : ["Labels that you type get a number key here."]));
    $("undo").disabled = !this.history.get().length;
  }
}
