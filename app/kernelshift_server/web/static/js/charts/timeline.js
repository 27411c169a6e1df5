import { svg } from "../dom.js";
import { count, number } from "../format.js";
import { chart, extent, rule, scale, text, ticks, tickText } from "./frame.js";

const HEIGHT = 260;
const BOTTOM = HEIGHT - 40;
const LEFT = 44;

/** A monitor's statistic and its threshold, over the rows seen. */
export function timeline(history, alarms) {
  const seen = extent(history.map((point) => point.seen));
  const values = extent([0, ...history.flatMap((point) => [point.mmd2, 1.1 * point.threshold])]);
  const y = scale(values, [BOTTOM, 10]);

  return chart("The monitor's shift statistic and its alarm threshold", HEIGHT, (width) => {
    const x = scale(seen, [LEFT + 8, width - 16]);
    const points = (key) => history.map((point) => `${x(point.seen)},${y(point[key])}`).join(" ");
    const mark = (tone, r) => (point) =>
      svg(
        `circle.point.solid.${tone}`,
        { cx: x(point.seen), cy: y(point.mmd2), r },
        svg("title", `${number(point.mmd2)} after ${count(point.seen)} rows`),
      );
    const promoted = history.filter((point, i) => i && point.version !== history[i - 1].version);
    return [
      ticks(values, 5).map((value) => [
        rule(LEFT, y(value), width, y(value)),
        text(LEFT - 6, y(value) + 4, tickText(value), "end"),
      ]),
      ticks(seen, width / 110).map((value) => text(x(value), BOTTOM + 18, tickText(value))),
      text((LEFT + width) / 2, HEIGHT - 3, "Rows seen"),
      promoted.map((point) => [
        rule(x(point.seen), 0, x(point.seen), BOTTOM),
        text(x(point.seen) - 4, 8, `version ${point.version}`, "end"),
      ]),
      svg("polyline.line.dashed.warn", { points: points("threshold") }),
      svg("polyline.line.info", { points: points("mmd2") }),
      history.length < 60 && history.map(mark("info", 3)),
      alarms.filter((alarm) => alarm.seen >= seen[0]).map(mark("bad", 6)),
    ];
  });
}
