// @ts-nocheck
// The dialog in which classes are renamed, merged and dropped.

import { $, call, count, element } from "./page.js";
import { pick } from "./picker.js";

// `change(old, new)` saves a change. `new` is null to drop the class.
export async function showClasses(names, change) {
  const sizes = new Map((await call("classes")).classes.map((each) => [each.label, each]));
  const ask = (question, old, name) => confirm(`${question} Z undoes it.`) && ($("classes").close(), change(old, name));
  const rows = names.toSorted((a, b) => a.localeCompare(b)).map((old) => {
    const { seen = 0, assumed = 0 } = sizes.get(old) ?? {};
    const onPick = (name) => ask(names.includes(name) ? `Merge '${old}' into '${name}'?` : `Rename '${old}' to '${name}'?`, old, name);
    const rename = () => pick({ prompt: `Another name for ${old}`, names: names.filter((name) => name !== old), allowNew: true, onPick });
    const drop = () => ask(`Drop '${old}'? Its images lose their label.`, old, null);
    const buttons = [["Rename or merge…", rename], ["Drop…", drop]].map(([text, onclick]) => element("button", { onclick }, text));
    return element("tr", {}, ...[old, count(seen), count(assumed), ...buttons].map((cell) => element("td", {}, cell)));
  });
  $("class-rows").replaceChildren(...rows);
  $("classes").showModal();
}
