import { svg } from "../dom.js";
import { number, percent } from "../format.js";
import { chart, rule, scale, text, ticks, tickText } from "./frame.js";

/**
 * The shares of both domains in bins of equal width. Bins have `edges`, or else `labels` of the
 * form "first to last". Charts that are to be compared share their `top`.
 */
export function histogram(name, { source, target, edges, labels }, { height = 116, top } = {}) {
  const bins = source.length;
  const bottom = height - 20;
  const y = scale([0, top ?? Math.max(...source, ...target)], [bottom, 2]);
  const binName = (i) => labels?.[i] ?? `${number(edges[i])} to ${number(edges[i + 1])}`;

  return chart(`Histogram of ${name} in the source and the target`, height, (width) => {
    const x = scale([0, bins], [0, width]);
    const area = (tone, shares) => {
      const steps = shares.map((share, i) => `V${y(share)}H${x(i + 1)}`).join("");
      return svg(`path.area.${tone}`, { d: `M0 ${bottom}${steps}V${bottom}` });
    };
    const tip = (_, i) =>
      svg(
        "rect.bin",
        { x: x(i), y: 0, width: width / bins, height: bottom },
        svg("title", `${binName(i)}\nSource ${percent(source[i])}, target ${percent(target[i])}`),
      );
    const axis = edges ? numberAxis(edges, width, height - 4) : endsAxis(labels, width, height - 4);
    return [
      rule(0, bottom, width, bottom),
      area("source", source),
      area("target", target),
      source.map(tip),
      axis,
    ];
  });
}

function numberAxis(edges, width, y) {
  const range = [edges[0], edges.at(-1)];
  const x = scale(range, [0, width]);
  const anchor = (at) => (at < 14 ? "start" : at > width - 14 ? "end" : "middle");
  return ticks(range, width / 75).map((value) =>
    text(x(value), y, tickText(value), anchor(x(value))),
  );
}

const endsAxis = (labels, width, y) => [
  text(0, y, labels[0].split(" to ")[0], "start"),
  text(width, y, labels.at(-1).split(" to ").at(-1), "end"),
];
