// From two files to an explained shift and a served model.

import * as api from "../api.js";
import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { fold } from "../format.js";
import { ColumnChoices } from "../parts/columns.js";
import { isSparse, Picker } from "../parts/picker.js";
import { shiftView, testShift } from "../parts/shift.js";
import { trainingForm } from "../parts/training.js";
import {
  busy,
  checkbox,
  field,
  heading,
  labelled,
  latestInto,
  problem,
  select,
  vacant,
} from "../ui.js";

const REMEMBERED = "kernelshift.datasets";
const LABEL_NAMES = ["label", "class", "target", "y"];
const SETTLE_MILLISECONDS = 150;

let journey;

/** It is made once, so that files and a running job are still there after a look elsewhere. */
export async function startPage() {
  journey ??= new Journey(await api.all("methods"));
  return journey.elements;
}

class Journey {
  sources = [];
  target = new Picker({ role: "Target", onChange: () => this.update() });
  columns = new ColumnChoices(() => this.update());
  useLabels = checkbox({ onchange: () => this.update() });

  #cards = h("div.grid");
  #targetLabels = h("div");
  #compared = h("div.grid.small");
  #comparedSource = 0;
  #shift = h("div.stack");
  #showShift = latestInto(this.#shift);
  #tested;
  #untrainable = vacant("Training needs both files and the label.");

  constructor(methods) {
    this.training = trainingForm(methods, () => this.#jobData());
    const step = (number, title, ...content) =>
      h("section.stack", h("h2.step", h("span", number), title), content);
    this.#cards.append(
      domainCard(
        "target",
        "Target",
        "Rows from where the model must work. They need no labels.",
        this.target.element,
        this.#targetLabels,
      ),
    );
    this.#addSource();
    this.elements = [
      heading(
        "Will your model work on the new data?",
        "Add labelled data from one place and new data from another. See what shifted, then train a model that is adapted to it.",
      ),
      step(
        1,
        "Add two files",
        this.#cards,
        this.columns.element,
        h("div.row", h("button.plain", { onclick: () => this.#addSource() }, "Add another source")),
      ),
      step(2, "See the shift", this.#compared, this.#shift),
      step(3, "Train and serve", this.#untrainable, this.training.element),
    ];
    this.#recall(JSON.parse(sessionStorage.getItem(REMEMBERED)) ?? []);
    this.update();
  }

  #addSource() {
    const role = this.sources.length ? `Source ${this.sources.length + 1}` : "Source";
    const picker = new Picker({ role, asksLabel: true, onChange: () => this.update() });
    this.sources.push(picker);
    this.#cards.lastChild.before(
      domainCard("source", role, "Rows whose right answer you know.", picker.element),
    );
    return picker;
  }

  /** After a reload, the datasets are still stored. */
  async #recall(ids) {
    const datasets = await Promise.all(
      ids.map((id) => id && api.optional(api.get(path`datasets/${id}`))),
    );
    datasets.forEach((dataset, i) => {
      const picker = i ? (this.sources[i - 1] ?? this.#addSource()) : this.target;
      if (dataset && picker.isEmpty) picker.useStored(dataset);
    });
  }

  get #chosenSources() {
    return this.sources.filter((picker) => !picker.isEmpty);
  }

  update() {
    const pickers = [...this.#chosenSources, this.target];
    const isRead = pickers.length > 1 && pickers.every((picker) => picker.dataset);
    const label = this.sources.find((picker) => picker.dataset?.label)?.dataset.label;
    // Reading a file again calls this anew.
    if (this.#guessLabels(label) || this.#offerTargetLabels(label)) return;
    if (isRead) this.columns.update(pickers);
    else if (this.target.isEmpty || pickers.length < 2) this.columns.update([]);
    sessionStorage.setItem(
      REMEMBERED,
      JSON.stringify([this.target, ...this.sources].map((picker) => picker.dataset?.id)),
    );

    const isReady = isRead && this.#chosenSources.every((picker) => picker.dataset.label);
    this.#untrainable.hidden = isReady;
    this.training.element.hidden = !isReady;
    if (isReady) this.training.suggest(pickers[0].dataset.label);
    this.#offerSources(isReady);
    if (isReady) this.#test();
    else
      this.#wait(
        isRead
          ? "Choose the source's label column above."
          : "The test starts as soon as both files are in.",
      );
  }

  /** Returns whether a source is being read again, with a label that was guessed. */
  #guessLabels(label) {
    for (const picker of this.sources) {
      if (!picker.dataset || picker.dataset.label || picker.hasOwnLabel) continue;
      const guess = picker.find(label) ?? this.#likelyLabel(picker);
      if (guess) return Boolean(picker.change({ label: guess }));
    }
    return false;
  }

  /** The target's labels count only on request. Returns whether it is being read again. */
  #offerTargetLabels(label) {
    const { dataset } = this.target;
    if (this.target.isEmpty) this.useLabels.checked = false;
    if (this.target.isEmpty || (dataset && isSparse(dataset))) fill(this.#targetLabels);
    if (!dataset || isSparse(dataset)) return false;
    if (this.target.hasOwnLabel) {
      fill(
        this.#targetLabels,
        h("p.notice.info", "This dataset has labels, and training may learn from them."),
      );
      return false;
    }
    const own = this.target.find(label);
    const text = `Also learn from the labels in “${own}”. Leave this off to measure accuracy with them later.`;
    fill(this.#targetLabels, own && labelled(this.useLabels, text));
    const wanted = (this.useLabels.checked && own) || null;
    return wanted !== dataset.label && Boolean(this.target.change({ label: wanted }));
  }

  #likelyLabel(source) {
    const columns = source.dataset.columns.filter(({ kind }) =>
      ["category", "number"].includes(kind),
    );
    const lacking = this.target.dataset
      ? columns.filter(({ name }) => !this.target.find(name))
      : [];
    return (
      lacking.length === 1
        ? lacking[0]
        : columns.find(({ name }) => LABEL_NAMES.includes(fold(name)))
    )?.name;
  }

  #offerSources(isReady) {
    const choices = isReady ? this.#chosenSources.map((picker, i) => [i, picker.dataset.name]) : [];
    if (this.#comparedSource >= choices.length) this.#comparedSource = 0;
    const onchange = ({ target }) => {
      this.#comparedSource = target.selectedIndex;
      this.#test();
    };
    fill(
      this.#compared,
      choices.length > 1 &&
        field(
          "Compare the target with",
          select(choices, this.#comparedSource, { name: "compared", onchange }),
        ),
    );
  }

  #wait(text) {
    this.#tested = null;
    this.#showShift(async () => vacant(text));
  }

  #test() {
    const [source, target, ignore] = [
      this.#chosenSources[this.#comparedSource].dataset,
      this.target.dataset,
      this.columns.ignore,
    ];
    const question = JSON.stringify([source.id, target.id, ignore]);
    if (question === this.#tested) return;
    this.#tested = question;
    const progress = h("div.card", busy("Comparing the files…"));
    fill(this.#shift, progress);
    this.#showShift(async () => {
      await api.sleep(SETTLE_MILLISECONDS); // Several columns are often left out in a row.
      if (question !== this.#tested) return null;
      return testShift(source, target, ignore, progress).then(shiftView, (error) =>
        problem(error, this.columns.remedy()),
      );
    });
  }

  #jobData() {
    for (const picker of [...this.sources, this.target]) picker.keep();
    return {
      sources: this.#chosenSources.map((picker) => picker.dataset.id),
      target: this.target.dataset.id,
      ignore: this.columns.ignore,
    };
  }
}

const domainCard = (tone, title, hint, ...content) =>
  h(
    "section.card.stack",
    { "aria-label": title },
    h("div", h("h3", h(`span.dot.${tone}`), title), h("p.hint", hint)),
    content,
  );
