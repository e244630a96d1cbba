// @ts-nocheck
// What a person does with groups and searches.

import { revisions } from "./deciding.js";
import { isOpen } from "./grid.js";
import { $, call, count, plural } from "./page.js";

// `page` gives the current `view()`, `go(view)`, `mayDecide()` and `askLabel(prompt, onPick)`.
export function exploring(grid, decider, page) {
  const ids = (items) => items.map((item) => item.id);
  // While a view loads, the tiles are still those of the one before.
  const at = (...queues) => $("grid").ariaBusy !== "true" && queues.includes(page.view().queue);
  const openGroup = (group) => page.go({ queue: "group", group });

  // A search has no name until its first answer needs one.
  function withName(then) {
    const view = page.view();
    if (view.label != null) return then(view.label);
    page.askLabel("What are you looking for?", (label) => then((view.label = label)));
  }

  return {
    openGroup,
    withName,

    async nextGroup() {
      const { cards } = await call("groups");
      return cards.length ? openGroup(cards[0].group) : page.go({ queue: "groups" });
    },

    nameGroup() {
      if (!at("group") || !page.mayDecide()) return;
      const view = page.view();
      page.askLabel("Name the whole group", (label) => {
        const seen = grid.sight.among(grid.items.filter(isOpen));
        decider.remember(label);
        decider.save(view, seen, async (who) => {
          const answer = await call("name_group", { group: view.group, label, who, seen: seen.length ? revisions(seen) : null });
          view.stale = true;
          return { ...answer, text: `${label}: ${count(seen.length)} validated, ${count(answer.assumed)} named unseen` };
        });
      });
    },

    async split() {
      if (!at("group")) return;
      await decider.settled();
      const { groups } = await call("split_group", { group: page.view().group });
      await page.go({ queue: "groups", only: groups });
    },

    async regroup() {
      if (!at("groups", "map")) return;
      await call("regroup");
      await page.go({ queue: page.view().queue });
    },

    async grow() {
      const { group } = page.view();
      if (at("group")) return page.go({ queue: "grow", group });
      if (!at("grow") || !grid.cursor) return;
      const taken = grid.selected.size ? grid.targets() : grid.items.slice(0, grid.items.indexOf(grid.cursor) + 1);
      await call("move_members", { ids: ids(taken), group });
      await page.go({ queue: taken.length === grid.items.length ? "grow" : "group", group });
    },

    async no() {
      const [view, items] = [page.view(), grid.targets()];
      if (at("group") && items.length) {
        await call("move_members", { ids: ids(items) });
        return page.go(view);
      }
      if (!at("like") || !items.length || !page.mayDecide()) return;
      withName((label) => {
        const seen = grid.sight.among(items.filter(isOpen));
        if (!seen.length) return;
        decider.save(view, seen, async (who) => ({ ...(await call("reject", { ids: ids(seen), label, who })), text: `${plural(seen.length, "image")}: not ${label}` }));
      });
    },

    like() {
      const items = grid.targets();
      const labels = new Set(items.map((item) => item.state.label ?? item.validated));
      if (items.length) page.go({ queue: "like", ids: ids(items), label: labels.size === 1 ? [...labels][0] : null });
    },
  };
}
