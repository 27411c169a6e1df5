import { svg } from "../dom.js";
import { figureOf, rangeOf } from "../format.js";
import { chart, extent, rule, scale, text, ticks } from "./frame.js";

const HEIGHT = 220;
const BOTTOM = HEIGHT - 26;
const LEFT = 52;
const NAME_WIDTH = 90;

/** Figures side by side, each with its range. A figure also has a `name` and a `tone`. */
export function ranges(description, figures) {
  const figure = figureOf(figures[0].metric);
  const values = extent(figures.flatMap(({ low, high }) => [low, high]));
  const y = scale(values, [BOTTOM - 10, 10]);

  return chart(description, HEIGHT, (width) => {
    const step = (width - LEFT) / figures.length;
    const namedEvery = Math.ceil(NAME_WIDTH / step);
    const isNamed = (i) =>
      i % namedEvery === 0 && figures[i].name !== figures[i - namedEvery]?.name;
    const mark = (each, i) => {
      const x = LEFT + (i + 0.5) * step;
      return [
        svg(`line.range.${each.tone}`, { x1: x, x2: x, y1: y(each.low), y2: y(each.high) }),
        svg(
          `circle.point.solid.${each.tone}`,
          { cx: x, cy: y(each.estimate), r: 5 },
          svg("title", `${each.name}: ${figure(each.estimate)}, ${rangeOf(each)}`),
        ),
        isNamed(i) && text(x, HEIGHT - 6, each.name),
      ];
    };
    return [
      ticks(values, 4).map((value) => [
        rule(LEFT, y(value), width, y(value)),
        text(LEFT - 6, y(value) + 4, figure(value), "end"),
      ]),
      figures.map(mark),
    ];
  });
}
