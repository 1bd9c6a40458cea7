// Drawing a row, and the entries of the lists.

import { $, fill, html } from "./dom.js";

const COLOURS = 6;

export function colour(classes, name) {
  return `colour-${Math.max(classes.findIndex((it) => it.name === name), 0) % COLOURS}`;
}

export function drawCard(card, classes, split) {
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
      html("summary", {}, `Your answer also goes to ${card.copies.length} duplicate${card.copies.length > 1 ? "s" : ""}`),
      card.copies.map((it) => record(it, split))),
    html("div", { id: "reasons" }));
}

export function drawEnd(desk) {
  const left = desk.conflicts ? "Settle the conflicts, and then download" : "You can download";
  fill($("#card"), html("div", { class: "end" },
    html("h2", {}, "No row is left to label"),
    html("p", { class: "muted" }, desk.unread ? "The rows that you skipped come back when the command is run again."
      : `Your answers are in ${desk.file}. ${left} the predictions, the model and the report.`)));
}

/** Lists the words that weigh most by class, and marks them in the text. */
export function drawReasons(reasons, classes) {
  if (!$("#reasons")) return;
  fill($("#reasons"), reasons.length > 0 && html("h3", {}, "What weighs most for the model"),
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

export function entry(it, classes, { open, split }) {
  if (it.records) return html("li", {}, it.records.map((each, k) => record(each, k > 0 && split)));
  return html("li", {}, html("div", { class: "record" },
    html("div", {}, html("p", { class: "heading", id: `row-${it.row}`, dir: "auto" }, it.heading), answers(it.answers, classes)),
    html("button", { click: () => open(it.row), "aria-describedby": `row-${it.row}` }, it.answers.length > 1 ? "Review" : "Change")));
}

function record(it, split) {
  return html("div", { class: "record" },
    html("div", {}, html("p", { class: "heading", dir: "auto" }, it.title || "No title"),
      it.authors && html("p", { class: "muted authors" }, it.authors), whereFrom(it)),
    split && html("button", { click: () => split(it.row), "aria-label": `Not a duplicate: ${it.title}, in ${it.source}` }, "Not a duplicate"));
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
