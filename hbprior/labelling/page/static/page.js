// What each key and button asks of the server. The server holds all the state but the visitor's name.

import { $, ask, fill, html, number } from "./dom.js";
import { drawEstimates, drawProgress } from "./progress.js";
import { colour, drawCard, drawEnd, drawReasons, entry } from "./rows.js";

const LISTS = {
  answers: ["Answers", "Everyone’s, the latest first. Search their text, labels, names and notes."],
  conflicts: ["Conflicts", "Two people answered these differently. They have no label until someone settles them."],
  duplicates: ["Duplicates", "Each group is taken to be one work: its first record is asked, and the answer goes to all."],
};
const NO_SERVER = "hbprior is not answering, so this was not saved. Every earlier answer is safe. " +
  "Run the command again, and open the address that it prints.";
const UNSAVED = 507, NO_TAG = "(none)";

const visitor = { seat: (sessionStorage.seat ??= crypto.getRandomValues(new Uint32Array(2)).join("")), who: sessionStorage.who };
let desk, isBusy = false, isThinking = false, listing = 0, chosen = new Set();

const view = () => (Object.hasOwn(LISTS, location.hash.slice(1)) ? location.hash.slice(1) : "label");

function complain(text) {
  Object.assign($("#problem"), { hidden: !text, textContent: text });
}

async function request(address, options) {
  const response = await fetch(address, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(NO_SERVER);
  if (!response.ok && response.status !== UNSAVED) throw new Error(await response.text());
  return response;
}

async function post(action, details = {}) {
  const body = JSON.stringify({ ...visitor, ...details });
  return (await request(`api/${action}`, { method: "POST", headers: { "Content-Type": "application/json" }, body })).json();
}

/** One change at a time: a key pressed early must not answer a row that nobody has seen. */
async function change(action, details, done = "") {
  if (isBusy) return false;
  isBusy = true;
  try {
    draw(await post(action, details));
    complain(desk.unsaved ? `${desk.file} cannot be written, so your latest answers are not in it. ` +
      "Saving is tried again with each answer. To be safe, download the labels." : "");
    $("#done").textContent = desk.unsaved ? "" : done;
    think();
    return true;
  } catch (error) {
    complain(error.message);
    return false;
  } finally {
    isBusy = false;
  }
}

/** What needs a refit comes after the row, and while it is read. */
async function think() {
  if (isThinking) return;
  isThinking = true;
  const asked = desk;
  const insight = await post("insight", { row: asked.card?.row }).catch(() => null);
  isThinking = false;
  if (insight && !asked.search) drawEstimates(insight);
  if (insight) $("#doubts .count").textContent = insight.doubts || "";
  if (desk !== asked) think();
  else if (insight) drawReasons(insight.reasons, desk.classes);
}

function draw(latest) {
  const [before, { card, classes }] = [desk, latest];
  desk = latest;
  document.title = `${desk.file} – hbprior`;
  $("#file").textContent = desk.file;
  $("#who").textContent = visitor.who;
  $("#who").ariaLabel = `${visitor.who}: change your name`;
  for (const name of ["conflicts", "duplicates"]) {
    $(`nav [href="#${name}"]`).hidden = !desk[name] && view() !== name;
    $(`nav [href="#${name}"] .count`).textContent = desk[name] ? number(desk[name]) : "";
  }
  if (card) drawCard(card, classes, split);
  else drawEnd(desk);
  if (card?.row !== before?.card?.row) chosen = new Set(card?.tags);
  drawClasses();
  $("#note").hidden = $("#skip").hidden = !card;
  $("#add").hidden = !card || !desk.canAdd;
  if (card?.row !== before?.card?.row) {
    $("#note").value = card?.answers.find((it) => it.who === visitor.who)?.note ?? "";
    if (view() === "label") showCard();
  }
  drawProgress(desk);
}

/** A class's button answers at once. A tag's is on or off until the row is saved. */
function drawClasses() {
  const { card, areTags } = desk;
  const added = [...chosen].filter((name) => !desk.classes.some((it) => it.name === name));
  const classes = [...desk.classes, ...added.map((name) => ({ name, key: "" }))];
  fill($("#classes"), card && classes.map(({ name, key }) =>
    html("button", {
      class: colour(classes, name), value: name, ...(key && { "aria-keyshortcuts": key }),
      click: () => (areTags ? toggle(name) : answer(name)),
    }, key.length === 1 && html("kbd", { "aria-hidden": true }, key), name)),
    card && !classes.length && html("button", { class: "primary", click: addClass }, `Name this row’s ${areTags ? "first tag" : "class"}`));
  $("#save").hidden = !card || !areTags;
  if (areTags) drawChosen();
}

function drawChosen() {
  for (const button of document.querySelectorAll("#classes [value]")) button.ariaPressed = chosen.has(button.value);
  $("#save").textContent = chosen.size ? `Save ${chosen.size} tag${chosen.size > 1 ? "s" : ""} (Enter)` : "No tag (Enter)";
  $("#add span").textContent = "Add a tag";
  $("#doubts").hidden = true;
}

function toggle(name) {
  if (isBusy) return;
  if (!chosen.delete(name)) chosen.add(name);
  drawChosen();
}

function showCard() {
  $("#card").blur(); // so that a screen reader reads it anew
  $("#card").focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function answer(label) {
  if (await change("answer", { row: desk.card.row, label, note: $("#note").value }, `Saved: ${label}`)) {
    if (!desk.card?.answers.length) $("#note").value = "";
  }
}

async function addClass() {
  const name = await ask(`What is the new ${desk.areTags ? "tag" : "class"} called? This row will get it.`);
  if (!name) return;
  if (!desk.areTags) return answer(name);
  chosen.add(name);
  drawClasses();
  showCard();
}

async function open(row) {
  if (await change("open", { row })) location.hash = "label";
}

async function split(row) {
  const isDone = await change("split", { row }, "That record will be asked on its own.");
  if (isDone && view() !== "label") showView();
}

async function drawList(start = 0) {
  const turn = ++listing;
  try {
    const { total, entries } = await post(view(), { query: $("#query").value, start });
    if (turn !== listing) return;
    if (!start) fill($("#entries"));
    $("#entries").append(...entries.map((it) => entry(it, desk.classes, { open, split })));
    $("#list-total").textContent = total ? `${number(total)} found` : "None found";
    $("#more").hidden = $("#entries").children.length >= total;
  } catch (error) {
    complain(error.message);
  }
}

function showView() {
  const name = view();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  $("#labelling").hidden = name !== "label";
  $("#list").hidden = name === "label";
  if (name === "label") return showCard();
  [$("#list-title").textContent, $("#list-about").textContent] = LISTS[name];
  $("#list-title").focus();
  drawList();
}

async function download(event) {
  event.preventDefault();
  const link = event.currentTarget;
  link.ariaBusy = "true";
  try {
    const response = await request(link.href);
    const [, name] = response.headers.get("Content-Disposition").match(/filename="?([^";]*)/);
    const href = URL.createObjectURL(await response.blob());
    html("a", { href, download: link.pathname.endsWith("labels") ? desk.file : name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    complain(error.message);
  }
  link.ariaBusy = null;
}

async function rename() {
  const name = await ask("What is your name? It is recorded with your answers.", visitor.who);
  if (name) sessionStorage.who = visitor.who = name;
  return name;
}

function press(event) {
  if (event.target === $("#note") && ["Enter", "Escape"].includes(event.key)) return $("#card").focus({ preventScroll: true });
  const isTyping = event.target.matches("input:not([type=checkbox])") || $("#ask").open;
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey || !$("#shortcuts").checked) return;
  // Enter is a focused control's own, unless that is a tag's, which Space turns on and off.
  if (event.key === "Enter" && event.target.matches("a, summary, button:not([aria-pressed])")) return;
  const controls = document.querySelectorAll(view() === "label" ? "#controls [aria-keyshortcuts]:not([hidden])" : "#query");
  const control = [...controls].find((it) => it.getAttribute("aria-keyshortcuts") === event.key);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
}

$("#save").onclick = () => answer([...chosen].join(";") || NO_TAG);
$("#skip").onclick = () => change("skip", { row: desk.card.row }, "Skipped");
$("#undo").onclick = () => change("undo", {}, "Undone");
$("#doubts").onclick = () => change("doubts", {}, "These labels are unlikely, given the others. Answer again, or skip to keep one.");
$("#add").onclick = addClass;
$("#who").onclick = async () => (await rename()) && change("look");
$("#query").oninput = () => drawList();
$("#more").onclick = () => drawList($("#entries").children.length);
$("#shortcuts").checked = localStorage.shortcuts !== "false";
$("#shortcuts").onchange = (event) => (localStorage.shortcuts = event.target.checked);
for (const link of document.querySelectorAll("#downloads a")) link.onclick = download;
addEventListener("keydown", press);
addEventListener("hashchange", async () => {
  $("#query").value = "";
  fill($("#entries"));
  showView();
  if (view() === "label" && !desk.card) change("look"); // a colleague may have left rows meanwhile
});

visitor.who ||= (await (await request("api/name")).json()).who;
while (!visitor.who) await rename();
if (await change("look")) showView();
