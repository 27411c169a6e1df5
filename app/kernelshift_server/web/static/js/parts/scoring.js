// Having a model score a whole file.

import { path, request } from "../api.js";
import { count, counted } from "../format.js";
import { notice } from "../ui.js";
import { fileSender } from "./files.js";

/** A drop zone. `view(csv, file)` returns what to show once a file has been scored. */
export function fileScorer(ref, view) {
  async function score(body, query) {
    const csv = await request("POST", path`models/${ref}/predict`, {
      body,
      query,
      accept: "text/csv",
    });
    return { csv, ...unfamiliarIn(await csv.text()) };
  }
  return fileSender("File to score", score, ({ csv, rows, unfamiliar }, file) => [
    unfamiliar > 0 &&
      notice(
        unfamiliar > rows / 10 ? "warn" : "info",
        `Unlike the rows that the model was trained on: ${count(unfamiliar)} of ${counted(rows, "row")}. Do not trust their answers, which are marked “unfamiliar”.`,
      ),
    view(csv, file),
  ]);
}

/** The service quotes every text, so without those the commas and line ends are all structure. */
function unfamiliarIn(csv) {
  const bare = csv.replace(/"[^"]*"/g, (text) => (text === '"unfamiliar"' ? "unfamiliar" : ""));
  const [header, ...lines] = bare.trimEnd().split("\n");
  const column = header.split(",").indexOf("unfamiliar");
  const marked = lines.filter((line) => line.split(",")[column] === "true");
  return { rows: lines.length, unfamiliar: marked.length };
}
