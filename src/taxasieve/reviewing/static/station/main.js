// The station page. What it shows follows from its address, and it refreshes itself every minute.

import { sayProblem } from "../shared/notices.js";
import { call, coalesced } from "../shared/page.js";
import { showNewcomers } from "./newcomers.js";
import { part } from "./parts.js";
import { plotWidth, showPlots } from "./plots.js";
import { showMosaic, showSamples } from "./samples.js";
import { showHeadline, showStatus } from "./status.js";

/**
 * @typedef {import("./status.js").Status & {
 *   series: string | null, latest: import("./samples.js").Sample[],
 *   new_groups: import("./newcomers.js").NewGroup[]
 * }} Station
 */

const [days, series, taxon] = ["days", "series", "taxon"].map(
  (id) => /** @type {HTMLSelectElement} */ (part(id)),
);
const view = () => new URLSearchParams(location.hash.slice(1));
let drawnAt = 0;

/**
 * Leaves a list alone if it is unchanged, since somebody may have it open.
 * @param {HTMLSelectElement} list
 * @param {string[]} values
 * @param {string} nameOfNone
 */
function offer(list, values, nameOfNone) {
  if (JSON.stringify(values) === JSON.stringify([...list.options].map(({ value }) => value)))
    return;
  list.replaceChildren(...values.map((value) => new Option(value || nameOfNone, value)));
}

/**
 * @param {Station} station
 * @param {URLSearchParams} asked
 */
async function draw(station, asked) {
  const known = [...days.options].some(({ value }) => value === asked.get("days"));
  days.value = (known && asked.get("days")) || "7";
  const alerted = station.standing.filter(({ site }) => (site ?? "") === station.series);
  const first = [asked.get("taxon"), ...alerted.map((alert) => alert.taxon)].filter(Boolean);
  drawnAt = plotWidth();
  /** @type {import("./plots.js").Plots} */
  const found = await call("station_plots", {
    series: station.series,
    days: Number(days.value),
    width: drawnAt,
    first,
  });
  offer(taxon, ["", ...found.taxa], "Show a taxon…");
  taxon.value = found.taxa.find((name) => name === asked.get("taxon")) ?? "";
  showPlots(found, drawnAt);
}

async function show() {
  const asked = view();
  /** @type {Station} */
  const station = await call("station", { series: asked.get("series") }).catch((error) => {
    // An old all-clear must not stay on the screen.
    showHeadline({ tone: "caution", text: "This page is out of date" });
    throw error;
  });
  sayProblem(null);
  showStatus(station);
  showSamples(station.latest);
  if (station.series == null) return;
  offer(series, Object.keys(station.instrument), "No site");
  Object.assign(series, { value: station.series, hidden: series.length < 2 });
  await draw(station, asked);
  await showMosaic(station.latest);
  await showNewcomers(station.new_groups);
}

const refresh = coalesced(() => show().catch((error) => sayProblem(error.message)));

for (const list of [days, series, taxon]) {
  list.addEventListener("change", () => {
    const next = view();
    next.set(list.id, list.value);
    location.hash = next.toString();
  });
}
addEventListener("hashchange", refresh);
// Also on Back, when the browser shows the page as it was left.
addEventListener("pageshow", refresh);
addEventListener("resize", () => plotWidth() !== drawnAt && refresh());
setInterval(refresh, 60_000);
