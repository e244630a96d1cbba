// @ts-nocheck
// Turns what a person gives, by key or by typing, into steps on the images that they see.

import { sayProblem, sayStatus, sayUnsaved } from "../shared/notices.js";
import { $, count, plural } from "../shared/page.js";
import { pick } from "./dialogs/picker.js";
import { showReferences } from "../shared/pictures.js";

export const revisions = (items) => Object.fromEntries(items.map((item) => [item.id, item.known]));

export class Decider {
  constructor(grid, screen, numberKeys) {
    Object.assign(this, { grid, screen, numberKeys });
  }

  mayDecide() {
    if (this.screen.busy) {
      sayStatus("That key did nothing: the images were changing.");
      return false;
    }
    if ($("who").value.trim()) return true;
    sayProblem("Type your name at the top first. It is saved with each decision.");
    $("who").focus();
    return false;
  }

  // What a step is about: the images and the classes as they are on the screen now.
  moment() {
    return { targets: this.grid.targets(), class_revision: this.screen.classRevision };
  }

  // Calls `onPick(label, moment)`, with the moment at which the typing began. The box opens even
  // while the images change, or else each typed letter would be taken for a command.
  askLabel(prompt, onPick) {
    const { screen, numberKeys } = this;
    const [moment, page] = [this.moment(), screen.busy ? null : screen.page];
    const names = [...new Set([...numberKeys.labels(), ...screen.classes.names])].filter((name) => name != null);
    const picked = (label) => {
      if (screen.busy || screen.page !== page) sayUnsaved(`Nothing was saved as '${label}': the images changed while you typed. Give it again.`);
      else if (this.mayDecide()) onPick(label, moment);
    };
    pick({ prompt, names, allowNew: true, onHighlight: (label) => showReferences([label]), onPick: picked });
  }

  relabel() {
    if (!this.grid.cursor && !this.screen.busy) return;
    this.askLabel(`Label for ${plural(this.grid.targets().length, "image")}: type any part of a name`, (label, moment) => this.give(label, moment));
  }

  give(label, moment = this.moment()) {
    if (label == null || !this.mayDecide()) return;
    this.decide(() => label, moment);
    this.numberKeys.use(label, moment.class_revision);
  }

  // `labelOf` gives an item's label, null for unsure, or undefined to pass it over.
  decide(labelOf, { targets, class_revision } = this.moment()) {
    if (!this.mayDecide()) return;
    const saving = targets.filter((item) => item.saving).length;
    const wanted = targets.filter((item) => !item.saving && labelOf(item) !== undefined);
    const seen = this.grid.sight.among(wanted);
    const items = wanted.filter((item) => seen.includes(item) || labelOf(item) === null);
    const replaced = items.filter((item) => item.validated != null && !item.state.decided && labelOf(item) !== item.validated);
    if (replaced.length && !confirm(`This replaces ${plural(replaced.length, "label")} validated in EcoTaxa, such as '${replaced[0].validated}'. Go on?`)) return;
    if (items.length) {
      const batches = Map.groupBy(items, labelOf);
      const given = batches.size > 1 ? `${batches.size} taxa` : ([...batches.keys()][0] ?? "unsure");
      const labels = [...batches].map(([label, batch]) => [label, revisions(batch)]);
      const { queue } = this.screen.shown;
      this.screen.save({
        name: "decide_all",
        body: { labels, queue, class_revision },
        items,
        reshapes: queue === "like",
        what: `${plural(items.length, "image")} as ${given}`,
        said: () => `Saved ${count(items.length)}: ${given}`,
      });
    }
    if (saving) sayUnsaved(`${plural(saving, "image")} not changed, since the label before was still being saved. Give the new one again.`);
    const left = wanted.length - items.length;
    if (left) sayUnsaved(`${plural(left, "image")} left undecided: only what has loaded and been on the screen can be labelled. One that is missing can be marked unsure.`);
  }

  // `name` is null to drop the class.
  changeClass(old, name, class_revision) {
    if (!this.mayDecide()) return;
    const { shown } = this.screen;
    this.screen.save({
      name: "change_class",
      body: { old, new: name, class_revision },
      leadsTo: () => ({ ...shown, starts: [0] }),
      what: name == null ? `dropping ${old}` : `changing ${old} to ${name}`,
      said: () => (name == null ? `Dropped ${old}` : `${old} is now ${name}`),
    });
  }
}
