// @ts-nocheck
// The keyboard. Buttons name a key in `data-key`, so they always do what that key does.

import { $, element } from "../shared/page.js";
import { zoomViewer } from "./dialogs/viewer.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// Each line: the keys, how the help writes them, what they do, and whether holding them repeats.
const bindings = (act) => [
  [Object.keys(ARROWS), "Arrows", "Move; with Shift, select on the way", (key, shift) => act.move(...ARROWS[key], shift), true],
  [[" "], "Space", "Select or deselect (or click, drag, Shift-click)", act.toggle],
  [["g"], "G", "Select the rest of this section that you have seen", act.selectGroup],
  [["a"], "A", "Select the rest of the page that you have seen", act.selectAll],
  [["Escape"], "Esc", "Select nothing, or else dismiss a message", act.clear],
  [["Enter"], "Enter", "Confirm the selection, or the image under the cursor", act.confirm],
  [["r", "/"], "R", "Give a label, or a new taxon, by typing", act.relabel],
  [["s"], "S", "Give the alternative: the model's second choice", act.alternative],
  [[..."123456789"], "1 to 9", "Give a recent label", (key) => act.shortcut(+key)],
  [["u"], "U", "Mark as unsure", act.unsure],
  [["m"], "M", "More like the selection, or the image under the cursor", act.like],
  [["x"], "X", "In a search: no. In a group: throw out", act.no],
  [["w"], "W", "Name the whole group", act.nameGroup],
  [["t"], "T", "Split the group in three", act.split],
  [["o"], "O", "Grow the group, and take the neighbours that belong", act.grow],
  [["b"], "B", "Form new groups among what is unnamed", act.regroup],
  [["c"], "C", "Rename, merge or drop a class", act.classes],
  [["z"], "Z", "Undo", act.undo],
  [["v"], "V", "View large (or double-click)", act.enlarge],
  [["i"], "I", "See a particle in its frame, and correct the outlines there", act.inFrame],
  [["+", "=", "-"], "+ and −", "Zoom", (key) => act.zoom(key === "-" ? -1 : 1), true],
  [["n", "p"], "N and P", "Next and previous page", (key) => act.turnPage(key === "n")],
  [["j", "k"], "J and K", "Next and previous taxon. J skips a group, or stops growing it", (key) => act.stepTaxon(key === "j" ? 1 : -1)],
  [["f"], "F", "Find a taxon", act.findTaxon],
  [["l"], "L", "Limit to one sample", act.findSample],
  [["h"], "H", "Show or hide what is decided", act.withDecided],
  [["q"], "Q", "Next queue; with Shift, the previous one", (key, shift) => act.stepQueue(shift ? -1 : 1)],
  [["d"], "D", "Draw a new audit", act.newAudit],
  [["e"], "E", "Export", () => $("export").showModal()],
  [["?"], "?", "This list", () => $("help").showModal()],
];

export function listen(actions) {
  const lines = bindings(actions);
  const find = (key) => lines.find(([keys]) => keys.includes(key)) ?? [];
  $("keys").replaceChildren(...lines.flatMap(([, keys, what]) => [element("dt", {}, keys), element("dd", {}, what)]));

  addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if ($("viewer").open && key === "v" && !event.repeat) return $("viewer").close();
    if ($("viewer").open && "+=-".includes(key)) return zoomViewer(key === "-" ? -1 : 1);
    if (document.querySelector("dialog[open]")) return;
    if (event.target.matches("input, select") && !event.target.closest("dialog")) {
      if (key === "Enter" || key === "Escape") $("grid").focus();
      return;
    }
    if (event.target.matches("button") && (key === "Enter" || key === " ")) return;
    if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "a" && key !== "z")) return;
    const [, , , run, repeats] = find(key);
    if (!run) return;
    event.preventDefault();
    // A held Enter would confirm images that nobody has looked at.
    if (repeats || !event.repeat) run(key, event.shiftKey);
  });

  addEventListener("click", ({ target, clientX, clientY, detail }) => {
    const button = target.closest("button");
    if (button && !button.closest("dialog")) $("grid").focus();
    const [, , , run, repeats] = find(button?.dataset.key);
    // The second click of a double click would decide on the next image too.
    if (run && (repeats || detail < 2)) run(button.dataset.key, false);
    const { left, right, top, bottom } = target.getBoundingClientRect();
    const outside = clientX < left || clientX > right || clientY < top || clientY > bottom;
    if (target.closest("[data-close]") || (target.matches("dialog") && outside)) target.closest("dialog").close();
  });
}
