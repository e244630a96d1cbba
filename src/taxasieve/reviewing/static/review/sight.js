// @ts-nocheck
// Which tiles a person has had before their eyes. Only those may be validated.

import { $ } from "../shared/page.js";

// An image that is only scrolled past is not in sight at two looks this far apart.
const PAUSE = 200;
const SHARE = 0.8;

export const keyOf = (id, view) => `${view} ${id}`;

function inSight(image, pane) {
  if (!image.isConnected || !image.hasAttribute("src")) return false;
  const { top, bottom, height } = image.getBoundingClientRect();
  // The taxon's heading stays in sight, and hides what is scrolled under it.
  const heading = image.closest(".group").firstChild.getBoundingClientRect();
  const visible = Math.min(bottom, pane.bottom) - Math.max(top, pane.top, heading.bottom);
  return visible >= SHARE * Math.min(height, pane.height - heading.height);
}

export class Sight {
  #seen = new Set();
  #before = new Set();
  #ofGroups = new Map();

  // `views` gives the [id, view, element] of each image that is on the page.
  constructor(views) {
    this.views = views;
    setInterval(() => this.#look(), PAUSE);
  }

  // A new view starts with nothing seen. What was seen of a group stays seen, however it changes.
  begin(group) {
    this.#seen = this.#ofGroups.get(group) ?? new Set();
    this.#before = new Set();
    if (group != null) this.#ofGroups.set(group, this.#seen);
  }

  #now() {
    const pane = $("grid").getBoundingClientRect();
    const unseen = document.hidden ? [] : this.views().filter(([id, view]) => !this.#seen.has(keyOf(id, view)));
    return new Set(unseen.filter(([, , image]) => inSight(image, pane)).map(([id, view]) => keyOf(id, view)));
  }

  #look() {
    const now = this.#now();
    now.forEach((key) => this.#before.has(key) && this.#seen.add(key));
    this.#before = now;
  }

  // A person who clicks on an image is looking at it, even if part of it is out of sight.
  pointedAt({ views: [[id, view, image], ...more] }) {
    if (!more.length && image.hasAttribute("src")) this.#seen.add(keyOf(id, view));
  }

  // A person who acts on the page has seen what is in sight, however briefly it was there.
  acted() {
    this.#now().forEach((key) => this.#seen.add(key));
  }

  // Those of the items whose every view has been seen, or is in sight now.
  among(items) {
    this.acted();
    return items.filter((item) => item.views.every(([id, view]) => this.#seen.has(keyOf(id, view))));
  }
}
