// What the charts share: their size, scales, axes and legend.

import { h, svg } from "../dom.js";
import { part, redraw } from "../state.js";

const DOMAINS = [
  ["source", "Source"],
  ["target", "Target"],
];

/** Calls `draw(width)` at each new width, so that text keeps its size on any screen. */
export function chart(description, height, draw) {
  const size = part(["chart", description], () => ({ width: 0 }));
  const created = (frame) =>
    new ResizeObserver(() => {
      size.width = frame.clientWidth || size.width;
      redraw();
    }).observe(frame);
  return h(
    "div.chart",
    {
      key: description,
      role: "img",
      "aria-label": description,
      style: { height: `${height}px` },
      created,
    },
    size.width > 0 && svg("svg", { width: "100%", height }, draw(size.width)),
  );
}

/** A linear map from values to pixels. */
export const scale =
  ([low, high], [from, to]) =>
  (value) =>
    high > low ? from + ((value - low) / (high - low)) * (to - from) : (from + to) / 2;

export const extent = (values) => [Math.min(...values), Math.max(...values)];

/** About `wanted` round values in a range. */
export function ticks([low, high], wanted) {
  if (!(high > low)) return [low];
  const rough = (high - low) / Math.max(wanted, 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => 1.4 * multiple * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, i) => +((first + i) * step).toPrecision(12),
  );
}

export const tickText = (value) =>
  value.toLocaleString("en", {
    maximumSignificantDigits: 8,
    notation: Math.abs(value) >= 1e4 ? "compact" : "standard",
  });

export const text = (x, y, content, anchor = "middle") =>
  svg("text", { x, y, "text-anchor": anchor }, content);
export const rule = (x1, y1, x2, y2) => svg("line.rule", { x1, y1, x2, y2 });

/** Each entry is [tone, name]. */
export const legend = (entries = DOMAINS) =>
  h(
    "div.legend",
    entries.map(([tone, name]) => h("span", h(`span.dot.${tone}`), name)),
  );
