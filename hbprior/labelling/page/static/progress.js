// The panels beside the row: the counts, the curve or the accuracy, and the agreement.

import { $, fill, html, number, percent, svg } from "./dom.js";
import { colour } from "./rows.js";

export function drawProgress(desk) {
  const total = desk.read + desk.conflicts + desk.unread;
  $("#read").textContent = number(desk.read);
  $("#total").textContent = `of ${number(total)} labelled`;
  Object.assign($("#bar"), { max: total || 1, value: desk.read });
  const line = (name, count, style = "muted") => [html("dt", { class: style }, name), html("dd", {}, number(count))];
  fill($("#counts"),
    desk.classes.map((it) => line(it.name, it.count, `dot ${colour(desk.classes, it.name)}`)),
    desk.conflicts > 0 && line("in conflict", desk.conflicts),
    line("unread", desk.unread),
    desk.duplicates > 0 && line("duplicates set aside", desk.duplicates));
  if (desk.search) {
    fill($("#curve"), desk.read > 0 && curve(desk.search.hits, desk.read));
    drawVerdict(desk.search);
  }
  drawAgreement(desk);
}

export function drawEstimates({ accuracy, verdict }) {
  $("#accuracy").hidden = !accuracy;
  drawVerdict(verdict);
  if (!accuracy) return;
  fill($("#accuracy"), html("strong", {}, `Accuracy about ${percent(accuracy.estimate)}`), " ",
    html("span", { class: "muted" }, `(${percent(accuracy.low)} to ${percent(accuracy.high)})`));
}

function drawVerdict(verdict) {
  Object.assign($("#verdict"), { hidden: !verdict, textContent: verdict?.text, className: verdict?.stop ? "stop" : "" });
}

function drawAgreement({ agreement, awaiting }) {
  $("#agreement").hidden = !agreement && !awaiting;
  fill($("#agreement .figure"), agreement?.kappa != null &&
    [html("strong", {}, agreement.kappa.toFixed(2)), " ", html("span", { class: "muted" }, "Cohen’s kappa")]);
  fill($("#agreement > .muted"),
    agreement && `Two people agreed on ${number(agreement.agreed)} of ${number(agreement.rows)} rows. `,
    awaiting > 0 && `Waiting for a second person: ${number(awaiting)}.`);
}

/** `hits` holds the position of each find among the `read`. */
function curve(hits, read) {
  const [left, right, top, bottom] = [34, 256, 10, 104];
  const x = (count) => left + ((right - left) * count) / read;
  const y = (count) => bottom - ((bottom - top) * count) / Math.max(hits.length, 1);
  const path = `M${left} ${bottom}${hits.map((at, k) => `L${x(at)} ${y(k)}L${x(at + 1)} ${y(k + 1)}`).join("")}H${right}`;
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  return svg("svg", { viewBox: "0 0 260 124", role: "img", "aria-label": `Found against read: ${hits.length} in ${read}` },
    svg("path", { class: "area", d: `${path}V${bottom}Z` }),
    svg("path", { class: "axes", d: `M${left} ${top}V${bottom}H${right}` }),
    svg("path", { class: "line", d: path }),
    hits.length > 0 && label(left - 5, top + 4, "end", number(hits.length)),
    label(left - 5, (top + bottom) / 2 + 4, "end", "found"),
    label(left - 5, bottom + 2, "end", "0"),
    label((left + right) / 2, bottom + 16, "middle", "read"),
    label(right, bottom + 16, "end", number(read)));
}
