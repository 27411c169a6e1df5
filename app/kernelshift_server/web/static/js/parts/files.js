// Choosing a file, saying how to read it, and sending it.

import { bound, field, select } from "../controls.js";
import { h } from "../dom.js";
import { answer, part } from "../state.js";
import { busy, disclosure, failure, problem, row } from "../ui.js";
import { encodingChoice, ENCODINGS } from "./encodings.js";

const AUTOMATIC = ["", "Automatic"];
const FORMATS = ["csv", "tsv", "xlsx", "parquet", "arrow", "jsonl", "svmlight"];
const SEPARATORS = [AUTOMATIC, [",", "Comma"], [";", "Semicolon"], ["tab", "Tab"], ["|", "Bar"]];
const DECIMALS = [AUTOMATIC, [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]];

/** The input is a real one, so the keyboard reaches it. */
export function dropZone(label, onFiles, { multiple = false } = {}) {
  const state = part(["drop zone", label], () => ({ isOver: false, gotSeveral: false }));
  function take([...files]) {
    Object.assign(state, { isOver: false, gotSeveral: files.length > 1 && !multiple });
    if (files.length && !state.gotSeveral) onFiles(...files);
  }
  function onchange({ target }) {
    take(target.files);
    target.value = ""; // So that the same file can be chosen again once it is corrected.
  }
  return [
    h(
      "label.drop",
      {
        "data-over": state.isOver,
        ondragover: () => (state.isOver = true),
        ondragleave: () => (state.isOver = false),
        ondrop: (event) => take(event.dataTransfer.files),
      },
      h("input.unseen", { type: "file", "aria-label": label, multiple, onchange }),
      h("strong", "Drop a file here, or choose one"),
      h("span.hint", "CSV, Excel, Parquet, JSON Lines or svmlight"),
    ),
    state.gotSeveral && problem("This takes one file at a time."),
  ];
}

/** Why a file could not be read. If that is its encoding, the likely ones are offered. */
export function readingFailure(reading, file, onOptions) {
  if (!file || !reading.error?.detail?.includes("is not UTF-8")) return failure(reading);
  return problem(
    `${file.name} is not in the encoding UTF-8.`,
    encodingChoice(file, (encoding) => onOptions({ encoding })),
  );
}

/** The options for reading a file. `more` are [label, name, placeholder] of further ones. */
export function readingForm(id, options, onOptions, more = []) {
  return disclosure("File options", form, { id });

  function form() {
    const draft = part(["file options", id, options], () => ({ ...options }));
    const input = (name, attributes) => h("input", { ...bound(draft, name), ...attributes });
    const choice = (name, choices) => select(choices, bound(draft, name));
    const encodings = ENCODINGS.map(([encoding, , title]) => [encoding, title]);
    function onsubmit(event) {
      event.preventDefault();
      onOptions({ ...draft });
    }
    return h(
      "form.stack",
      { onsubmit },
      h(
        "div.grid.small",
        field("Format", choice("format", [AUTOMATIC, ...FORMATS])),
        field("Encoding", choice("encoding", [["", "UTF-8"], ...encodings])),
        field("Separator", choice("separator", SEPARATORS)),
        field("Decimal mark", choice("decimal", DECIMALS)),
        field("Date format", input("date_format", { placeholder: "%d/%m/%Y" })),
        field("Missing-value codes", input("missing", { placeholder: "-999,unknown" })),
        field(
          "Header row",
          input("header_row", { type: "number", min: 0, placeholder: "Automatic" }),
        ),
        field("Sheet", input("sheet", { placeholder: "Automatic" })),
        more.map(([label, name, placeholder]) => field(label, input(name, { placeholder }))),
      ),
      row(h("button", "Read the file again")),
    );
  }
}

/** A drop zone whose file goes to `send(file, options)`. `view(reply, file)` shows the reply. */
export function fileSender(label, send, view, more) {
  const state = part(["sender", label], () => ({ file: null, options: {}, turn: 0 }));
  const onFile = (file) => Object.assign(state, { file, options: {}, turn: state.turn + 1 });
  const onOptions = (options) => (state.options = { ...state.options, ...options });
  const { file, options, turn } = state;
  const sent = file && answer(["sent", label, turn, options], () => send(file, options));
  return [
    dropZone(label, onFile),
    h(
      "div.stack",
      { "aria-live": "polite" },
      sent && [
        readingFailure(sent, file, onOptions),
        sent.error?.status === 422 && readingForm(label, options, onOptions, more),
        sent.value ? view(sent.value, file) : !sent.error && busy(`Sending ${file.name}…`),
      ],
    ),
  ];
}
