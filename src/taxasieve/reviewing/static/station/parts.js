// What the parts of the station page share.

import { element } from "../shared/page.js";

/** @type {(tag: string, properties?: object, ...children: unknown[]) => HTMLElement} */
export const make = element;

/** @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {number | string} time Unix seconds, or an ISO time. */
export function utc(time) {
  const date = new Date(typeof time === "number" ? 1000 * time : time);
  return date.toISOString().slice(0, 16).replace("T", " ");
}

/**
 * The address of a sample's images in the review page, whether or not they are decided.
 * @param {string} sample
 * @param {string | null} [taxon]
 */
export function imagesOf(sample, taxon) {
  return `./#${new URLSearchParams({ queue: "all", ...(taxon && { taxon }), sample })}`;
}
