// Choosing a file, and saying how to read it.

import { path, request } from "../api.js";
import { fill, h } from "../dom.js";
import { busy, field, problem, row, select } from "../ui.js";

const AUTOMATIC = ["", "Automatic"];
const FORMATS = ["csv", "tsv", "xlsx", "parquet", "arrow", "jsonl", "svmlight"];
const ENCODINGS = [
  ["", "UTF-8"],
  ["cp1252", "Windows, Western"],
  ["cp1250", "Windows, Central European"],
  ["utf-16", "UTF-16"],
  ["mac_roman", "Mac Roman"],
  ["cp932", "Shift JIS"],
  ["gb18030", "GB 18030"],
];

/** The input is a real one, so the keyboard reaches it. */
export function dropZone(label, onFile) {
  const input = h("input.unseen", {
    type: "file",
    "aria-label": label,
    onchange: () => take(input.files),
  });
  const zone = h(
    "label.drop",
    {
      ondragover: () => zone.classList.add("over"),
      ondragleave: () => zone.classList.remove("over"),
      ondrop: (event) => take(event.dataTransfer.files),
    },
    input,
    h("strong", "Drop a file here, or choose one"),
    h("span.hint", "CSV, Excel, Parquet, JSON Lines or svmlight"),
  );

  function take([file]) {
    zone.classList.remove("over");
    input.value = ""; // So that the same file can be chosen again once it is corrected.
    if (file) onFile(file);
  }

  return zone;
}

/** The API's options for reading a file. They are named as its error messages name them. */
export function readingForm(options, onApply, { open = false, more = [] } = {}) {
  const input = (name, attributes) => h("input", { name, value: options[name], ...attributes });
  const choice = (name, choices) => select(choices, options[name], { name });
  const form = h(
    "form.stack",
    {
      onsubmit: (event) => {
        event.preventDefault();
        onApply({ ...options, ...Object.fromEntries(new FormData(form)) });
      },
    },
    h(
      "div.grid.small",
      field("Format", choice("format", [AUTOMATIC, ...FORMATS])),
      field("Encoding", choice("encoding", ENCODINGS)),
      field(
        "Separator",
        choice("separator", [
          AUTOMATIC,
          [",", "Comma"],
          [";", "Semicolon"],
          ["tab", "Tab"],
          ["|", "Bar"],
        ]),
      ),
      field(
        "Decimal mark",
        choice("decimal", [AUTOMATIC, [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]]),
      ),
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
  return h("details", { open }, h("summary", "File options"), form);
}

/** A drop zone whose files a model scores. `done(csv, file)` returns what to show then. */
export function fileScorer(ref, done) {
  const outlet = h("div.stack", { "aria-live": "polite" });

  async function score(file, query = {}) {
    fill(outlet, busy(`Scoring ${file.name}…`));
    try {
      const csv = await request("POST", path`models/${ref}/predict`, {
        body: file,
        query,
        accept: "text/csv",
      });
      fill(outlet, done(csv, file));
    } catch (error) {
      fill(
        outlet,
        problem(error),
        error.status === 422 && readingForm(query, (options) => score(file, options)),
      );
    }
  }

  return [dropZone("File to score", score), outlet];
}
