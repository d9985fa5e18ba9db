// Draws each launch's timeline, and ties it to the source. Times are in cycles.
"use strict";

const GUTTER = 140, AXIS = 22, ROW = 19, CORE_GAP = 7;
const MOST_ARROWS = 250, LEAST_WINDOW = 20;
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const whole = number => Math.round(number).toLocaleString("en-US");

/** The data of `timeline.py`, as objects. */
function decode(data) {
  let y = AXIS;
  const rows = data.rows.map(([core, pipe], k) => {
    const isFirst = core !== data.rows[k - 1]?.[0];
    y += isFirst ? CORE_GAP + ROW : ROW;
    return { core, pipe, isFirst, y: y - ROW, spans: [] };
  });
  const lines = data.lines.map(([anchor, place]) => ({ anchor, place }));
  const spans = data.spans.map(([row, op, detail, line, start, busy, latency, isCritical]) => ({
    row: rows[row], op: data.texts[op], detail: data.texts[detail], line: lines[line],
    start, free: start + busy, done: start + busy + latency, isCritical, waits: [],
  }));
  const arrows = data.arrows.map(([source, target, wait, line, isBinding]) => ({
    source: spans[source], target: spans[target], wait: data.texts[wait], line: lines[line],
    isBinding,
  }));
  for (const span of spans) span.row.spans.push(span);
  for (const arrow of arrows) arrow.target.waits.push(arrow);
  const end = spans.reduce((latest, span) => Math.max(latest, span.done), LEAST_WINDOW);
  return { rows, spans, arrows, end, height: y + 4, megahertz: data.megahertz };
}

/** The picture of the time from `from` to `to`. */
class Chart {
  hovered = null;
  chosen = null;
  /** The anchors of the lines whose ops stand out. */
  lit = new Set();

  constructor(root) {
    Object.assign(this, decode(JSON.parse(root.querySelector("script").textContent)));
    [this.canvas, this.syncs, this.status] =
      ["canvas", "select", "output"].map(name => root.querySelector(name));
    this.pen = this.canvas.getContext("2d");
    this.canvas.style.height = `${this.height}px`;
    [this.from, this.to] = [0, this.end];
  }

  get scale() { return (this.width - GUTTER - 2) / (this.to - this.from); }
  x(time) { return GUTTER + (time - this.from) * this.scale; }
  time(x) { return this.from + (x - GUTTER) / this.scale; }
  isVisible(start, end) { return end >= this.from && start <= this.to; }

  show(from, length) {
    length = clamp(length, LEAST_WINDOW, this.end);
    this.from = clamp(from, 0, this.end - length);
    this.to = this.from + length;
    this.draw();
  }

  pan(share) { this.show(this.from + share * (this.to - this.from), this.to - this.from); }

  zoom(factor, at = (this.from + this.to) / 2) {
    const before = this.to - this.from, length = clamp(before / factor, LEAST_WINDOW, this.end);
    this.show(at - (at - this.from) * length / before, length);
  }

  /** The op under or just beside a point, or else the one whose latency is. */
  spanAt(x, y) {
    const row = this.rows.find(row => y >= row.y && y < row.y + ROW), time = this.time(x);
    if (!row?.spans.length || x < GUTTER) return null;
    const gap = span => Math.max(span.start - time, time - span.free);
    const nearest = row.spans.reduce((a, b) => gap(b) < gap(a) ? b : a);
    if (gap(nearest) * this.scale <= 3) return nearest;
    return row.spans.findLast(span => span.free <= time && time <= span.done) ?? null;
  }

  draw() {
    const { canvas, pen } = this, style = getComputedStyle(canvas);
    if (!(this.width = canvas.clientWidth)) return;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    this.colour = name => style.getPropertyValue(`--${name}`);
    this.drawFrame();
    pen.beginPath();
    pen.rect(GUTTER - 1, AXIS, this.width, this.height);
    pen.clip();
    const stands = span => !this.lit.size || this.lit.has(span.line.anchor);
    for (const row of this.rows) {
      const spans = row.spans.filter(span => this.isVisible(span.start, span.done));
      this.drawSpans(row, spans.filter(span => !stands(span)), 0.25);
      this.drawSpans(row, spans.filter(stands), 1);
    }
    const isCrowded = !this.drawArrows();
    pen.strokeStyle = this.colour("link");
    pen.lineWidth = 2;
    for (const span of [this.hovered, this.chosen].filter(Boolean)) {
      const [left, width] = this.extent(span.start, span.done);
      pen.strokeRect(left, span.row.y + 1, width, ROW - 2);
    }
    this.status.textContent = `cycles ${whole(this.from)} to ${whole(this.to)}`
      + (isCrowded ? "; zoom in to see the syncs" : "");
  }

  drawFrame() {
    const { pen, megahertz } = this, [faint, ink] = ["faint", "ink"].map(this.colour);
    this.rows.forEach((row, k) => {
      pen.fillStyle = this.colour("stripe");
      pen.fillRect(GUTTER, row.y + 1, this.width, ROW - 2);
      pen.fillStyle = ink;
      pen.textAlign = "left";
      if (row.isFirst) pen.fillText(row.core, 0, row.y + ROW / 2);
      pen.fillStyle = faint;
      pen.textAlign = "right";
      pen.fillText(row.pipe, GUTTER - 7, row.y + ROW / 2);
      pen.fillStyle = this.colour("rule");
      if (row.isFirst && k) pen.fillRect(0, row.y - (CORE_GAP + 1) / 2, this.width, 1);
    });
    pen.textAlign = "left";
    const least = 80 / this.scale / megahertz, power = Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map(each => each * 10 ** power).find(each => each >= least);
    for (let k = Math.ceil(this.from / megahertz / step); k * step * megahertz < this.to; k++) {
      const x = Math.round(this.x(k * step * megahertz));
      const label = `${+(k * step).toPrecision(12)} µs`;
      pen.fillStyle = this.colour("rule");
      pen.fillRect(x, 5, 1, this.height);
      pen.fillStyle = faint;
      if (x + 4 + pen.measureText(label).width < this.width) pen.fillText(label, x + 4, 12);
    }
  }

  /** The left edge and the width of a stretch of time, as far as it is in sight. */
  extent(start, end) {
    const left = Math.max(this.x(start), GUTTER - 4);
    const width = Math.min(this.x(end), this.width + 4) - left;
    return [left, width > 4 ? width - 1 : Math.max(width, 1)];
  }

  drawSpans(row, spans, opacity) {
    const { pen } = this;
    // Stretches that touch are joined, so that their overlap is no darker.
    const fill = (some, start, end, colour, alpha, top, height) => {
      [pen.fillStyle, pen.globalAlpha] = [this.colour(colour), alpha * opacity];
      let edge = 0;
      for (const span of some) {
        const [left, width] = this.extent(span[start], span[end]), from = Math.max(left, edge);
        if (left + width < edge + 0.5) continue;
        edge = left + width;
        pen.fillRect(from, row.y + top, edge - from, height);
      }
    };
    fill(spans.filter(span => span.done > span.free), "free", "done", row.pipe, 0.3, 2, ROW - 4);
    fill(spans, "start", "free", row.pipe, 1, 2, ROW - 4);
    fill(spans.filter(span => span.isCritical), "start", "done", "ink", 1, ROW - 4, 3);
    pen.fillStyle = this.colour("on-pipe");
    for (const span of spans) {
      const [left, width] = this.extent(span.start, span.free), x = Math.max(left, GUTTER) + 3;
      if (width > 24 && x + pen.measureText(span.op).width < left + width - 2) {
        pen.fillText(span.op, x, row.y + ROW / 2 - 0.5);
      }
    }
    pen.globalAlpha = 1;
  }

  /** Whether there was room for them. Those of the op or the line in hand come first. */
  drawArrows() {
    const mode = this.syncs.value, focus = [this.hovered, this.chosen];
    const visible = this.arrows.filter(each => this.isVisible(each.source.start, each.target.start));
    const own = visible.filter(each => focus.includes(each.source) || focus.includes(each.target));
    const wanted = visible.filter(each => (mode === "all" || mode === "binding" && each.isBinding)
      && (!this.lit.size || [each, each.source, each.target].some(
        ({ line }) => this.lit.has(line.anchor))));
    const fits = wanted.length <= MOST_ARROWS;
    for (const arrow of fits ? wanted : []) this.drawArrow(arrow, this.colour("faint"), 0.8);
    for (const arrow of own) this.drawArrow(arrow, this.colour("link"), 1.6);
    return fits;
  }

  drawArrow({ source, target, isBinding }, colour, thickness) {
    const { pen } = this, down = Math.sign(target.row.y - source.row.y);
    // A phased op starts before the one that it waits for is done.
    const x0 = this.x(Math.min(source.done, target.start)), y0 = source.row.y + ROW / 2;
    const x1 = this.x(target.start), y1 = target.row.y + ROW / 2 - down * 3;
    const angle = Math.atan2(y1 - y0, x1 - x0);
    [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [colour, colour, thickness];
    pen.setLineDash(isBinding ? [] : [3, 3]);
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    pen.setLineDash([]);
    pen.beginPath();
    pen.moveTo(x1, y1);
    for (const side of [angle - 0.45, angle + 0.45]) {
      pen.lineTo(x1 - 6 * Math.cos(side), y1 - 6 * Math.sin(side));
    }
    pen.fill();
  }
}

function describe(span) {
  const code = document.getElementById(span.line.anchor)?.querySelector(".code").textContent;
  const latency = span.done > span.free ? `, done ${whole(span.done - span.free)} later` : "";
  const waits = span.waits.slice(0, 4).map(({ source, wait, isBinding }) => ["div",
    `${isBinding ? "Held up by" : "Follows"} ${source.op} (${source.line.place}) through ${wait}`]);
  return [
    ["b", `${span.op} on ${span.row.pipe} of ${span.row.core}`],
    ["code", `${span.line.place}  ${code?.trim() ?? ""}`],
    ["div", span.detail],
    ["div", `≈ ${whole(span.free - span.start)} cycles from cycle ${whole(span.start)}${latency}`],
    ...waits,
    ["b", span.isCritical ? "On the critical path" : ""],
  ].map(([name, textContent]) => Object.assign(document.createElement(name), { textContent }));
}

/** Gives a chart its mouse and keys. `choose` is told of the op that the user picks, or of none. */
function control(root, chart, choose) {
  const { canvas } = chart, tooltip = root.querySelector(".tooltip");
  let drag = null;

  function hover(span, x, y) {
    if (span !== chart.hovered) {
      chart.hovered = span;
      tooltip.replaceChildren(...span ? describe(span) : []);
      chart.draw();
    }
    tooltip.hidden = !span;
    canvas.style.cursor = span ? "pointer" : "";
    if (!span) return;
    const box = canvas.getBoundingClientRect(), { offsetWidth, offsetHeight } = tooltip;
    const isLow = box.top + y + 18 + offsetHeight > innerHeight;
    tooltip.style.left = `${clamp(box.left + x + 12, 4, innerWidth - offsetWidth - 20)}px`;
    tooltip.style.top = `${box.top + y + (isLow ? -14 - offsetHeight : 18)}px`;
  }

  function step(by) {
    const path = chart.spans.filter(span => span.isCritical || span === chart.chosen);
    const next = chart.chosen ? path.indexOf(chart.chosen) + by
      : path.findIndex(span => span.start >= chart.from);
    const span = path[next], length = chart.to - chart.from;
    if (!span) return;
    if (!chart.isVisible(span.start, span.start)) chart.show(span.start - length / 3, length);
    choose(span, false);
    hover(span, chart.x(span.start), span.row.y + ROW / 2);
  }

  const keys = {
    "+": () => chart.zoom(2), "-": () => chart.zoom(1 / 2), "0": () => chart.show(0, chart.end),
    arrowleft: () => chart.pan(-0.2), arrowright: () => chart.pan(0.2),
    n: () => step(1), p: () => step(-1), escape: () => choose(null),
  };
  const aliases = { "=": "+", w: "+", s: "-", a: "arrowleft", d: "arrowright" };
  root.onkeydown = event => {
    const key = event.key.toLowerCase(), action = keys[aliases[key] ?? key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target === chart.syncs) return;
    event.preventDefault();
    hover(null);
    action();
  };
  for (const button of root.querySelectorAll("button")) button.onclick = keys[button.dataset.key];
  canvas.onpointerdown = event => {
    if (event.button) return;
    drag = { x: event.offsetX, from: chart.from, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
    if (!drag) return hover(chart.spanAt(x, y), x, y);
    if (!(drag.hasMoved ||= Math.abs(x - drag.x) > 3)) return;
    hover(null);
    chart.show(drag.from - (x - drag.x) / chart.scale, chart.to - chart.from);
  };
  canvas.onpointerup = event => {
    if (drag && !drag.hasMoved) choose(chart.spanAt(event.offsetX, event.offsetY));
    drag = null;
  };
  canvas.onpointercancel = () => { drag = null; };
  canvas.onpointerleave = canvas.onblur = () => hover(null);
  // A plain wheel is left to scroll the page.
  canvas.addEventListener("wheel", event => {
    const [dx, dy] = [event.deltaX, event.deltaY].map(each => event.deltaMode ? each * 30 : each);
    hover(null);
    if (event.ctrlKey || event.metaKey) {
      chart.zoom(2 ** clamp(-dy / 120, -1, 1), chart.time(Math.max(event.offsetX, GUTTER)));
    } else if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) {
      chart.pan((dx || dy) / chart.width);
    } else return;
    event.preventDefault();
  }, { passive: false });
  const redraw = () => chart.draw();
  chart.syncs.onchange = redraw;
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  new ResizeObserver(redraw).observe(canvas);
}

/** Ties the lines of a launch to its ops, both ways. */
function connect(article) {
  const root = article.querySelector(".timeline"), chart = root && new Chart(root);
  const listing = article.querySelector(".source .scrolls");

  function centre(row) {
    const offset = row.getBoundingClientRect().top - listing.getBoundingClientRect().top;
    listing.scrollTop += offset - Math.min(listing.clientHeight / 2, 110);
  }

  function mark(row, span = null) {
    listing.querySelector(".chosen")?.classList.remove("chosen");
    row?.classList.add("chosen");
    if (!chart) return;
    const anchors = new Set(row && !span ? [row.id, ...row.dataset.calls?.split(" ") ?? []] : []);
    const isDrawn = [...chart.spans, ...chart.arrows].some(each => anchors.has(each.line.anchor));
    [chart.lit, chart.chosen] = [isDrawn ? anchors : new Set(), span];
    chart.draw();
  }

  function reveal(row, scrollsPage = true) {
    if (!row) return;
    centre(row);
    if (scrollsPage) row.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  article.onclick = event => {
    const link = event.target.closest("a"), own = event.target.closest(".source tr[id]");
    if (link) event.preventDefault();
    if (own && (link || getSelection().isCollapsed)) {
      mark(own.matches(".chosen") && !chart?.chosen ? null : own);
    } else if (link) {
      const row = document.getElementById(link.getAttribute("href").slice(1));
      mark(row);
      reveal(row);
    }
  };
  if (chart) {
    control(root, chart, (span, scrollsPage) => {
      const row = span && document.getElementById(span.line.anchor);
      mark(row, span);
      reveal(row, scrollsPage);
    });
  }
  reveal(listing.querySelector(".costliest"), false);
}

const articles = [...document.querySelectorAll("article")], connected = new Set();
const links = [...document.querySelectorAll("nav a")];

function showLaunch(index) {
  articles.forEach((article, k) => { article.hidden = k !== index; });
  links.forEach((link, k) => link.closest("tr").classList.toggle("chosen", k === index));
  if (!connected.has(index)) connect(articles[index]);
  connected.add(index);
}

document.documentElement.classList.add("scripted");
links.forEach((link, k) => {
  link.closest("tr").onclick = event => { event.preventDefault(); showLaunch(k); };
});
if (articles.length) showLaunch(0);
