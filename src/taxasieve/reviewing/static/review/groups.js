// @ts-nocheck
// The groups as cards and as a map, and how far the labelling has come.

import { $, call, count, element, percent, plural, remembered } from "../shared/page.js";
import { load } from "../shared/pictures.js";

// The groups that this tab has opened. Those that are still unnamed were skipped.
let opened = null;
let onPick = null;

// Returns the function to call when a group has been opened.
export function useGroups(folder, pick) {
  [opened, onPick] = [remembered(sessionStorage, `groups ${folder}`, []), pick];
  return (group) => opened.set([...new Set([...opened.get(), group])]);
}

// The view of the most promising group that was not skipped, or else of all the groups.
export async function nextGroup() {
  await prepare(() => true);
  const skip = opened.get();
  const [first] = (await call("groups", { skip })).cards;
  return first && !skip.includes(first.group) ? { queue: "group", group: first.group } : { queue: "groups" };
}

// The first time, the server reads every image.
export async function prepare(wanted) {
  for (let state; wanted() && !(state = await call("prepare")).ready; ) {
    const far = state.total ? ` ${count(state.done)} of ${count(state.total)}` : "";
    if (wanted()) $("status").textContent = `Looking at the images, once only…${far}`;
  }
  if ($("status").textContent.startsWith("Looking")) $("status").textContent = "";
}

// Here each image fills its square, whatever its size.
function thumbnails(images, every) {
  return images.map(([id, view]) => {
    every.push([id, view, element("img", { alt: "", draggable: false })]);
    return element("span", { className: "thumbnail" }, every.at(-1)[2]);
  });
}

export async function cards(request, wanted) {
  const { cards, next } = await call("groups", request);
  const [images, skipped] = [[], opened.get()];
  const strip = (title, some) => some.length > 0 && element("span", { className: "strip" }, element("small", {}, title), ...thumbnails(some, images));
  const nodes = cards.map(({ group, size, typical, untypical }) =>
    element("button", { className: "card", onclick: () => onPick(group) },
      element("b", {}, `Group ${group} `, element("small", {}, plural(size, "image"), skipped.includes(group) && " · skipped")),
      strip("Most typical", typical), strip("Least typical", untypical)));
  load(images, { wanted: () => wanted() || nodes[0].isConnected });
  return { nodes, next, first: (cards.find(({ group }) => !skipped.includes(group)) ?? cards[0])?.group };
}

export async function map(wanted) {
  const { places } = await call("group_map");
  const images = [];
  const cells = places.map(({ group, cell: [column, row], image, size }) => {
    const title = `Group ${group}: ${size ? plural(size, "image") : "named"}`;
    const node = element("button", { title, ariaLabel: title, disabled: !size, onclick: () => onPick(group) }, ...thumbnails([image], images));
    node.style.gridArea = `${row + 1} / ${column + 1}`;
    return node;
  });
  load(images, { wanted: () => wanted() || cells[0].isConnected });
  return { nodes: [element("div", { id: "map" }, ...cells)], next: null };
}

export async function showStanding() {
  const { groups, taxa, seen, assumed, scarce, checks, unsure, minimum, accuracy } = await call("standing");
  const estimate = accuracy
    ? `A quick model from these labels is right on ${percent(accuracy.estimate)} of images (95% interval ${percent(accuracy.low)} to ${Math.ceil(100 * accuracy.high)}%, from ${plural(checks, "random check")}${unsure ? `, without ${count(unsure)} unsure` : ""}). Rare taxa do worse.`
    : `To learn how good a model would be, label the next ${count(minimum - checks)} in Random checks.`;
  const lines = [
    `${count(seen)} validated and ${count(assumed)} named with a group, in ${count(taxa)} ${taxa === 1 ? "taxon" : "taxa"}.`,
    scarce > 0 && `Taxa with fewer than 10 labels: ${count(scarce)}.`,
    estimate,
  ];
  $("standing").replaceChildren(element("h2", {}, "So far"), ...lines.filter(Boolean).map((text) => element("p", {}, text)));
  return groups;
}
