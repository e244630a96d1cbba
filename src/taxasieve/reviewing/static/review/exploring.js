// @ts-nocheck
// What a person does with groups and searches.

import { revisions } from "./deciding.js";
import { isOpen } from "./grid.js";
import { sayUnsaved } from "../shared/notices.js";
import { count, plural } from "../shared/page.js";
import { newGroupOf } from "./views.js";

// As many as one call takes. Any further members are named with the group.
const MOST_VALIDATED = 400;

export function exploring(grid, screen, decider) {
  const ids = (items) => items.map((item) => item.id);
  const at = (...queues) => queues.includes(screen.shown.queue);

  function save(step) {
    grid.sight.acted();
    return screen.save({ ...step, body: { class_revision: screen.classRevision, ...step.body } });
  }

  // A search has no name until its first answer needs one.
  function withName(then) {
    const { label, revision } = screen.shown;
    if (label != null) return decider.mayDecide() && then(label, { ...decider.moment(), class_revision: revision });
    decider.askLabel("What are you looking for?", (label, moment) => {
      screen.nameSearch(label, moment.class_revision);
      then(label, moment);
    });
  }

  function throwOut() {
    const items = grid.targets().filter(isOpen);
    if (!decider.mayDecide() || !items.length) return;
    const some = plural(items.length, "image");
    save({ name: "move_members", body: { ids: ids(items), group: null }, items, reshapes: true, what: `throwing out ${some}`, said: () => `Threw out ${some}` });
  }

  function reject(label, { targets, class_revision }) {
    const wanted = targets.filter(isOpen);
    const items = grid.sight.among(wanted);
    const what = `${plural(items.length, "image")} as not ${label}`;
    if (items.length) save({ name: "reject", body: { ids: ids(items), label, class_revision }, items, reshapes: true, what, said: () => `Saved ${count(items.length)}: not ${label}` });
    if (items.length < wanted.length) sayUnsaved(`${plural(wanted.length - items.length, "image")} left unanswered: only what has loaded and been on the screen can be answered.`);
  }

  const named = (label, items, assumed) => `${label}: ${count(items.length)} validated, ${count(assumed)} named unseen`;

  function nameNewGroup(label, { class_revision }) {
    const { shown } = screen;
    const group = newGroupOf(shown);
    const waiting = grid.items.filter((item) => isOpen(item) && item.state.source !== "group");
    const items = grid.sight.among(waiting).slice(0, MOST_VALIDATED);
    if (!items.length) return sayUnsaved(`Nothing was saved as '${label}': no unnamed image of this group is on the screen.`);
    save({
      name: "name_new_group",
      body: { group, label, class_revision, sample: shown.sample, seen: revisions(items) },
      items,
      leadsTo: () => ({ ...shown, starts: [0] }),
      what: `naming group ${group} ${label}`,
      said: ({ assumed }) => `${named(label, items, assumed)}. To count them all, run taxasieve update.`,
    });
    decider.numberKeys.use(label, class_revision);
  }

  return {
    yes: () => withName((label, moment) => decider.give(label, moment)),
    no: () => (at("group") ? throwOut() : at("like") && grid.cursor && withName(reject)),
    skipGroup: () => screen.go({ queue: "group" }),

    nameGroup() {
      if (newGroupOf(screen.view)) return decider.askLabel("Name the whole group", nameNewGroup);
      if (!at("group") && screen.view.queue !== "group") return;
      decider.askLabel("Name the whole group", (label, { class_revision }) => {
        const [{ group }, { size }] = [screen.shown, screen.page];
        const members = new Map([...screen.members, ...grid.items.map((item) => [item.id, item])]);
        const items = grid.sight.among([...members.values()].filter(isOpen)).slice(0, MOST_VALIDATED);
        save({
          name: "name_group",
          body: { group, label, size, class_revision, seen: items.length ? revisions(items) : null },
          items,
          leadsTo: () => ({ queue: "group" }),
          what: `naming group ${group} ${label}`,
          said: ({ assumed }) => named(label, items, assumed),
        });
        decider.numberKeys.use(label, class_revision);
      });
    },

    split() {
      if (!at("group") || !decider.mayDecide()) return;
      const { group } = screen.shown;
      save({ name: "split_group", body: { group }, leadsTo: ({ groups }) => ({ queue: "groups", only: groups }), what: `splitting group ${group}`, said: () => `Split group ${group}` });
    },

    regroup() {
      if (!at("groups", "map") || !decider.mayDecide()) return;
      const { queue } = screen.shown;
      save({ name: "regroup", leadsTo: () => ({ queue }), what: "forming new groups", said: ({ groups }) => `Formed ${plural(groups, "group")}` });
    },

    grow() {
      const { group } = screen.shown;
      if (at("group") && !screen.busy) return screen.go({ queue: "grow", group });
      if (!at("grow") || !grid.cursor || !decider.mayDecide()) return;
      const items = grid.selected.size ? grid.targets() : grid.items.slice(0, grid.items.indexOf(grid.cursor) + 1);
      const queue = items.length === grid.items.length ? "grow" : "group";
      const some = `${plural(items.length, "image")} into group ${group}`;
      save({ name: "move_members", body: { ids: ids(items), group }, items, leadsTo: () => ({ queue, group }), backTo: { queue: "group", group }, what: `taking ${some}`, said: () => `Took ${some}` });
    },

    // The examples' label is read once it is saved, since M often follows a label at once.
    async like(settled) {
      const items = grid.targets();
      await settled;
      const labels = new Set(items.map(({ state }) => state.named));
      if (items.length) screen.go({ queue: "like", ids: ids(items), label: labels.size === 1 ? [...labels][0] : null });
    },
  };
}
