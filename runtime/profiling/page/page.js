// Gives each chart of `chart.js` its mouse and keys, and ties it to the source.

function describe(span) {
  const code = document.getElementById(span.line.anchor)?.querySelector(".code").textContent;
  const latency = span.done > span.free ? `, done ${whole(span.done - span.free)} later` : "";
  const waits = span.waits.slice(0, 4).map(({ source: { op, line }, wait, isBinding }) =>
    ["div", `${isBinding ? "Held up by" : "Follows"} ${op} (${line.place}) through ${wait}`]);
  return [
    ["b", `${span.op} on ${span.row.pipe} of ${span.row.core}`],
    ["code", `${span.line.place}  ${code?.trim() ?? ""}`],
    ["div", span.detail],
    ["div", `≈ ${whole(span.free - span.start)} cycles from ${whole(span.start)}${latency}`],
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
    const span = path[next];
    if (!span) return;
    if (!chart.isVisible(span.start, span.start)) chart.seek(span);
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
  redraw();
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
    const isOwn = each => anchors.has(each.line.anchor);
    const own = chart.spans.filter(isOwn).concat(chart.arrows.filter(isOwn).map(a => a.target));
    [chart.lit, chart.chosen] = [own.length ? anchors : new Set(), span];
    const isInSight = own.some(each => chart.isVisible(each.start, each.done));
    if (own.length && !isInSight) chart.seek(own[0]);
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
