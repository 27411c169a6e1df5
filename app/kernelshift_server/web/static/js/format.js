// Numbers and names as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const significant = formatter({ maximumSignificantDigits: 3 });

export const count = formatter({ maximumFractionDigits: 0 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sentence = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

export function number(value) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(1);
  return size >= 1000 ? count(value) : significant(value);
}

/** With the decimals that show `width` to two digits, however far from zero the value is. */
export function toPrecisionOf(value, width) {
  const decimals = Math.min(Math.max(1 - Math.floor(Math.log10(width || 1)), 0), 20);
  return formatter({ maximumFractionDigits: decimals })(value);
}

/** Accuracies are shares, and errors are in the label's unit. */
export const figureOf = (metric) => (metric === "mae" ? number : percent);

/** Any JSON value, briefly. */
export function brief(value) {
  if (value == null) return "–";
  if (typeof value === "number") return number(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "string" ? value : JSON.stringify(value);
}

export const listed = (names) => new Intl.ListFormat("en").format(names);

/** The first few of a list, and how many more there are. */
export const some = (texts, most = 5) =>
  listed(
    texts.length > most ? [...texts.slice(0, most), `${count(texts.length - most)} more`] : texts,
  );
export const named = (names, most) =>
  some(
    names.map((name) => `“${name}”`),
    most,
  );

export const metricName = (metric) => (metric === "mae" ? "mean error" : "accuracy");

export const rangeOf = ({ metric, low, high }) =>
  `${figureOf(metric)(low)} to ${figureOf(metric)(high)}`;

/** A difference between two figures. That of two accuracies is in percentage points. */
export const gapOf = (metric, gap) =>
  metric === "mae" ? number(gap) : `${+(100 * gap).toFixed(1)} points`;

/** Which of two is better, from the estimate of the first's figure less the second's. */
export function whichIsBetter({ metric, estimate, low, high }, first, second) {
  const gap = (value) => gapOf(metric, value);
  if (low <= 0 && high >= 0)
    return `These rows do not tell which is better: the ${metricName(metric)} differs by ${gap(estimate)}, likely ${gap(low)} to ${gap(high)}.`;
  const [least, most] = [low, high].map(Math.abs).sort((a, b) => a - b);
  const better = estimate > 0 === (metric !== "mae") ? first : second;
  return `${better} is better, by ${gap(Math.abs(estimate))} of ${metricName(metric)}, likely ${gap(least)} to ${gap(most)}.`;
}

/** As the service compares column names. */
export const fold = (name) => name.trim().toLowerCase();

/** One word for a POSIX shell, whatever it holds. */
export const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
