// The form that asks about a pod.

import { recall, remember } from "./address.js";
import { find, make, update } from "./dom.js";
import { badge, describe } from "./explanation.js";
import { Refused, fetchExplanation } from "./service.js";

/** `namespace/name`, or a name in the default namespace. */
const POD_NAME = /^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\/)?[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/;

export function startExplaining() {
  const form = /** @type {HTMLFormElement} */ (find("#explain"));
  const input = /** @type {HTMLInputElement} */ (find("#pod"));
  const [verdict, details, clear] = [find("#verdict"), find("#explanation"), find("[type=reset]", form)];
  // An answer to any question but the latest is dropped.
  let latest = 0;

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [question, pod] = [++latest, input.value.trim()];
    remember("pod", pod);
    update(verdict, make("span.quiet", "Asking…"));
    update(details);
    clear.hidden = false;
    try {
      const explanation = await fetchExplanation(pod);
      if (question !== latest) return;
      const time = make("small", `as of ${new Date().toLocaleTimeString()}`);
      update(verdict, badge(explanation), make("strong", explanation.verdict), time);
      update(details, ...describe(explanation));
    } catch (error) {
      if (question === latest) update(verdict, make("span.problem", whyNoAnswer(pod, error)));
    }
  });

  form.addEventListener("reset", () => {
    latest++;
    remember("pod", false);
    update(verdict);
    update(details);
    clear.hidden = true;
    input.focus();
  });

  find("#decisions").addEventListener("click", ({ target }) => {
    const pod = target instanceof HTMLElement && target.dataset.pod;
    if (!pod) return;
    input.value = pod;
    form.requestSubmit();
    find(".primary", form).focus({ preventScroll: true });
    form.scrollIntoView();
  });

  input.value = recall("pod") ?? "";
  if (input.value) form.requestSubmit();
}

/**
 * @param {string} pod
 * @param {unknown} error
 */
function whyNoAnswer(pod, error) {
  if (!(error instanceof Refused)) return "Headroom cannot be reached.";
  if (POD_NAME.test(pod)) return error.message;
  return `“${pod}” is not a pod's name. Write namespace/pod in lower case, as in shop/db-0.`;
}
