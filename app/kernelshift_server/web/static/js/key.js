// The API key. It lasts as long as the tab, and travels only in a header.

import { h, render } from "./dom.js";
import { KEY_COMMAND } from "./messages.js";

const STORED = "kernelshift.key";
const forget = document.getElementById("forget-key");
let asking = null;

export const storedKey = () => sessionStorage.getItem(STORED);

forget.hidden = !storedKey();
forget.addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});

/** Resolves when there is a new key to try. Requests that are refused together share one dialog. */
export function askForKey(refused) {
  if (storedKey() !== refused) return Promise.resolve();
  const outlet = document.getElementById("dialogs");
  asking ??= new Promise((resolve) => {
    function onclose({ target: dialog }) {
      const input = dialog.querySelector("input");
      if (!input.validity.valid) return dialog.showModal();
      sessionStorage.setItem(STORED, input.value.trim());
      forget.hidden = false;
      render(outlet, null);
      asking = null;
      resolve();
    }
    const created = (dialog) => dialog.showModal();
    const attributes = { "aria-label": "API key", closedby: "none", created, onclose };
    render(outlet, h("dialog", attributes, form(refused)));
  });
  return asking;
}

const form = (refused) =>
  h(
    "form.stack",
    { method: "dialog" },
    h("h2", "This service needs a key"),
    refused && h("p.notice.bad", { role: "alert" }, "That key is unknown or revoked."),
    h(
      "label.field",
      "API key",
      h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" }),
    ),
    h("p.hint", "It is kept until you close this tab. Whoever runs the service can make one:"),
    h("pre", KEY_COMMAND),
    h("button.primary", "Continue"),
  );
