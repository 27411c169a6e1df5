// The API key. It lasts as long as the tab, and travels only in a header.

import { h } from "./dom.js";
import { field, problem } from "./ui.js";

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
  asking ??= new Promise((resolve) => {
    const input = h("input", {
      type: "password",
      required: true,
      pattern: "[ -~]+",
      autocomplete: "off",
    });
    const dialog = h(
      "dialog",
      { "aria-label": "API key", closedby: "none", onclose: accept },
      h(
        "form.stack",
        { method: "dialog" },
        h("h2", "This service needs a key"),
        refused && problem("That key is unknown or revoked."),
        field("API key", input, "It is kept until you close this tab."),
        h("p.hint", "Whoever runs the service can make one:"),
        h("pre", "kernelshift keys create --scope read --scope data --scope write --scope predict"),
        h("button.primary", "Continue"),
      ),
    );

    function accept() {
      if (!input.validity.valid) return dialog.showModal();
      sessionStorage.setItem(STORED, input.value.trim());
      forget.hidden = false;
      dialog.remove();
      asking = null;
      resolve();
    }

    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}
