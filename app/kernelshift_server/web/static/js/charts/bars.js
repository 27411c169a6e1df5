import { h } from "../dom.js";
import { percent } from "../format.js";

const MAX_ENTRIES = 40;

/** Horizontal bars. An entry is [name, ...values], with a value for each tone. */
export function bars(
  entries,
  { tones = ["info"], format = percent, top, most = MAX_ENTRIES } = {},
) {
  const shown = entries.slice(0, most);
  top ??= Math.max(...shown.flatMap(([, ...values]) => values.map(Math.abs))) || 1;
  const bar = (value, i) =>
    h(
      `div.bar.${value < 0 ? "target" : tones[i]}`,
      { style: { "--share": Math.abs(value) / top } },
      tones.length > 1 && h("span.unseen", tones[i]),
      format(value),
    );
  return [
    h(
      "dl.bars",
      shown.map(([name, ...values]) => [
        h("dt", { title: `${name}` }, `${name}`),
        h("dd", values.map(bar)),
      ]),
    ),
    entries.length > shown.length && h("p.hint", `And ${entries.length - shown.length} more.`),
  ];
}
