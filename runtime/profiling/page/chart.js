// Draws a launch's timeline. Times are in cycles.
"use strict";

const GUTTER = 140, AXIS = 26, ROW = 19, CORE_GAP = 7;
const MOST_ARROWS = 400, LEAST_WINDOW = 20, BIN = 5;
/** A long timeline opens on about this many ops of its fullest pipe. */
const OPENING_SPANS = 64;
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
    const long = this.rows.filter(row => row.spans.length > 2 * OPENING_SPANS);
    const opening = Math.min(this.end, ...long.map(row => row.spans[OPENING_SPANS].start));
    [this.from, this.to] = [0, Math.max(opening, LEAST_WINDOW)];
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

  seek(span) { this.show(span.start - (this.to - this.from) / 3, this.to - this.from); }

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
    let isDense = false;
    for (const row of this.rows) {
      const spans = row.spans.filter(span => this.isVisible(span.start, span.done));
      const draw = spans.length * 3 > this.width - GUTTER ? this.drawDensity : this.drawSpans;
      isDense ||= draw === this.drawDensity;
      draw.call(this, row, spans.filter(span => !stands(span)), 0.25);
      draw.call(this, row, spans.filter(stands), 1);
    }
    const isCrowded = !this.drawArrows();
    pen.strokeStyle = this.colour("link");
    pen.lineWidth = 2;
    for (const span of [this.hovered, this.chosen].filter(Boolean)) {
      const [left, width] = this.extent(span.start, span.done);
      pen.strokeRect(left, span.row.y + 1, width, ROW - 2);
    }
    this.status.textContent = `cycles ${whole(this.from)} to ${whole(this.to)}`
      + (this.to - this.from < this.end - 1 ? ` of ${whole(this.end)}` : "")
      + (isDense ? "; heights show how busy a pipe is" : "")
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
    // Which part of the whole is in sight.
    const track = this.width - GUTTER, thumb = track * (this.to - this.from) / this.end;
    pen.fillRect(GUTTER, 1, track, 4);
    pen.fillStyle = faint;
    pen.fillRect(GUTTER + track * this.from / this.end, 1, Math.max(thumb, 2), 4);
    pen.textAlign = "left";
    pen.fillText("since the cores start", 0, 18);
    const least = 80 / this.scale / megahertz, power = Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map(each => each * 10 ** power).find(each => each >= least);
    for (let k = Math.ceil(this.from / megahertz / step); k * step * megahertz < this.to; k++) {
      const x = Math.round(this.x(k * step * megahertz));
      const label = `${+(k * step).toPrecision(12)} µs`;
      pen.fillStyle = this.colour("rule");
      pen.fillRect(x, 11, 1, this.height);
      pen.fillStyle = faint;
      if (x + 4 + pen.measureText(label).width < this.width) pen.fillText(label, x + 4, 18);
    }
  }

  /** The left edge and the width of a stretch of time, as far as it is in sight. */
  extent(start, end) {
    const left = Math.max(this.x(start), GUTTER - 4);
    const width = Math.min(this.x(end), this.width + 4) - left;
    return [left, width > 4 ? width - 1 : Math.max(width, 1)];
  }

  /** Fills each stretch, but not again where the one before has, which would look darker. */
  fill(stretches, colour, opacity, top, height) {
    [this.pen.fillStyle, this.pen.globalAlpha] = [this.colour(colour), opacity];
    let edge = 0;
    for (const [start, end] of stretches) {
      const [left, width] = this.extent(start, end), from = Math.max(Math.round(left), edge);
      edge = Math.max(Math.round(left + width), edge);
      if (edge > from) this.pen.fillRect(from, top, edge - from, height);
    }
    this.pen.globalAlpha = 1;
  }

  drawCritical(row, spans, opacity) {
    const path = spans.filter(span => span.isCritical).map(span => [span.start, span.done]);
    this.fill(path, "ink", opacity, row.y + ROW - 4, 3);
  }

  drawSpans(row, spans, opacity) {
    const { pen } = this, late = spans.filter(span => span.done > span.free);
    const box = [row.y + 2, ROW - 4];
    this.fill(late.map(span => [span.free, span.done]), row.pipe, 0.3 * opacity, ...box);
    this.fill(spans.map(span => [span.start, span.free]), row.pipe, opacity, ...box);
    this.drawCritical(row, spans, opacity);
    [pen.fillStyle, pen.globalAlpha] = [this.colour("on-pipe"), opacity];
    for (const { op, start, free } of spans) {
      const [left, width] = this.extent(start, free), x = Math.max(left, GUTTER) + 3;
      const fits = text => x + pen.measureText(text).width < left + width - 1;
      const label = width > 24 && [op, op.replace(/^pl\./, ""), `${op.slice(0, 6)}…`].find(fits);
      if (label) pen.fillText(label, x, row.y + ROW / 2 - 0.5);
    }
    pen.globalAlpha = 1;
  }

  /** Ops that are too narrow to tell apart, as bars whose height is how busy the pipe is. */
  drawDensity(row, spans, opacity) {
    const { pen } = this, bins = new Float64Array(Math.ceil(this.width / BIN));
    for (const span of spans) {
      const [left, right] = [span.start, span.free].map(
        time => clamp(this.x(time) / BIN, 0, bins.length));
      for (let k = Math.floor(left); k < right; k++) {
        bins[k] += Math.min(right, k + 1) - Math.max(left, k);
      }
    }
    [pen.fillStyle, pen.globalAlpha] = [this.colour(row.pipe), opacity];
    bins.forEach((busy, k) => {
      const height = busy && Math.max(busy * (ROW - 6), 1);
      pen.fillRect(k * BIN, row.y + ROW - 4 - height, BIN, height);
    });
    this.drawCritical(row, spans, opacity);
  }

  /** Whether there was room for them. Those of the op or the line in hand come first. */
  drawArrows() {
    const mode = this.syncs.value, focus = [this.hovered, this.chosen];
    const visible = this.arrows.filter(
      ({ source, target }) => this.isVisible(source.start, target.start));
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
