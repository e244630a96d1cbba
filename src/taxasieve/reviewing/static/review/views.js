// @ts-nocheck
// What each kind of view asks of the server, and what it is called.

import { cards, map, prepare } from "./groups.js";
import { call, plural } from "../shared/page.js";

export const auditOf = ({ queue }) => (queue.startsWith("audit-") ? +queue.slice(6) : null);
export const newGroupOf = ({ queue }) => (queue.startsWith("new-") ? +queue.slice(4) : null);

export const OVERVIEWS = [
  { name: "groups", title: "Groups", hint: "Look-alikes, the largest and tightest first. Open one to name it." },
  { name: "map", title: "Map", hint: "One image for each main group, with look-alikes side by side. Named groups are faded." },
];
// The queues that the server has only once it has looked at the images.
const LEARNT = ["outliers", "suggested", "random"];
export const BY_LOOKS = ["groups", "map", "group", "grow", "like", ...LEARNT];

// Whether what is decided leaves this view, unless it is asked for.
export const hidesDecided = (view) => !auditOf(view) && ![...BY_LOOKS, "unsure", "decided", "dropped", "assumed"].includes(view.queue);

// The title and hint of a view that is not in the list of queues.
export function describe({ queue, group, label }, size) {
  return {
    group: { title: size == null ? "Group" : `Group ${group}: ${plural(size, "image")}`, hint: "Throw out strays, then name it. Only what you have seen is validated." },
    grow: { title: `Grow group ${group}`, hint: "Its nearest neighbours. Select those that belong, or put the cursor on the last one that does." },
    like: { title: `More like ${label ?? "this"}`, hint: "Enter is yes and X is no. Each answer ranks the rest again." },
  }[queue];
}

// Gives `next`, and either `items` for tiles or finished `nodes`.
export async function fetchView(view, wanted) {
  const { queue, taxon, sample, group, ids, label, only, decided } = view;
  const start = view.starts?.at(-1) ?? 0;
  if (auditOf(view)) return call("audit_page", { audit: auditOf(view) });
  if (BY_LOOKS.includes(queue)) await prepare(wanted);
  if (!wanted()) return { nodes: [], next: null };
  if (queue === "groups") return cards({ start, only }, wanted);
  if (queue === "map") return map(wanted);
  if (queue === "group") return call("group", { group, start });
  if (queue !== "grow" && queue !== "like") return call("page", { queue, taxon, sample, start, decided });
  const page = await (queue === "grow" ? call("neighbours", { group }) : call("like", { ids, label, sample, start }));
  page.items.forEach((item) => (item.section = "The most alike first"));
  return page;
}

// A control names the views that it is in, or those that it is not in.
export function showControls(kind) {
  for (const node of document.querySelectorAll("[data-in], [data-not]")) {
    const listed = (node.dataset.in ?? node.dataset.not).split(" ").includes(kind);
    node.hidden = node.dataset.in ? !listed : listed;
  }
}
