// @ts-nocheck
// The dialog in which classes are renamed, merged and dropped.

import { $, call, count, element, plural } from "../../shared/page.js";
import { pick } from "./picker.js";

// `change(old, new)` saves a change. `new` is null to drop the class.
export async function showClasses(change) {
  const { classes } = await call("classes");
  const names = classes.map((each) => each.label);
  const ask = (question, old, name) => confirm(`${question} Z undoes it.`) && ($("classes").close(), change(old, name));
  const rows = classes.toSorted((a, b) => a.label.localeCompare(b.label)).map(({ label: old, seen, assumed, predicted }) => {
    const images = plural(seen + assumed, "labelled image") + (predicted ? ` and ${plural(predicted, "prediction")}` : "");
    const onPick = (name) => ask(names.includes(name) ? `Merge '${old}', with ${images}, into '${name}'?` : `Rename '${old}' to '${name}'?`, old, name);
    const rename = () => pick({ prompt: `Another name for ${old}`, names: names.filter((name) => name !== old), allowNew: true, onPick });
    const drop = () => ask(`Drop '${old}'? This takes the name from ${images}. It is then not counted, and a model that you train with this review lacks it.`, old, null);
    const buttons = [["Rename or merge…", rename], ["Drop…", drop]].map(([text, onclick]) => element("button", { onclick }, text));
    return element("tr", {}, ...[old, count(seen), count(assumed), count(predicted), ...buttons].map((cell) => element("td", {}, cell)));
  });
  $("class-rows").replaceChildren(...rows);
  $("classes").showModal();
}
