// The encodings that a file which is not UTF-8 may have, each with a line as it would then read.

import { button } from "../controls.js";
import { h } from "../dom.js";
import { answer } from "../state.js";

/** Each has the service's name, the browser's, and a title. The likelier ones come first. */
export const ENCODINGS = [
  ["cp1252", "windows-1252", "Windows, Western"],
  ["cp1250", "windows-1250", "Windows, Central European"],
  ["cp1251", "windows-1251", "Windows, Cyrillic"],
  ["mac_roman", "macintosh", "Mac Roman"],
  ["cp932", "shift_jis", "Shift JIS"],
  ["gb18030", "gb18030", "GB 18030"],
  ["utf-16", "utf-16", "UTF-16"],
];
const SEARCHED_BYTES = 2 ** 24;
const [BYTES_BEFORE, BYTES_AFTER] = [30, 50];

export function encodingChoice(file, onPick) {
  const question = ["encodings", file.name, file.size, file.lastModified];
  const { value: readings = [] } = answer(question, () => likelyReadings(file));
  const choice = ({ encoding, title, line }) =>
    h(
      "div.row",
      button(title, () => onPick(encoding)),
      h("samp", line),
    );
  return readings.length > 0 && [h("p", "Which of these reads right?"), readings.map(choice)];
}

/** Of the text around the first byte beyond ASCII. Encodings that cannot read it are left out. */
async function likelyReadings(file) {
  const bytes = new Uint8Array(await file.slice(0, SEARCHED_BYTES).arrayBuffer());
  const first = bytes.findIndex((byte) => byte > 127);
  if (first < 0 || file.name.endsWith(".gz")) return [];
  const isWide = bytes.subarray(0, BYTES_AFTER).includes(0);
  const start = isWide ? 0 : Math.max(bytes.lastIndexOf(10, first) + 1, first - BYTES_BEFORE);
  const sample = bytes.subarray(start, first + BYTES_AFTER);
  return ENCODINGS.filter(([encoding]) => (encoding === "utf-16") === isWide).flatMap(
    ([encoding, own, title]) => {
      const [line] = new TextDecoder(own).decode(sample, { stream: true }).split(/[\r\n]/);
      return /[\ufffd\x80-\x9f]/.test(line) ? [] : [{ encoding, title, line }];
    },
  );
}
