// The one dialog, which asks for a text or for a choice.

import { $, fill, html } from "./dom.js";

/**
 * `advise` makes of what is typed a `note`, some `options` to click instead, the `value` that it
 * stands for, or that it `isRefused`. Resolves to null if the dialog is cancelled.
 */
function prompt(question, suggestion, advise, takesText) {
  const dialog = $("#ask"), reply = $("#reply");
  let result = null, turn = 0;
  const finish = (value) => {
    result = value;
    dialog.close();
  };
  const update = async () => {
    const typed = reply.value.trim(), mine = ++turn, advice = await advise(typed);
    if (mine === turn && dialog.open) {
      $("#advice").textContent = advice.note ?? "";
      fill($("#options"), advice.options?.map(({ label, value }) => html("button", { type: "button", click: () => finish(value) }, label)));
    }
    return { value: typed, ...advice };
  };
  $("#question").textContent = question;
  $("#advice").textContent = "";
  fill($("#options"));
  $("#ok").hidden = !takesText;
  dialog.classList.toggle("wide", !takesText);
  Object.assign(reply, { value: suggestion, required: takesText, oninput: update });
  $("#cancel").onclick = () => dialog.close();
  $("#ask form").onsubmit = async (event) => {
    event.preventDefault();
    const { value, isRefused, options } = await update();
    if (!dialog.open || isRefused) return;
    if (takesText) finish(value);
    else if (options.length === 1) finish(options[0].value);
  };
  dialog.showModal();
  reply.select();
  update();
  return new Promise((resolve) => (dialog.onclose = () => resolve(result)));
}

export const ask = (question, suggestion = "", advise = () => ({})) => prompt(question, suggestion, advise, true);
export const choose = (question, advise) => prompt(question, "", advise, false);
