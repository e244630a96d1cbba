// @ts-nocheck
// Wires the page together: what surrounds the images, and what each key does.

import { viewInAddress } from "./address.js";
import { newAudit, showEstimates } from "./dialogs/audit.js";
import { showClasses } from "./dialogs/classes.js";
import { openFrame } from "./dialogs/frame.js";
import { Decider } from "./deciding.js";
import { exploring } from "./exploring.js";
import { Grid } from "./grid.js";
import { nextGroup, prepare, showStanding, useGroups } from "./groups.js";
import { listen } from "./keys.js";
import { dismiss, sayProblem, sayStatus } from "../shared/notices.js";
import { NumberKeys } from "./number_keys.js";
import { $, call, coalesced, count, element, percent, plural, post, remembered, row } from "../shared/page.js";
import { pick } from "./dialogs/picker.js";
import { fitScale, showReferences, useClasses, zoom } from "../shared/pictures.js";
import { Screen } from "./screen.js";
import { Steps } from "./steps.js";
import { enlarge } from "./dialogs/viewer.js";
import { BY_LOOKS, OVERVIEWS, auditOf, describe, hidesDecided, newGroupOf, showControls } from "./views.js";

addEventListener("unhandledrejection", (event) => {
  sayProblem(event.reason.message);
  // A call that failed is no fault of the page, so it stays out of the browser's console.
  if ("refused" in event.reason) event.preventDefault();
});

const results = await call("start");
const grid = new Grid(describeCursor);
const steps = new Steps(results.name);
const screen = new Screen(grid, steps, await call("overview"), { who: () => $("who").value, nextGroup, onShown, onOverview });
const numberKeys = new NumberKeys($("recent"), results.name, () => screen.classes);
const decider = new Decider(grid, screen, numberKeys);
const explore = exploring(grid, screen, decider);
const opened = useGroups(results.name, (group) => screen.go({ queue: "group", group }));
let groupsLeft = null;

// The view with other settings, from its first page. A class's key goes with its name.
function change(settings) {
  const key = "taxon" in settings && screen.view.queue !== "like" ? undefined : screen.view.key;
  return screen.go({ ...screen.view, starts: [0], key, ...settings });
}

function queues() {
  const { overview } = screen;
  const audits = overview.audits.map(({ number, name, blind }) => ({
    name: `audit-${number}`,
    title: `Audit: ${name}`,
    hint: `A random sample. Answer every one.${blind ? " The model's answers are hidden." : ""}`,
  }));
  const groups = [{ ...OVERVIEWS[0], left: groupsLeft }, OVERVIEWS[1]];
  return results.has_model ? [...overview.queues, ...audits, ...groups] : [...groups, ...overview.queues];
}

function onShown() {
  const { shown, page } = screen;
  const audit = auditOf(shown);
  if (shown.group != null) opened(shown.group);
  showControls(audit != null ? "audit" : newGroupOf(shown) ? "new" : shown.queue);
  document.body.classList.toggle("auditing", audit != null);
  $("audit").hidden = audit == null;
  $("audit").classList.toggle("failed", Boolean(page.error));
  $("next").disabled = page.next == null;
  $("previous").disabled = (shown.starts?.length ?? 1) < 2;
  $("confirm").hidden ||= page.items?.length > 0 && page.items.every((item) => item.taxon == null);
  $("alternative").hidden = !page.items?.some((item) => item.alternative != null);
  $("with-decided").hidden = !hidesDecided(shown);
  $("with-decided").ariaPressed = Boolean(shown.decided);
  drawNavigation();
}

function onOverview() {
  numberKeys.draw();
  useClasses(screen.classes.revision);
  describeCursor();
  drawNavigation();
  showProgress();
}

const showProgress = coalesced(async () => {
  const audit = auditOf(screen.shown);
  if (!audit && screen.overview.looked_at) {
    groupsLeft = await showStanding();
    drawNavigation();
  }
  if (audit && !screen.page.error) await showEstimates(audit);
});

function drawNavigation() {
  const link = (text, left, current, onclick) => row(text, left == null ? "" : count(left), { ariaCurrent: current, onclick });
  const { shown, overview } = screen;
  const { queue, taxon = null, sample } = shown;
  $("queues").replaceChildren(...queues().map((q) => link(q.title, q.left, q.name === queue, () => screen.go({ queue: q.name, sample }))));
  const current = queues().find((each) => each.name === queue);
  const all = overview.taxa.length ? [[null, shown.decided ? null : current?.left], ...overview.taxa] : [];
  $("taxa").replaceChildren(...all.map(([name, left]) => link(name ?? "All taxa", left, name === taxon, () => change({ taxon: name }))));
  $("taxa").querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
  const { title, hint } = current ?? describe(shown, screen.page.size) ?? { title: "", hint: "" };
  $("title").textContent = taxon == null ? title : `${title}: ${taxon}`;
  $("hint").textContent = hint;
  $("sample").replaceChildren(element("span", {}, sample ?? "All samples"), " ", element("kbd", {}, "L"));
  $("sample").title = sample ?? "";
}

function describeCursor() {
  $("selected").textContent = grid.selected.size ? `${count(grid.selected.size)} selected` : "";
  $("undo").disabled = !steps.canUndo;
  const item = grid.cursor;
  const { decided, label, who, time, named, source } = item?.state ?? {};
  const lines = !item ? [] : [
    item.specimen ? `Specimen ${item.specimen}` : item.id,
    item.sample && `Sample ${item.sample}`,
    item.validated != null && `Validated in EcoTaxa: ${item.validated}`,
    source === "group" && `Named with a group: ${named}`,
    item.prediction != null && `Model: ${item.prediction}, ${percent(item.confidence)}`,
    item.alternative != null && `Alternative (S): ${item.alternative}`,
    item.novelty != null && `Less familiar than ${percent(item.novelty)} of validation images`,
    decided && `${label ?? "Unsure"}: ${who}, ${new Date(time).toLocaleString()}`,
  ];
  const heading = item ? element("h2", {}, "Under the cursor") : "";
  $("about").replaceChildren(heading, ...lines.filter(Boolean).map((text) => element("p", {}, text)));
  if (!$("picker").open) showReferences([...new Set([screen.shown.label, label, item?.taxon, item?.alternative])].filter((name) => name != null));
}

function confirmTargets() {
  const { queue } = screen.shown;
  if (queue === "groups") return !screen.busy && screen.page.first && screen.go({ queue: "group", group: screen.page.first });
  if (queue === "group") return grid.selected.size ? decider.relabel() : explore.nameGroup();
  if (queue === "grow") return explore.grow();
  if (queue === "like") return grid.cursor && explore.yes();
  const labelOf = (item) => item.state.label ?? item.taxon ?? undefined;
  const grouped = grid.targets().filter((item) => item.state.source === "group" && labelOf(item) && labelOf(item) !== item.state.named);
  if (grouped.length && !confirm(`This replaces ${plural(grouped.length, "label")} given with a group, such as '${grouped[0].state.named}' by '${labelOf(grouped[0])}'. Go on?`)) return;
  return grid.targets().some(labelOf) ? decider.decide(labelOf) : decider.relabel();
}

function step(names, current, by) {
  return names[(names.indexOf(current) + by + names.length) % names.length];
}

function stepTaxon(by) {
  const { queue, taxon = null } = screen.view;
  if (queue === "grow") return screen.go({ queue: "group", group: screen.view.group });
  if (queue === "group") return by > 0 && !screen.busy && explore.skipGroup();
  const names = screen.overview.taxa.filter(([name, left]) => left || name === taxon).map(([name]) => name);
  return names.length && change({ taxon: step([null, ...names], taxon, by) });
}

function pickFilter(key, everything, names) {
  if (auditOf(screen.view) || ["groups", "map", "group", "grow"].includes(screen.view.queue)) return;
  const onPick = (name) => change({ [key]: names.includes(name) ? name : null });
  pick({ prompt: `Go to a ${key}`, names: [everything, ...names], onPick });
}

function turnPage(forward) {
  const { starts = [0] } = screen.shown;
  if (screen.busy || (forward ? screen.page.next == null : starts.length < 2)) return;
  change({ starts: forward ? [...starts, screen.page.next] : starts.slice(0, -1) });
}

async function download(format) {
  await steps.settled();
  sayStatus("Exporting…");
  const response = await post("export", { format }).finally(() => sayStatus(""));
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.+)"/);
  const address = URL.createObjectURL(await response.blob());
  element("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
  sayStatus(`Exported ${name}`);
}

listen({
  move: (across, down, extend) => grid.move(across, down, extend),
  toggle: () => grid.toggle(),
  selectGroup: () => grid.selectAll(grid.items.filter((item) => item.node.parentNode === grid.cursor.node.parentNode)),
  selectAll: () => grid.selectAll(),
  clear: () => (grid.selected.size ? grid.clearSelection() : dismiss()),
  confirm: confirmTargets,
  ...explore,
  like: () => explore.like(steps.settled()),
  classes: async () => {
    await steps.settled();
    await screen.fetchOverview();
    const { revision } = screen.classes;
    await showClasses((old, name) => decider.changeClass(old, name, revision));
  },
  relabel: () => decider.relabel(),
  alternative: () => decider.decide((item) => item.alternative ?? undefined),
  shortcut: (number) => decider.give(numberKeys.labels()[number - 1]),
  unsure: () => decider.decide(() => null),
  undo: () => screen.undo(),
  enlarge: () => grid.cursor && enlarge(grid.cursor),
  inFrame: () => grid.cursor && steps.settled().then(() => openFrame(grid.cursor.id)),
  zoom,
  turnPage,
  stepTaxon,
  withDecided: () => hidesDecided(screen.view) && change({ decided: !screen.view.decided }),
  stepQueue: (by) => screen.go({ sample: screen.view.sample, queue: step(queues().map((each) => each.name), screen.view.queue, by) }),
  findTaxon: () => pickFilter("taxon", "All taxa", screen.overview.taxa.map(([name]) => name)),
  findSample: () => pickFilter("sample", "All samples", results.samples.map((each) => each.sample)),
  newAudit: () => results.has_model && newAudit(results.samples, screen.overview.audit_names, $("who").value, async (audit) => {
    await screen.fetchOverview();
    await screen.go({ queue: `audit-${audit}` });
  }),
});

const name = remembered(sessionStorage, `reviewer ${results.reviewer}`, results.reviewer);
$("who").value = name.get();
$("who").oninput = () => name.set($("who").value);
$("folder").textContent = results.name;
$("within").oninput = $("within-unit").onchange = showProgress;
$("abandon").onclick = async () => {
  if (!confirm("Stop using this audit for counts? The labels that you gave stay.")) return;
  await call("abandon_audit", { audit: auditOf(screen.shown), who: $("who").value });
  await screen.go({ queue: queues()[0].name });
};
$("export").onsubmit = (event) => download(event.submitter.value);
$("picker").onclose = describeCursor;
addEventListener("focus", () => screen.catchUp());
// An alert's link may be opened in this tab, and name a sample that has only just arrived.
addEventListener("hashchange", () => location.reload());
$("in-frame").hidden = !results.has_frames;
$("to-station").hidden = !results.watched;
fitScale(results.usual_side);
numberKeys.draw();
document.body.classList.toggle("modelless", !results.has_model);
$("grid").focus();

const asked = viewInAddress();
const exists = [...queues().map((each) => each.name), ...BY_LOOKS].includes(asked.queue);
screen.go(exists ? asked : { queue: queues()[0].name });
if (results.embedded) prepare(() => true).then(() => screen.fetchOverview());
