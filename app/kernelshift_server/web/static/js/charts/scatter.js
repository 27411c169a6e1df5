import { svg } from "../dom.js";
import { chart, extent, rule, scale, text } from "./frame.js";

const HEIGHT = 330;
const BOTTOM = HEIGHT - 24;

/** Both domains' rows, as [x, y] points. */
export function scatter(source, target) {
  const points = [source, target].flatMap((rows, domain) =>
    rows.map(([x, y], order) => ({ x, y, domain, order })),
  );
  points.sort((a, b) => a.order - b.order); // In turns, so that neither domain covers the other.
  const r = points.length > 400 ? 2.8 : 3.6;

  return chart("The rows of the source and the target in two dimensions", HEIGHT, (width) => {
    const x = scale(extent(points.map((point) => point.x)), [8, width - 8]);
    const y = scale(extent(points.map((point) => point.y)), [BOTTOM - 10, 8]);
    const mark = (point) =>
      point.domain
        ? svg("rect.point.target", {
            x: x(point.x) - r,
            y: y(point.y) - r,
            width: 1.8 * r,
            height: 1.8 * r,
          })
        : svg("circle.point.source", { cx: x(point.x), cy: y(point.y), r });
    return [
      rule(0, BOTTOM, width, BOTTOM),
      points.map(mark),
      text(0, HEIGHT - 6, "← like the source", "start"),
      text(width, HEIGHT - 6, "like the target →", "end"),
    ];
  });
}
