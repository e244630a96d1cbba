// The station page. It refreshes itself every minute.

import { $, call, coalesced, count, element, percent, showProblem } from "./page.js";
import { load } from "./pictures.js";
import { figure, plot, utc } from "./plot.js";

const MOSAIC = 27;
const STALE = 3600;
const link = (view) => `./#${new URLSearchParams(view)}`;
let mosaicOf = null;

addEventListener("unhandledrejection", (event) => showProblem(event.reason));

function showAlerts({ ongoing, alerts, looked }) {
  const names = ongoing.map(({ kind, taxon, series }) => (taxon || kind) + (series && ` at ${series}`));
  $("state").textContent = names.length ? `Alert: ${names.join(", ")}` : "No alert is on";
  $("state").classList.toggle("alarmed", names.length > 0);
  const stale = Date.now() / 1000 - (looked?.time ?? 0) > STALE;
  const last = looked ? `The input was last looked at ${utc(looked.time)} UTC.` : "";
  $("looked").textContent = [last, stale && "`watch` does not seem to be running, so this may be out of date.", ...(looked?.problems ?? [])].filter(Boolean).join(" ");
  $("looked").classList.toggle("alarmed", stale || looked.problems.length > 0);
  $("alerts").replaceChildren(...alerts.map(({ title, time, sample, taxon, body }) => {
    const href = link(taxon == null ? { queue: "novel", sample } : { queue: "all", taxon, sample });
    return element("li", { title: body }, `${time.slice(0, 16).replace("T", " ")} `, element("a", { href }, title));
  }));
}

async function showMosaic(sample) {
  if (sample === mosaicOf) return;
  $("folder").textContent = (await call("start")).name;
  const { items } = await call("page", { queue: "novel", sample });
  const images = [];
  const shown = items.filter((_, at) => at % Math.ceil(items.length / MOSAIC) === 0);
  $("mosaic").replaceChildren(...shown.map(({ images: [[id, view]], taxon }) => {
    images.push([id, view, element("img", { alt: taxon })]);
    return element("a", { className: "thumbnail", title: taxon, href: link({ queue: "all", taxon, sample }) }, images.at(-1)[2]);
  }));
  $("mosaic-of").textContent = `From ${(mosaicOf = sample)}, the least familiar first.`;
  await load(images);
}

const refresh = coalesced(async () => {
  const found = await call("station", { days: +$("days").value, series: $("series").length ? $("series").value : null, taxon: $("taxon").value });
  showProblem(null);
  const taxon = $("taxon").value;
  $("series").replaceChildren(...found.every_series.map((name) => new Option(name || "No site", name, false, name === found.series)));
  $("taxon").replaceChildren(new Option("Show a taxon…", ""), ...found.taxa.map((name) => new Option(name, name, false, name === taxon)));
  showAlerts(found);
  $("plots").replaceChildren(...found.plots.map((each) => plot(each, found.models, (sample) => link({ queue: "all", taxon: each.taxon, sample }))));
  $("health").replaceChildren(...found.health.map((each) => plot(each, found.models, (sample) => link({ queue: "novel", sample }))));
  $("latest").replaceChildren(...found.latest.map(({ sample, here, moment, size, volume_ml, familiar, note }) => {
    const name = here ? element("a", { href: link({ queue: "all", sample }) }, sample) : sample;
    const cells = [name, utc(moment), count(size), figure(volume_ml), familiar == null ? "–" : percent(familiar), note];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  }));
  const newest = found.latest.find((each) => each.here && each.size);
  if (newest) await showMosaic(newest.sample);
});

for (const id of ["days", "series", "taxon"]) $(id).onchange = refresh;
setInterval(refresh, 60_000);
await refresh();
