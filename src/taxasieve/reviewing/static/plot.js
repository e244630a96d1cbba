// A time series as SVG: a point and a band for each sample.

import { element } from "./page.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [420, 170, 52, 10, 14, 20];

export const utc = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 16).replace("T", " ");
export const figure = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 3 }) ?? "–";

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}

// `linkOf(sample)` gives the address of a sample's images. `models` says where each model began.
export function plot({ title, unit, level, points }, models, linkOf) {
  const heading = element("h3", {}, title, " ", element("small", {}, unit));
  if (!points.length) return element("div", {}, heading, element("p", {}, "Nothing is known for this period."));
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const top = 1.05 * Math.max(level ?? 0, ...points.map(([, , , value, , high]) => high ?? value)) || 1;
  const x = (moment) => LEFT + 8 + (WIDTH - LEFT - RIGHT - 16) * (last > first ? (moment - first) / (last - first) : 0.5);
  const y = (value) => HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * value) / top;
  const across = (value, kind) => shape("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value), class: kind });
  const power = 10 ** Math.floor(Math.log10(top / 4));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= top / 4);
  const ticks = Array.from({ length: Math.floor(top / step) + 1 }, (_, number) => number * step);
  const breadth = Math.max(1, Math.min(8, (WIDTH - LEFT) / points.length));

  const marks = points.flatMap(([moment, sample, here, value, low, high]) => {
    const interval = high == null ? "" : ` (${figure(low)} to ${figure(high)})`;
    const about = `${sample}, ${utc(moment)}: ${figure(value)}${interval}${here ? "" : ". Its images are with an earlier model's results."}`;
    const kind = level != null && value > level ? "above" : "";
    const dot = shape("circle", { cx: x(moment), cy: y(value), r: points.length > 100 ? 1.3 : 3, class: kind }, shape("title", {}, about));
    const band = high == null ? [] : [shape("line", { x1: x(moment), x2: x(moment), y1: y(low), y2: y(high), "stroke-width": breadth, class: "band" })];
    return [...band, here ? shape("a", { href: linkOf(sample) }, dot) : dot];
  });
  const changes = models.slice(1).filter(({ moment }) => moment >= first && moment <= last).flatMap(({ moment, model }) => [
    shape("line", { x1: x(moment), x2: x(moment), y1: TOP, y2: y(0), class: "change" }),
    shape("text", { x: x(moment), y: TOP - 3, "text-anchor": x(moment) > WIDTH / 2 ? "end" : "start" }, `new model: ${model}`),
  ]);
  const drawing = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": title },
    ...ticks.flatMap((tick) => [across(tick, "grid"), shape("text", { x: LEFT - 4, y: y(tick) + 4, "text-anchor": "end" }, tick.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }))]),
    shape("text", { x: LEFT, y: HEIGHT - 4 }, utc(first)),
    shape("text", { x: WIDTH - RIGHT, y: HEIGHT - 4, "text-anchor": "end" }, utc(last)),
    ...(level == null ? [] : [across(level, "level")]), ...changes, ...marks);
  return element("div", {}, heading, drawing);
}
