// @ts-nocheck
// The type-ahead, for labels, taxa and samples.

import { $, row } from "./page.js";

// As many as a model can have classes. Only lists of samples are longer.
const SHOWN = 2000;
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("_", " ");

// Every typed word must occur. Whole names come first, then beginnings of names, then of words.
function matches(names, typed) {
  const text = fold(typed);
  const words = text.split(/\s+/).filter(Boolean);
  const rank = (name) => {
    if (!words.every((word) => name.includes(word))) return -1;
    const tests = [name === text, name.startsWith(text), words.every((word) => ` ${name}`.includes(` ${word}`)), true];
    return tests.indexOf(true);
  };
  const ranked = names.map((name) => [rank(fold(name)), name]).filter(([place]) => place >= 0);
  return ranked.sort((a, b) => a[0] - b[0]).slice(0, SHOWN).map(([, name]) => name);
}

export function pick({ prompt, names, allowNew = false, onHighlight, onPick }) {
  const input = $("picker-text");
  let options = [];
  let place = 0;

  const choose = (name) => {
    $("picker").close();
    onPick(name);
  };
  const draw = () => {
    const rows = options.map(([name, note], index) =>
      row(name, note, { role: "option", ariaSelected: index === place, onclick: () => choose(name) }));
    const cut = options.length >= SHOWN && names.length > SHOWN ? "There are more. Type part of the name." : "";
    $("picker-options").replaceChildren(...rows, cut);
    rows[place]?.scrollIntoView({ block: "nearest" });
    if (options[place]) onHighlight?.(options[place][0]);
  };
  input.oninput = () => {
    const typed = input.value.trim().normalize("NFC");
    options = matches(names, typed).map((name) => [name, ""]);
    const known = names.some((name) => fold(name) === fold(typed));
    if (allowNew && typed && !known) options.push([typed, "new taxon"]);
    // With nothing typed nothing is offered, so that a stray Enter decides nothing.
    place = typed ? 0 : -1;
    draw();
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!step) return options[place] && choose(options[place][0]);
    place = (Math.max(place + step, -1) + options.length) % options.length;
    draw();
  };
  Object.assign(input, { value: "", placeholder: prompt, ariaLabel: prompt });
  $("picker").showModal();
  input.oninput();
}
