// A form for a method's parameters, made from their JSON Schema.

import { bound, field, select } from "../controls.js";
import { h } from "../dom.js";
import { brief } from "../format.js";

/** `typed` holds the text of each control. */
export const paramsForm = (schema, typed) =>
  h(
    "div.grid.small",
    Object.entries(schema.properties).map(([name, property]) =>
      field(
        name,
        controlFor(property, bound(typed, name)),
        property.description?.replaceAll("`", ""),
      ),
    ),
  );

/** The parameters that were filled in. */
export const paramsOf = (typed) =>
  Object.fromEntries(
    Object.entries(typed)
      .filter(([, text]) => text.trim())
      .map(([name, text]) => [name, jsonOrWord(text.trim())]),
  );

function controlFor(property, attributes) {
  const forms = (property.anyOf ?? [property]).filter((form) => form.type !== "null");
  const fallback = property.default == null ? "Default" : `Default: ${brief(property.default)}`;
  const choices = forms.map(choicesOf);
  if (choices.every(Boolean)) {
    const options = choices.flat().map((value) => [JSON.stringify(value), brief(value)]);
    return select([["", fallback], ...options], attributes);
  }
  if (forms.every((form) => form.type === "number" || form.type === "integer")) {
    const [{ type, minimum, exclusiveMinimum, maximum, exclusiveMaximum }] = forms;
    const range = { min: minimum ?? exclusiveMinimum, max: maximum ?? exclusiveMaximum };
    const step = type === "integer" ? 1 : "any";
    return h("input", { type: "number", step, placeholder: fallback, ...range, ...attributes });
  }
  const examples = forms
    .map(
      (form) => form.const ?? { object: '{"a": 0.7, "b": 0.3}', array: "A JSON list" }[form.type],
    )
    .filter(Boolean);
  return h("input", { placeholder: examples.join(" or ") || fallback, ...attributes });
}

const choicesOf = (form) =>
  form.enum ?? ("const" in form ? [form.const] : form.type === "boolean" && [true, false]);

function jsonOrWord(text) {
  try {
    return JSON.parse(text);
  } catch {
    return Number.isNaN(Number(text)) ? text : Number(text); // JSON has no .5
  }
}
