// The keys 1 to 9, and their buttons. A key gives exactly what its button says.

import { element, remembered } from "../shared/page.js";

/** @import { KnownClasses } from "./known_classes.js" */

/**
 * The name as typed, when it was last used, its class's key once it has one, and the revision of
 * the classes under which it was typed.
 * @typedef {[name: string, used: number, key?: string | null, revision?: number]} Slot
 */

const KEYS = 9;

export class NumberKeys {
  /** @type {Slot[]} */
  #slots;
  #stores;
  #bar;
  #classes;

  /**
   * A tab has its own keys, so that work in another cannot move them. It starts with the latest.
   * @param {HTMLElement} bar
   * @param {string} folder
   * @param {() => KnownClasses} classes
   */
  constructor(bar, folder, classes) {
    const latest = remembered(localStorage, `labels ${folder}`, []);
    const own = remembered(sessionStorage, `labels ${folder}`, latest.get());
    this.#slots = own.get();
    own.set(this.#slots);
    this.#stores = [own, latest];
    this.#bar = bar;
    this.#classes = classes;
  }

  /** Each key's label today, or null where its class is gone. */
  labels() {
    const { nameOf, keyOf, revision } = this.#classes();
    return this.#slots.map(([name, , key, typedUnder]) => {
      if (key != null) return nameOf.get(key) ?? null;
      return keyOf.has(name) || typedUnder === revision ? name : null;
    });
  }

  /**
   * A label keeps its key until it is the one unused for longest and a tenth needs a key.
   * @param {string} label
   * @param {number} revision That of the classes under which it was typed.
   */
  use(label, revision) {
    const labels = this.labels();
    const own = labels.indexOf(label);
    const ages = this.#slots.map(([, used], at) => (labels[at] == null ? 0 : used));
    const free = this.#slots.length < KEYS ? this.#slots.length : ages.indexOf(Math.min(...ages));
    if (own >= 0) this.#slots[own][1] = Date.now();
    else this.#slots[free] = [label, Date.now(), null, revision];
    this.#store();
    this.draw();
  }

  draw() {
    const { keyOf } = this.#classes();
    const keyless = this.#slots.filter(([name, , key]) => key == null && keyOf.has(name));
    for (const slot of keyless) slot[2] = keyOf.get(slot[0]);
    if (keyless.length) this.#store();
    const buttons = this.labels().flatMap((label, at) => {
      if (label == null) return [];
      const button = element("button", {}, element("kbd", {}, at + 1), ` ${label}`);
      button.dataset.key = at + 1;
      return [button];
    });
    const parts = buttons.length ? buttons : ["Labels that you type get a number key here."];
    // Replacing a button between the press and the release of a click would lose the click.
    const text = parts.map((part) => part.textContent ?? part).join("");
    if (text !== this.#bar.textContent) this.#bar.replaceChildren(...parts);
  }

  #store() {
    for (const store of this.#stores) store.set(this.#slots);
  }
}
