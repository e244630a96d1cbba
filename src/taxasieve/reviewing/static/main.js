// @ts-nocheck
// Wires the page together: which queue is on show, and what each key does.

import { newAudit, showEstimates } from "./audit.js";
import { showClasses } from "./classes.js";
import { Decider } from "./deciding.js";
import { exploring } from "./exploring.js";
import { Grid } from "./grid.js";
import { prepare, showStanding } from "./groups.js";
import { listen } from "./keys.js";
import { $, call, coalesced, count, element, percent, post, remembered, row, showProblem } from "./page.js";
import { pick } from "./picker.js";
import { fitScale, showReferences, zoom } from "./pictures.js";
import { enlarge } from "./viewer.js";
import { LEARNT, OVERVIEWS, auditOf, describe, fetchView, showControls } from "./views.js";

// After a search has ranked again, keys wait this long, as they were meant for the old order.
const SETTLING = 300;

addEventListener("unhandledrejection", (event) => showProblem(event.reason));

const results = await call("start");
const grid = new Grid(describeCursor);
const decider = new Decider(grid, results.name, { onSaved, onUndone });
const explore = exploring(grid, decider, { view: () => view, go, mayDecide, askLabel });
let overview = await call("overview");
// `starts` holds the queue position of this page, after those of the pages before it.
let view = null;
let page = { next: null };
let loads = 0;
let groupsLeft = null;

function queues() {
  const audits = overview.audits.map(({ number, name, blind }) => ({
    name: `audit-${number}`,
    title: `Audit: ${name}`,
    hint: `A random sample. Answer every one.${blind ? " The model's answers are hidden." : ""}`,
  }));
  const groups = [{ ...OVERVIEWS[0], left: groupsLeft }, OVERVIEWS[1]];
  return results.has_model ? [...overview.queues, ...audits, ...groups] : [...groups, ...overview.queues];
}

function classNames() {
  const today = (name) => (Object.hasOwn(overview.changes, name) ? overview.changes[name] : name);
  const recent = decider.shortcuts.get().map(([label]) => label);
  return [...new Set([...[...recent, ...results.classes].map(today), ...overview.labels])].filter((name) => name != null);
}

async function open({ taxon = null, sample = null, starts = [0], ...rest }) {
  const load = ++loads;
  const wanted = () => load === loads;
  const { queue } = (view = { ...rest, taxon, sample, starts });
  const named = Object.entries({ queue, taxon, sample }).filter(([, value]) => value != null);
  history.replaceState(null, "", `#${new URLSearchParams(named)}`);
  $("grid").ariaBusy = true;
  const audit = auditOf(view);
  const found = await fetchView(view, explore.openGroup, wanted).catch((error) => ({ nodes: [], next: null, error }));
  const shown = found.items ? await grid.prepare(found.items, wanted) : found;
  if (!wanted()) return;
  if (found.error?.conflict && view.group != null) return explore.nextGroup();
  if (found.error) showProblem(found.error);
  page = found;
  showControls(audit == null ? queue : "audit");
  document.body.classList.toggle("auditing", audit != null);
  $("audit").hidden = audit == null;
  $("audit").classList.toggle("failed", Boolean(page.error));
  $("next").disabled = page.next == null;
  $("previous").disabled = starts.length < 2;
  $("confirm").hidden ||= queue !== "like" && shown.items?.length > 0 && shown.items.every((item) => item.taxon == null);
  grid.show(shown, page.error ? "" : "Nothing is left here.");
  drawNavigation();
  refresh();
  if (queue === "like") await new Promise((resolve) => setTimeout(resolve, SETTLING));
  if (wanted()) $("grid").ariaBusy = false;
}

const refresh = coalesced(async () => {
  const audit = auditOf(view);
  const listed = overview.queues.some((each) => each.name === view.queue);
  overview = await call("overview", { queue: listed ? view.queue : null, sample: audit ? null : view.sample });
  drawNavigation();
  if (!audit && overview.looked_at) {
    groupsLeft = await showStanding();
    drawNavigation();
  }
  if (audit && !$("audit").classList.contains("failed")) await showEstimates(audit);
});

function drawNavigation() {
  const link = (text, left, current, target) =>
    row(text, left == null ? "" : count(left), { ariaCurrent: current, onclick: () => go(target) });
  const { queue, taxon, sample } = view;
  $("queues").replaceChildren(...queues().map((q) => link(q.title, q.left, q.name === queue, { queue: q.name, sample })));
  const current = queues().find((each) => each.name === queue);
  const taxa = overview.taxa.length ? [[null, current?.left], ...overview.taxa] : [];
  $("taxa").replaceChildren(...taxa.map(([name, left]) =>
    link(name ?? "All taxa", left, name === taxon, { queue, sample, taxon: name })));
  $("taxa").querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
  const { title, hint } = current ?? describe(view, page.size) ?? { title: "", hint: "" };
  $("title").textContent = taxon == null ? title : `${title}: ${taxon}`;
  $("hint").textContent = hint;
  $("sample").replaceChildren(`${sample ?? "All samples"} `, element("kbd", {}, "L"));
}

function describeCursor() {
  $("selected").textContent = grid.selected.size ? `${count(grid.selected.size)} selected` : "";
  const item = grid.cursor;
  const { decided, label, who, time } = item?.state ?? {};
  const lines = !item ? [] : [
    item.specimen ? `Specimen ${item.specimen}` : item.id,
    item.sample && `Sample ${item.sample}`,
    item.validated != null && `Validated in EcoTaxa: ${item.validated}`,
    item.prediction != null && `Model: ${item.prediction}, ${percent(item.confidence)}`,
    item.alternative != null && `Alternative (S): ${item.alternative}`,
    item.novelty != null && `Less familiar than ${percent(item.novelty)} of validation images`,
    decided && `${label ?? "Unsure"}: ${who}, ${new Date(time).toLocaleString()}`,
  ];
  const heading = item ? element("h2", {}, "Under the cursor") : "";
  $("about").replaceChildren(heading, ...lines.filter(Boolean).map((text) => element("p", {}, text)));
  if (!$("picker").open) showReferences([...new Set([label, item?.taxon, item?.alternative])].filter((name) => name != null));
}

async function go(target) {
  showProblem(null);
  await decider.settled();
  await open(target);
}

// With no later page, starting over brings back whatever was passed by.
function onSaved() {
  if (view.queue === "like" || view.stale) return open({ ...view, stale: false, starts: [0] });
  if (!grid.finished()) return refresh();
  const afresh = page.next == null || ["group", "suggested"].includes(view.queue);
  return open({ ...view, starts: afresh ? [0] : [...view.starts.slice(0, -1), page.next] });
}

async function onUndone(earlier, ids) {
  const first = () => grid.items.find((item) => ids.includes(item.id));
  if (!first()) await open(earlier);
  grid.moveTo(first() ?? grid.cursor);
}

function mayDecide() {
  if ($("grid").ariaBusy === "true") return false;
  if ($("who").value.trim()) return true;
  showProblem(new Error("Type your name at the top first. It is saved with each decision."));
  $("who").focus();
  return false;
}

function decide(labelOf) {
  if (mayDecide()) decider.decide(labelOf, view);
}

function confirmTargets() {
  if (view.queue === "groups") return page.first && explore.openGroup(page.first);
  if (view.queue === "group") return grid.selected.size ? relabel() : explore.nameGroup();
  if (view.queue === "grow") return explore.grow();
  if (view.queue === "like") return mayDecide() && explore.withName(give);
  const labelOf = (item) => item.state.label ?? item.taxon ?? undefined;
  return grid.targets().some(labelOf) ? decide(labelOf) : relabel();
}

function askLabel(prompt, onPick) {
  pick({ prompt, names: classNames(), allowNew: true, onHighlight: (label) => showReferences([label]), onPick });
}

function changeClass(old, name) {
  if (!mayDecide()) return;
  decider.rename(old, name);
  view.taxon = null;
  const text = name == null ? `Dropped ${old}` : `${old} is now ${name}`;
  decider.save(view, [], async (who) => ({ ...(await call("change_class", { old, new: name, who })), text }));
  view.stale = true;
}

function give(label) {
  if (label == null) return;
  decider.remember(label);
  decide(() => label);
}

function relabel() {
  if (grid.cursor) askLabel(`Label for ${count(grid.targets().length)}: type any part of a name`, give);
}

function step(names, current, by) {
  return names[(names.indexOf(current) + by + names.length) % names.length];
}

function pickFilter(key, everything, names) {
  if (auditOf(view) || ["groups", "map", "group", "grow"].includes(view.queue)) return;
  const onPick = (name) => go({ ...view, starts: [0], [key]: names.includes(name) ? name : null });
  pick({ prompt: `Go to a ${key}`, names: [everything, ...names], onPick });
}

async function download(format) {
  await decider.settled();
  $("status").textContent = "Exporting…";
  const response = await post("export", { format }).finally(() => ($("status").textContent = ""));
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.+)"/);
  const address = URL.createObjectURL(await response.blob());
  element("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
  $("status").textContent = `Exported ${name}`;
}

listen({
  move: (across, down, extend) => grid.move(across, down, extend),
  toggle: () => grid.toggle(),
  selectGroup: () => grid.selectAll(grid.items.filter((item) => item.node.parentNode === grid.cursor.node.parentNode)),
  selectAll: () => grid.selectAll(),
  clear: () => (showProblem(null), grid.clearSelection()),
  confirm: confirmTargets,
  ...explore,
  classes: () => showClasses(classNames(), changeClass),
  relabel,
  alternative: () => decide((item) => item.alternative ?? undefined),
  shortcut: (number) => give(decider.shortcuts.get()[number - 1]?.[0]),
  unsure: () => decide(() => null),
  undo: () => decider.undo(),
  enlarge: () => grid.cursor && enlarge(grid.cursor),
  zoom,
  nextPage: () => page.next != null && go({ ...view, starts: [...view.starts, page.next] }),
  previousPage: () => view.starts.length > 1 && go({ ...view, starts: view.starts.slice(0, -1) }),
  stepTaxon: (by) => {
    const names = overview.taxa.filter(([name, left]) => left || name === view.taxon).map(([name]) => name);
    return go({ ...view, starts: [0], taxon: step([null, ...names], view.taxon, by) });
  },
  stepQueue: (by) => go({ sample: view.sample, queue: step(queues().map((each) => each.name), view.queue, by) }),
  findTaxon: () => pickFilter("taxon", "All taxa", overview.taxa.map(([name]) => name)),
  findSample: () => pickFilter("sample", "All samples", results.samples.map((each) => each.sample)),
  newAudit: () => results.has_model && newAudit(results.samples, overview.audit_names, $("who").value, async (audit) => {
    overview = await call("overview");
    await go({ queue: `audit-${audit}` });
  }),
});

const name = remembered(sessionStorage, `reviewer ${results.reviewer}`, results.reviewer);
$("who").value = name.get();
$("who").oninput = () => name.set($("who").value);
$("folder").textContent = results.name;
$("within").oninput = $("within-unit").onchange = refresh;
$("abandon").onclick = async () => {
  if (!confirm("Stop using this audit for counts? The labels that you gave stay.")) return;
  await call("abandon_audit", { audit: auditOf(view), who: $("who").value });
  overview = await call("overview");
  await go({ queue: queues()[0].name });
};
$("export").onsubmit = (event) => download(event.submitter.value);
$("picker").onclose = describeCursor;
addEventListener("focus", () => decider.waiting || decider.catchUp(false).then(refresh));
// An alert's link may be opened in this tab, and name a sample that has only just arrived.
addEventListener("hashchange", () => location.reload());
$("to-station").hidden = !results.watched;
fitScale(results.usual_side);
document.body.classList.toggle("modelless", !results.has_model);
if (results.embedded) prepare(() => true).then(() => view && refresh());

const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const exists = [...queues().map((each) => each.name), ...LEARNT].includes(asked.queue);
await open(exists ? { ...asked, starts: [0] } : { queue: queues()[0].name });
$("grid").focus();
