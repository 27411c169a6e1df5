// What people press and fill in. A control shows one property of a page's state, and changes it.

import { h } from "./dom.js";

export const NAME_RULE = {
  required: true,
  pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]*",
  maxlength: 128,
};
export const NAME_HINT = "Letters, digits and dashes, without spaces.";

let fields = 0;

/** The attributes that tie a control to `state[name]`. Until that is set, it shows `initial`. */
export const bound = (state, name, initial = "") => ({
  value: String(state[name] ?? initial),
  oninput: ({ target }) => (state[name] = target.value),
});

export const ticked = (state, name) => ({
  checked: Boolean(state[name]),
  oninput: ({ target }) => (state[name] = target.checked),
});

/** `choices` are [value, text] pairs, or texts. */
export function select(choices, attributes) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h(
    "select",
    attributes,
    pairs.map(([value, text]) => h("option", { value }, text)),
  );
}

export const checkbox = (label, attributes) =>
  h("label.check", h("input", { type: "checkbox", ...attributes }), h("span", label));

export function field(label, control, hint) {
  function created(frame) {
    const [name, input] = frame.children;
    name.htmlFor = input.id = `field-${++fields}`;
    frame.lastChild.id = `${input.id}-hint`;
    input.setAttribute("aria-describedby", frame.lastChild.id);
  }
  const key = `${label} ${control.selector}`;
  return h("div.field", { key, created }, h("label", label), control, h("p.hint", hint));
}

/** `kind` is "", "primary" or "plain". One that `isOff` keeps the focus, unlike a disabled one. */
export const button = (text, onclick, { kind, label, isOff } = {}) =>
  h(
    kind ? `button.${kind}` : "button",
    {
      type: "button",
      "aria-label": label,
      "aria-disabled": isOff ? "true" : null,
      onclick: !isOff && onclick,
    },
    text,
  );

export const submit = (text, isOff) =>
  h("button.primary", { "aria-disabled": isOff ? "true" : null }, text);
