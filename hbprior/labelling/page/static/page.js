// What each key and button asks of the server. The server holds all the state but the visitor's name.

import { ask, choose } from "./dialog.js";
import { $, fill, html, number } from "./dom.js";
import { drawEstimates, drawProgress } from "./progress.js";
import { classEntry, colour, drawCard, drawEnd, drawReasons, entry, record } from "./rows.js";

const LISTS = {
  answers: ["Answers", "Everyone’s, the latest first. Search their text, labels, names and notes."],
  conflicts: ["Conflicts", "Two people answered these differently. They have no label until someone settles them."],
  duplicates: ["Duplicates", "Each group is taken to be one work: its first record is asked, and the answer goes to all."],
  "class-list": ["Classes", "A change here holds for everyone and for earlier answers, and can be undone."],
};
const NO_SERVER = "hbprior is not answering, so this was not saved. Every earlier answer is safe. " +
  "Run the command again, and open the address that it prints.";
const UNSAVED = 507, NO_TAG = "(none)", AT_ONCE = 50;
const GLANCE = 350, REFRESH = 3000; // milliseconds

const visitor = { seat: (sessionStorage.seat ??= crypto.getRandomValues(new Uint32Array(2)).join("")), who: sessionStorage.who };
// Where each list was left.
const places = Object.fromEntries(Object.keys(LISTS).map((name) => [name, { query: "", count: AT_ONCE, scroll: 0 }]));
let desk, chosen = new Set(), order = [];
let changes = 0, pending = 0, latestChange = Promise.resolve(), glance = null, isThinking = false, listing = 0, listed = "";

const view = () => (Object.hasOwn(LISTS, location.hash.slice(1)) ? location.hash.slice(1) : "label");
const noun = () => (desk.areTags ? "tag" : "class");
const differ = (one, other) => JSON.stringify(one) !== JSON.stringify(other);

// Talking to the server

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

/** Changes go one at a time. Resolves to whether this one was made. */
function change(action, details, done = "") {
  changes++;
  pending++;
  drawBusy();
  return (latestChange = latestChange.then(async () => {
    try {
      draw(await post(action, details), ["answer", "undo"].includes(action));
      const warning = action === "answer" ? desk.notice : "";
      complain(desk.unsaved ? `${desk.file} cannot be written, so your latest answers are not in it. ` +
        "Saving is tried again with each answer. To be safe, download the labels." : warning);
      for (const status of [$("#done"), $("#list-done")]) status.textContent = desk.unsaved ? "" : done || desk.notice;
      if (view() !== "label") await drawList();
      think();
      return true;
    } catch (error) {
      complain(error.message);
      $("#done").textContent = "";
      return false;
    } finally {
      pending--;
      allowAGlance();
    }
  }));
}

/** Takes in what others have done. */
async function refresh() {
  if (!pending && !document.hidden) {
    const before = changes, latest = await post("look").catch(() => null);
    if (latest && changes === before && differ(latest, { ...desk, notice: null })) {
      draw(latest);
      think();
      if (view() !== "label") drawList();
    }
  }
  setTimeout(refresh, REFRESH);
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

// The second of two quick taps must not act on what nobody has seen

const isBusy = () => pending > 0 || glance !== null;

const onceSeen = (act) => (...details) => {
  if (!isBusy()) act(...details);
};

function allowAGlance() {
  clearTimeout(glance);
  glance = setTimeout(() => {
    glance = null;
    drawBusy();
  }, GLANCE);
  drawBusy();
}

function drawBusy() {
  $("#controls").ariaBusy = $("#list").ariaBusy = isBusy();
  $("#working").hidden = !pending;
  for (const button of document.querySelectorAll("#classes button, #card button, #entries button, .decides")) button.ariaDisabled = isBusy();
}

// The row

/** A row that is new, or `isAfresh`, starts from its own tags and note. */
function draw(latest, isAfresh = false) {
  const [before, { card, classes }] = [desk, latest];
  const isNewRow = !before || card?.row !== before.card?.row;
  desk = latest;
  document.title = `${desk.file} – hbprior`;
  $("#file").textContent = desk.file;
  $("#who").textContent = visitor.who;
  $("#who").ariaLabel = `${visitor.who}: change your name`;
  for (const name of ["conflicts", "duplicates"]) {
    $(`nav [href="#${name}"]`).hidden = !desk[name] && view() !== name;
    $(`nav [href="#${name}"] .count`).textContent = desk[name] ? number(desk[name]) : "";
  }
  LISTS["class-list"][0] = desk.areTags ? "Tags" : "Classes";
  Object.assign($('nav [href="#class-list"]'), { hidden: !desk.canAdd, textContent: LISTS["class-list"][0] });
  const names = (it) => it?.classes.map(({ name }) => name), hasNewClasses = differ(names(desk), names(before));
  if (!card) drawEnd(desk);
  else if (hasNewClasses || differ(card, before?.card)) drawCard(card, classes, actions);
  if (isNewRow || isAfresh) {
    chosen = new Set(card?.tags);
    order = desk.likeliest;
    $("#note").value = card?.note ?? "";
    $("#find").value = "";
    if (view() === "label") showCard();
  }
  if (hasNewClasses) chosen = new Set([...chosen].map((it) => (Object.hasOwn(desk.renamed, it) ? desk.renamed[it] : it)).filter(Boolean));
  if (isNewRow || isAfresh || hasNewClasses) drawClasses();
  $("#note").hidden = $("#skip").hidden = !card;
  $("#add").hidden = !card || !desk.canAdd;
  $("#add span").textContent = `Add a ${noun()}`;
  $("#doubts").hidden = desk.areTags;
  $("#unskip").hidden = !desk.skipped;
  $("#unskip .count").textContent = desk.skipped;
  drawProgress(desk);
  drawBusy();
}

/** A class's button answers at once. A tag's is on or off until the row is saved. */
function drawClasses() {
  const { card, areTags } = desk, isCrowded = desk.likeliest.length > 0;
  const classes = [...desk.classes, ...newTags().map((name) => ({ name, key: "" }))];
  const likeliestFirst = classes.toSorted((one, other) => order.indexOf(one.name) - order.indexOf(other.name));
  fill($("#classes"), card && likeliestFirst.map(({ name, key }) =>
    html("button", {
      class: colour(classes, name), value: name, ...(key && { "aria-keyshortcuts": key }),
      click: areTags ? () => toggle(name) : onceSeen(() => answer(name)),
    }, key.length === 1 && html("kbd", { "aria-hidden": true }, key), html("span", {}, name))),
    card && !classes.length && html("button", { class: "primary", click: addClass }, `Name this row’s ${areTags ? "first tag" : "class"}`));
  $("#classes").classList.toggle("crowded", isCrowded);
  $("#find").hidden = !card || !isCrowded;
  $("#find").placeholder = `Type to find a ${noun()}, and press Enter ( . )`;
  $("#save").hidden = !card || !areTags;
  filterClasses();
  if (areTags) drawChosen();
  if (isCrowded) allowAGlance(); // the buttons may have moved
}

const newTags = () => [...chosen].filter((name) => !desk.classes.some((it) => it.name === name));

/** Hides the classes that lack what was typed, and returns the button that Enter would press. */
function filterClasses() {
  const typed = $("#find").value.trim().toLowerCase(), buttons = [...document.querySelectorAll("#classes [value]")];
  for (const button of buttons) button.hidden = !button.value.toLowerCase().includes(typed);
  const best = typed && (buttons.find((it) => it.value.toLowerCase() === typed) ?? buttons.find((it) => !it.hidden));
  for (const button of buttons) button.classList.toggle("best", button === best);
  return best;
}

function drawChosen() {
  for (const button of document.querySelectorAll("#classes [value]")) button.ariaPressed = chosen.has(button.value);
  $("#save").textContent = chosen.size ? `Save ${chosen.size} tag${chosen.size > 1 ? "s" : ""} (Enter)` : "No tag (Enter)";
}

function toggle(name) {
  if (isBusy()) return;
  if (!chosen.delete(name)) chosen.add(name);
  $("#find").value = "";
  filterClasses();
  drawChosen();
}

function showCard() {
  $("#card").blur(); // so that a screen reader reads it anew
  $("#card").focus({ preventScroll: true });
  scrollTo(0, 0);
  allowAGlance();
}

function answer(label, added = []) {
  return change("answer", { row: desk.card.row, label, note: $("#note").value, new: added }, `Saved: ${label}`);
}

// The classes

/** As a name is typed, says whether it is taken, nearly taken, or not allowed. */
const spelling = (instead, whenTaken) => async (query) => {
  if (!query) return {};
  try {
    const { same, near } = await post("spelling", { query, instead });
    if (same) return { note: whenTaken(same), value: same };
    return near ? { note: `Did you mean “${near}”?`, options: [{ label: `Use “${near}”`, value: near }] } : {};
  } catch (error) {
    return { note: error.message, isRefused: true };
  }
};

async function addClass() {
  if (pending) await latestChange;
  const row = desk.card?.row;
  const name = await ask(`What is the new ${noun()} called? This row will get it.`, "", spelling(null, (it) => `There is “${it}” already.`));
  if (!name || row === undefined || row !== desk.card?.row) return;
  if (!desk.areTags) return answer(name, [name]);
  chosen.add(name);
  drawClasses();
  drawBusy();
  $("#card").focus({ preventScroll: true });
}

async function rename(name) {
  const to = await ask(`What should “${name}” be called?`, name, spelling(name, (it) => `This merges it into “${it}”.`));
  if (to && to !== name) change("rename", { name, to });
}

async function merge(name) {
  const to = await choose(`Merge “${name}” into which ${noun()}?`, (query) => ({
    options: desk.classes.filter((it) => it.name !== name && it.name.toLowerCase().includes(query.toLowerCase()))
      .map((it) => ({ label: it.name, value: it.name })),
  }));
  if (to) change("rename", { name, to });
}

// The lists

async function open(row) {
  const wasConflict = view() === "conflicts";
  if (!(await change("open", { row }))) return;
  location.hash = "label";
  if (wasConflict && desk.card.answers.length === 1) complain(`${desk.card.answers[0].who || "Someone"} has just settled this one. Skip it to keep that answer.`);
}

async function move(rows) {
  const to = await choose("Which work is this a copy of? The likeliest come first; type to search.", async (query) => {
    const { works } = await post("works", { row: rows[0], query });
    return { options: works.map((it) => ({ label: record(it), value: it.row })) };
  });
  if (to !== null) change("move", { rows, to });
}

const actions = Object.fromEntries(Object.entries({
  open, move, rename, merge,
  split: (row) => change("move", { rows: [row] }),
  remove: (name) => change("remove", { name }),
}).map(([name, act]) => [name, onceSeen(act)]));

async function drawList() {
  const turn = ++listing, name = view(), { query, count } = places[name];
  try {
    const { total, entries } = name === "class-list" ? listedClasses(query) : await post(name, { query, count });
    const content = JSON.stringify([name, entries]);
    if (turn !== listing) return;
    if (content !== listed) {
      const focused = [...$("#entries").children].findIndex((it) => it.contains(document.activeElement)), top = scrollY;
      fill($("#entries"), entries.map((it) => (name === "class-list" ? classEntry : entry)(it, desk.classes, actions)));
      $("#entries").children[Math.min(focused, entries.length - 1)]?.querySelector("button").focus({ preventScroll: true });
      scrollTo(0, top);
    }
    listed = content;
    $("#list-total").textContent = total ? `${number(total)} found` : "None found";
    $("#more").hidden = entries.length >= total;
    drawBusy();
  } catch (error) {
    complain(error.message);
  }
}

function listedClasses(query) {
  const entries = desk.classes.filter((it) => it.name.toLowerCase().includes(query.trim().toLowerCase()));
  return { total: entries.length, entries };
}

async function showView() {
  const name = view();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  $("#labelling").hidden = name !== "label";
  $("#list").hidden = name === "label";
  fill($("#entries"));
  listed = $("#list-done").textContent = "";
  if (name === "label") return showCard();
  const { query, scroll } = places[name];
  [$("#list-title").textContent, $("#list-about").textContent] = LISTS[name];
  $("#query").value = query;
  $("#list-title").focus({ preventScroll: true });
  await drawList();
  scrollTo(0, scroll);
}

// The rest of the page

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

async function askName(suggestion) {
  const name = await ask("What is your name? It is recorded with your answers.", suggestion);
  if (name) sessionStorage.who = visitor.who = name;
  return name;
}

function press(event) {
  const isField = [$("#note"), $("#find")].includes(event.target);
  if (isField && ["Enter", "Escape"].includes(event.key)) {
    if (event.target === $("#find") && event.key === "Enter") {
      const best = filterClasses();
      if (!best || isBusy()) return;
      best.click();
    }
    return $("#card").focus({ preventScroll: true });
  }
  const isTyping = event.target.matches("input:not([type=checkbox])") || $("#ask").open;
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey || !$("#shortcuts").checked) return;
  // Enter is a focused control's own, unless that is a tag's, which Space turns on and off.
  if (event.key === "Enter" && event.target.matches("a, summary, button:not([aria-pressed])")) return;
  const controls = document.querySelectorAll(`${view() === "label" ? "#controls" : "#list"} [aria-keyshortcuts]:not([hidden])`);
  const control = [...controls].find((it) => it.getAttribute("aria-keyshortcuts") === event.key);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
}

$("#save").onclick = onceSeen(() => answer([...chosen].join(";") || NO_TAG, newTags()));
$("#skip").onclick = onceSeen(() => change("skip", { row: desk.card.row }, "Skipped"));
$("#unskip").onclick = onceSeen(() => change("unskip"));
$("#undo").onclick = $("#list-undo").onclick = onceSeen(() => change("undo"));
$("#doubts").onclick = onceSeen(() => change("doubts", {}, "These labels are unlikely, given the others. Answer again, or skip to keep one."));
$("#add").onclick = addClass;
$("#find").oninput = filterClasses;
$("#who").onclick = async () => (await askName(visitor.who)) && change("look");
$("#query").oninput = () => {
  Object.assign(places[view()], { query: $("#query").value, count: AT_ONCE });
  drawList();
};
$("#more").onclick = () => {
  places[view()].count += AT_ONCE;
  drawList();
};
$("#shortcuts").checked = localStorage.shortcuts !== "false";
$("#shortcuts").onchange = (event) => (localStorage.shortcuts = event.target.checked);
for (const link of document.querySelectorAll("#downloads a")) link.onclick = download;
addEventListener("keydown", press);
addEventListener("hashchange", showView);
addEventListener("scroll", () => view() !== "label" && listed && (places[view()].scroll = scrollY));

// Only the browser that the command opens is told its name, and the address that is shown forgets it.
const named = new URLSearchParams(location.search).get("who");
history.replaceState(null, "", location.pathname + location.hash);
if (named) sessionStorage.who = visitor.who = named;
while (!visitor.who) await askName((await (await request("api/name")).json()).who);
if (await change("look")) showView();
setTimeout(refresh, REFRESH);
