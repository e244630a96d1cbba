// The red box at the top of a page. Word of work that was not saved stays until it is dismissed.

import { $, element } from "./page.js";

/** @type {Map<string, number>} How often each has happened. */
const lasting = new Map();
/** @type {string | null} */
let passing = null;

function draw() {
  const box = /** @type {HTMLElement} */ ($("problem"));
  const lines = [...lasting].map(([text, times]) =>
    times > 1 ? `${text} (${times} times)` : text,
  );
  if (passing) lines.push(passing);
  box.hidden = !lines.length;
  box.replaceChildren(
    element("div", {}, ...lines.map((text) => element("p", {}, text))),
    element("button", { onclick: dismiss }, "Dismiss"),
  );
}

/** @param {string} text */
export function sayUnsaved(text) {
  lasting.set(text, (lasting.get(text) ?? 0) + 1);
  draw();
}

/**
 * A problem that cost no work. The next step or view takes it away.
 * @param {string | null} text
 */
export function sayProblem(text) {
  if (text === passing) return;
  passing = text;
  draw();
}

/** @param {string} text */
export function sayStatus(text) {
  /** @type {HTMLElement} */ ($("status")).textContent = text;
}

export function dismiss() {
  lasting.clear();
  passing = null;
  draw();
}
