// The station page's plots. The server draws them, and each dot's link is laid over its strip.

import { imagesOf, make, part } from "./parts.js";

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {string} unit
 * @property {string | null} taxon
 * @property {string | null} picture
 * @property {{ sample: string, here: boolean, text: string, left: number, width: number }[]} links
 *
 * @typedef {object} Plots
 * @property {string[]} taxa
 * @property {string} span
 * @property {string[]} notes
 * @property {{ state: string, glyph: string, colour: string }[]} marks
 * @property {Plot[]} plots
 * @property {Plot[]} health
 */

/** The pixels that one plot has. */
export function plotWidth() {
  const column = Number.parseFloat(getComputedStyle(part("plots")).gridTemplateColumns);
  return Math.max(200, Math.floor(column));
}

/**
 * @param {Plot} plot
 * @param {number} drawnAt The width that its links were placed for.
 */
function figure({ title, unit, taxon, picture, links }, drawnAt) {
  const heading = make("h3", {}, title, " ", make("small", {}, unit));
  if (!picture) return make("figure", {}, heading, make("p", {}, "Nothing is known."));
  const strips = links.map(({ sample, here, text, left, width }) => {
    const strip = make("a", { title: text, ...(here && { href: imagesOf(sample, taxon) }) });
    strip.style.left = `${(100 * left) / drawnAt}%`;
    strip.style.width = `${(100 * width) / drawnAt}%`;
    return strip;
  });
  const image = make("img", { src: picture, alt: `${title} over time` });
  return make("figure", {}, heading, make("div", { className: "drawing" }, image, ...strips));
}

/**
 * @param {Plots} found
 * @param {number} drawnAt
 */
export function showPlots({ plots, health, span, notes, marks }, drawnAt) {
  part("span").textContent = `${span}.`;
  part("notes").textContent = notes.join(" ");
  const keys = marks.map(({ state, glyph, colour }) => {
    const mark = make("b", {}, glyph);
    mark.style.color = colour;
    return make("span", {}, mark, ` ${state}`);
  });
  part("legend").replaceChildren(...keys);
  part("plots").replaceChildren(...plots.map((plot) => figure(plot, drawnAt)));
  part("health").replaceChildren(...health.map((plot) => figure(plot, drawnAt)));
}
