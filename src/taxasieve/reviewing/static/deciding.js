// Sends decisions to the server in the order made, and keeps what this tab can undo.

import { $, call, count, element, remembered, showProblem } from "./page.js";

const UNDO_DEPTH = 200;
const SHORTCUTS = 9;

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

  async catchUp() {
    const { states } = await call("states", { ids: this.grid.items.map((item) => item.id) });
    this.grid.update(states);
  }

  // `labelOf` gives an item's label, null for unsure, or undefined to pass it over.
  decide(labelOf, view) {
    const items = this.grid.targets().filter((item) => !item.saving && labelOf(item) !== undefined);
    if (!items.length) return;
    const batches = Map.groupBy(items, labelOf);
    items.forEach((item) => (item.saving = true));
    this.grid.advance();
    this.#enqueue(async () => {
      const step = { view, actions: [], ids: items.map((item) => item.id) };
      const earlier = this.history.get().slice(-UNDO_DEPTH);
      for (const [label, batch] of batches) {
        const seen = Object.fromEntries(batch.map((item) => [item.id, item.state.revision]));
        const { action, states } = await call("decide", { seen, label, who: $("who").value, queue: view.queue });
        this.grid.update(states);
        step.actions.push(action);
        this.history.set([...earlier, step]);
      }
      const what = batches.size > 1 ? `${batches.size} taxa` : ([...batches.keys()][0] ?? "unsure");
      $("status").textContent = `Saved ${count(items.length)}: ${what}`;
    }, items);
  }

  undo() {
    this.#enqueue(async () => {
      const history = [...this.history.get()];
      const step = history.pop();
      if (!step) return;
      try {
        for (const action of step.actions.toReversed()) {
          this.grid.update((await call("undo", { action, who: $("who").value })).states);
          step.actions.pop();
        }
      } catch (error) {
        // A step that the server refuses would block those before it. One that never arrived stays.
        if (error.unanswered) history.push(step);
        throw error;
      } finally {
        this.history.set(history);
      }
      $("status").textContent = `Undid ${count(step.ids.length)}`;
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
