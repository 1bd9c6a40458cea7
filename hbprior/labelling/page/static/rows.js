// Drawing a row, and the entries of the lists.

import { $, fill, html, number } from "./dom.js";

const COLOURS = 6;

const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function colour(classes, name) {
  return `colour-${Math.max(classes.findIndex((it) => it.name === name), 0) % COLOURS}`;
}

export function drawCard(card, classes, actions) {
  const cells = html("dl", { class: "cells" },
    card.cells.map(([name, cell]) => [html("dt", {}, name), html("dd", { dir: "auto" }, cell || "–")]));
  const isReference = "title" in card;
  fill($("#card"),
    card.answers.length > 0 && html("div", { class: "earlier" },
      html("strong", {}, card.answers.length > 1 ? "Answers so far. Yours will settle it." : "Answered before"),
      answers(card.answers, classes)),
    isReference && [
      html("h2", { dir: "auto", class: "words" }, card.title || "No title"),
      card.authors && html("p", { class: "muted", dir: "auto" }, card.authors),
      whereFrom(card),
    ],
    card.text && html("p", { class: "text words", dir: "auto" }, card.text),
    card.text === "" && html("p", { class: "text muted" }, isReference ? "No abstract." : "No text."),
    card.cells.length > 0 && (isReference ? html("details", {}, html("summary", {}, "Other fields"), cells) : cells),
    card.copies.length > 0 && html("details", {},
      html("summary", {}, `Your answer also goes to ${counted(card.copies.length, "duplicate")}`),
      card.copies.map((it) => record(it, actions))),
    isReference && html("button", { class: "quiet join", click: () => actions.move([card.row, ...card.copies.map((it) => it.row)]) }, "This is a duplicate of…"),
    html("div", { id: "reasons" }));
}

export function drawEnd({ file, skipped, awaiting, conflicts }) {
  const left = [
    skipped > 0 && `You skipped ${counted(skipped, "row")}, which Skipped brings back.`,
    awaiting > 0 && `A second person has yet to answer ${counted(awaiting, "row")}. Give a colleague this page’s address.`,
    conflicts > 0 && `There ${conflicts > 1 ? "are" : "is"} ${counted(conflicts, "conflict")} to settle.`,
  ].filter(Boolean);
  fill($("#card"), html("div", { class: "end" },
    html("h2", {}, left.length ? "No row is left for you, but the work is not finished" : "No row is left to label"),
    (left.length ? left : [`Your answers are in ${file}. You can download the predictions, the model and the report.`])
      .map((text) => html("p", { class: "muted" }, text))));
}

/** Lists the words that weigh most by class, and marks them in the text. */
export function drawReasons(reasons, classes) {
  if (!$("#reasons")) return;
  fill($("#reasons"), reasons.length > 0 && html("h2", {}, "What weighs most for the model"),
    classes.map(({ name }) => {
      const own = reasons.filter((it) => it.toward === name);
      return own.length > 0 && html("p", { class: colour(classes, name) },
        html("span", { class: "muted" }, `For ${name}`), own.map((it) => [" ", html("span", { class: "chip" }, it.feature)]));
    }));
  const toward = new Map(reasons.map((it) => [it.feature.toLowerCase(), it.toward]));
  for (const node of document.querySelectorAll("#card .words")) {
    const parts = node.textContent.split(/([\p{L}\p{M}\p{N}]+)/u);
    node.replaceChildren();
    for (const part of parts) {
      const name = toward.get(part.toLowerCase());
      node.append(name === undefined ? part : html("mark", { class: colour(classes, name) }, part));
    }
    node.normalize();
  }
}

export function classEntry({ name, key, count }, classes, actions) {
  const button = (text, act) => html("button", { click: () => act(name), "aria-label": `${text} ${name}` }, text);
  return html("li", {}, html("div", { class: "record" },
    html("div", { class: colour(classes, name) }, key.length === 1 && [html("kbd", {}, key), " "],
      html("span", { class: "chip" }, name), " ", html("span", { class: "muted" }, counted(count, "row"))),
    html("div", { class: "tools" }, button("Rename", actions.rename), classes.length > 1 && button("Merge", actions.merge), button("Remove", actions.remove))));
}

export function entry(it, classes, actions) {
  if (it.records) return html("li", {}, it.records.map((copy) => record(copy, actions)));
  return html("li", {}, html("div", { class: "record" },
    html("div", {}, html("p", { class: "heading", id: `row-${it.row}`, dir: "auto" }, it.heading), answers(it.answers, classes)),
    html("button", { click: () => actions.open(it.row), "aria-describedby": `row-${it.row}` }, it.answers.length > 1 ? "Review" : "Change")));
}

/** With `actions`, a copy in a group. Without, a work to choose, which is itself a button. */
export function record(it, actions) {
  const button = (text, click) => html("button", { click, "aria-label": `${text}: ${it.title}, in ${it.source}` }, text);
  return html("div", { class: "record" },
    html("div", {}, html("p", { class: "heading", dir: "auto" }, it.title || "No title"),
      it.authors && html("p", { class: "muted authors" }, it.authors), whereFrom(actions ? it : { ...it, doi: "" }),
      it.abstract && (actions ? html("details", {}, html("summary", { class: "abstract", dir: "auto" }, it.abstract))
        : html("p", { class: "abstract muted", dir: "auto" }, it.abstract))),
    actions && html("div", { class: "tools stacked" },
      button("Not a duplicate", () => actions.split(it.row)), button("Move to…", () => actions.move([it.row]))));
}

function whereFrom({ citation, doi, source }) {
  const link = { href: `https://doi.org/${doi.split("/").map(encodeURIComponent).join("/")}`, target: "_blank", rel: "noreferrer" };
  return html("p", { class: "where" },
    citation && html("span", {}, citation), doi && html("a", link, doi), html("span", { class: "source" }, source));
}

function answers(given, classes) {
  const time = (when) => when && new Date(when).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return given.map((it) => html("p", { class: `answer ${colour(classes, it.label)}` },
    html("span", { class: "chip" }, it.label), " ",
    html("span", { class: "muted" }, [it.who, time(it.when)].filter(Boolean).join(", ")),
    it.note && [" ", html("q", { dir: "auto" }, it.note)]));
}
