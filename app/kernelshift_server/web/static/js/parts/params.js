// A form for a method's parameters, made from their JSON Schema.

import { h } from "../dom.js";
import { brief } from "../format.js";
import { field, select } from "../ui.js";

/** Returns the element, and `values()`: the parameters that were filled in. */
export function paramsForm(schema) {
  const controls = Object.entries(schema.properties).map(([name, property]) => ({
    name,
    property,
    ...controlFor(property),
  }));
  return {
    element: h(
      "div.grid.small",
      controls.map(({ name, property, control }) =>
        field(name, control, property.description?.replaceAll("`", "")),
      ),
    ),
    values: () =>
      Object.fromEntries(
        controls
          .filter(({ control }) => control.value.trim())
          .map(({ name, control, parse }) => [name, parse(control.value.trim())]),
      ),
  };
}

function controlFor(property) {
  const forms = (property.anyOf ?? [property]).filter((form) => form.type !== "null");
  const fallback = property.default == null ? "Default" : `Default: ${brief(property.default)}`;
  const choices = forms.map(choicesOf);
  if (choices.every(Boolean)) {
    const options = choices.flat().map((value) => [JSON.stringify(value), brief(value)]);
    return { control: select([["", fallback], ...options]), parse: JSON.parse };
  }
  if (forms.every((form) => form.type === "number" || form.type === "integer")) {
    const [{ type, minimum, exclusiveMinimum, maximum, exclusiveMaximum }] = forms;
    const range = { min: minimum ?? exclusiveMinimum, max: maximum ?? exclusiveMaximum };
    return {
      control: h("input", {
        type: "number",
        step: type === "integer" ? 1 : "any",
        placeholder: fallback,
        ...range,
      }),
      parse: Number,
    };
  }
  const examples = forms
    .map(
      (form) => form.const ?? { object: '{"a": 0.7, "b": 0.3}', array: "A JSON list" }[form.type],
    )
    .filter(Boolean);
  return {
    control: h("input", { placeholder: examples.join(" or ") || fallback }),
    parse: jsonOrWord,
  };
}

const choicesOf = (form) =>
  form.enum ?? ("const" in form ? [form.const] : form.type === "boolean" && [true, false]);

function jsonOrWord(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
