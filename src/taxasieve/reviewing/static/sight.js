// @ts-nocheck
// Which tiles a person has had before their eyes. Only those may be validated.

import { $ } from "./page.js";

// An image that is only scrolled past is not in sight at two looks this far apart.
const PAUSE = 200;
const SHARE = 0.8;

function inSight(image, pane) {
  const { top, bottom, height } = image.getBoundingClientRect();
  const visible = Math.min(bottom, pane.bottom) - Math.max(top, pane.top);
  return image.isConnected && image.hasAttribute("src") && visible >= SHARE * Math.min(height, pane.height);
}

export class Sight {
  #seen = new WeakSet();
  #before = new Set();

  // `images` gives the image elements that are on the page.
  constructor(images) {
    this.images = images;
    setInterval(() => this.#look(), PAUSE);
  }

  #now() {
    const pane = $("grid").getBoundingClientRect();
    return new Set(document.hidden ? [] : this.images().filter((image) => !this.#seen.has(image) && inSight(image, pane)));
  }

  #look() {
    const now = this.#now();
    now.forEach((image) => this.#before.has(image) && this.#seen.add(image));
    this.#before = now;
  }

  // A person who clicks on an image is looking at it, even if part of it is out of sight.
  pointedAt({ views }) {
    if (views.length === 1 && views[0][2].hasAttribute("src")) this.#seen.add(views[0][2]);
  }

  // Those of the items whose every view has been seen, or is in sight now.
  among(items) {
    this.#now().forEach((image) => this.#seen.add(image));
    return items.filter((item) => item.views.every(([, , image]) => this.#seen.has(image)));
  }
}
