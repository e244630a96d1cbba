// @ts-nocheck
// The type-ahead, for labels, taxa and samples.

import { $, row } from "../../shared/page.js";

// As many as a model can have classes. Only lists of samples are longer.
const SHOWN = 2000;
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("_", " ");

// Up to this many letters, the beginning of a word is taken for short for it.
const SHORT = 4;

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

// The options as [name, note], and which of them Enter takes; -1 for none. A new name may well be
// part of a known one, as "protist" is of "protist_star", so Enter does not guess between them.
function offer(names, typed, allowNew) {
  const found = matches(names, typed);
  const options = found.map((name) => [name, ""]);
  const text = fold(typed);
  // With nothing typed nothing is taken, so that a stray Enter decides nothing.
  if (!typed) return [options, -1];
  if (!allowNew || (found.length && fold(found[0]) === text)) return [options, Math.max(0, found.indexOf(typed))];
  const own = [typed, "new taxon"];
  const spaced = (name) => ` ${fold(name).replace(/[^\p{L}\p{N}]+/gu, " ").trim()} `;
  if (!found.length || found.some((name) => spaced(name).includes(spaced(typed)))) return [[own, ...options], 0];
  const isShort = text.length <= SHORT && spaced(found[0]).includes(spaced(typed).trimEnd());
  return [[...options, own], isShort ? 0 : -1];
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
    [options, place] = offer(names, input.value.trim().normalize("NFC"), allowNew);
    draw();
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!step && options[place]) return choose(options[place][0]);
    if (!step && !input.value.trim()) return;
    // Where Enter had nothing to take, it marks the first name, for a second Enter.
    place = (Math.max(place + (step ?? 1), -1) + options.length) % options.length;
    draw();
  };
  $("picker-prompt").textContent = prompt;
  Object.assign(input, { value: "", ariaLabel: prompt });
  $("picker").showModal();
  input.oninput();
}
