// The charts: some lines, before a band of others and a shaded stretch.

const PALETTE = ["#2f6fe4", "#e8590c", "#12a06a", "#b545c9", "#0ca5c0", "#e0356b", "#7a9a01", "#7159e8", "#a9703a", "#1d7f86", "#d99100", "#8a8fd8"];
const BAND_EDGES = 5; // series that come before the lines

class Panel {
  heading = el("h3");
  element = el("div", null, this.heading);
  #tip = el("div.tip", { hidden: "" });
  plot = null;
  #key = null;

  /** If only the values have changed, the cursor stays where it is, and so does a zoom. */
  show(chart, panel, look) {
    Object.assign(this, { chart, panel, look });
    const { times } = chart.values, drawn = chart.streams.length;
    const data = [times, ...band(panel.lines.slice(drawn), times.length), ...panel.lines.slice(0, drawn), panel.dots ?? times.map(() => null)];
    const key = JSON.stringify([look, chart.streams, panel.title]);
    fill(this.heading, panel.title, el("small", null, panel.note));
    if (key === this.#key) {
      const { min, max } = this.plot.scales.x, [before] = this.plot.data;
      this.plot.setData(data, false);
      this.plot.setScale("x", min > before[0] || max < before.at(-1) ? { min, max } : { min: times[0], max: times.at(-1) });
      return;
    }
    this.plot?.destroy();
    this.#key = key;
    this.plot = new uPlot(this.#options(), data, this.element);
    this.plot.over.append(this.#tip);
    this.#tip.hidden = true;
  }

  remove() {
    this.plot.destroy();
    this.element.remove();
  }

  highlight(line) {
    this.plot.setSeries(line == null ? null : line + 1 + BAND_EDGES, { focus: true });
  }

  #options() {
    const { width, height, colours, lead } = this.look, none = { show: false };
    const axis = { stroke: colour("soft"), font: "11px system-ui, sans-serif", ticks: none, grid: { stroke: `${colour("band")}22`, width: 1 } };
    const xMarks = (plot) => marks(plot.scales.x.min, plot.scales.x.max, Math.max(2, width / 90));
    const line = (stroke, i) => ({ stroke, width: lead && i === 0 ? 2.2 : 1.3, points: { show: false, size: 3, fill: stroke, filter: lonePoints } });
    return {
      width,
      height,
      padding: [8, 22, 0, 0],
      legend: none,
      focus: { alpha: 0.2 },
      cursor: { y: false, points: none, focus: { prox: 8 }, sync: { key: "panels", scales: ["x", null] } },
      scales: { x: { time: false }, y: { range: (_, min, max) => uPlot.rangeNum(min, max, 0.04, false) } },
      axes: [
        { ...axis, size: 24, splits: (plot) => xMarks(plot).map(([ts]) => ts), values: (plot) => xMarks(plot).map(([, text]) => text) },
        { ...axis, size: 56, values: (_, splits) => splits.map((value) => short(value) + (this.panel.unit ?? "")) },
      ],
      series: [
        {},
        ...Array.from({ length: BAND_EDGES }, (_, i) => ({ stroke: i === 2 && this.look.shade === "alarm" ? colour("band") : "transparent", width: 1.5, points: none })),
        ...colours.map(line),
        { paths: () => null, points: { show: true, size: 6, fill: colour("ink"), stroke: colour("ink") } },
      ],
      bands: [[5, 1], [4, 2]].map((series) => ({ series, fill: `${colour("band")}30` })),
      hooks: { drawClear: [(plot) => this.#shade(plot)], draw: [(plot) => this.#limits(plot)], setCursor: [(plot) => this.#tell(plot)] },
    };
  }

  #shade(plot) {
    const { ctx, bbox } = plot, { shaded, values: { times } } = this.chart;
    const most = Math.max(...shaded.map(([, , size]) => size));
    const edge = (ts) => {
      const x = plot.valToPos((ts + (times[times.indexOf(ts) - 1] ?? ts)) / 2, "x", true); // halfway to the tick before
      return Math.round(Math.min(Math.max(x, bbox.left), bbox.left + bbox.width));
    };
    ctx.save();
    ctx.fillStyle = colour(this.look.shade);
    for (const [from, until, size] of shaded) {
      ctx.globalAlpha = this.look.shade === "alarm" ? 0.09 : 0.06 + (0.18 * size) / most;
      ctx.fillRect(edge(from), bbox.top, edge(until) - edge(from), bbox.height);
    }
    ctx.restore();
  }

  #limits(plot) {
    const { ctx, bbox, scales } = plot;
    ctx.save();
    Object.assign(ctx, { strokeStyle: colour("ink"), lineWidth: devicePixelRatio });
    ctx.setLineDash([6, 5]);
    ctx.beginPath();
    for (const limit of (this.panel.limits ?? []).filter((y) => scales.y.min <= y && y <= scales.y.max)) {
      ctx.moveTo(bbox.left, plot.valToPos(limit, "y", true));
      ctx.lineTo(bbox.left + bbox.width, plot.valToPos(limit, "y", true));
    }
    ctx.stroke();
    ctx.restore();
  }

  /** The time under the cursor, and the line that is nearest. */
  #tell(plot) {
    const { idx, left, top } = plot.cursor;
    this.#tip.hidden = idx == null || !plot.over.matches(":hover");
    if (this.#tip.hidden) return;
    const away = ([, value]) => Math.abs(plot.valToPos(value, "y") - top);
    const here = this.chart.streams.map((stream, i) => [stream, this.panel.lines[i][idx]]).filter(([, value]) => value != null);
    const [nearest] = here.sort((a, b) => away(a) - away(b));
    const told = nearest && el("div.cut", null, el("b", null, number(nearest[1]), this.panel.unit), " ", named(nearest[0]));
    fill(this.#tip, el("small", null, moment(plot.data[0][idx])), told);
    const isLeft = left < plot.over.clientWidth / 2;
    Object.assign(this.#tip.style, { left: `${left + (isLeft ? 10 : -10)}px`, translate: isLeft ? "0" : "-100%", width: "max-content" });
  }
}

const short = (value) => (Math.abs(value) >= 1e6 ? value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 }) : number(value));

/** Values between two gaps, which no line would show. */
function lonePoints(plot, series) {
  const line = plot.data[series];
  return [...line.keys()].filter((t) => line[t] != null && line[t - 1] == null && line[t + 1] == null);
}

class Charts {
  panels = [];
  #key = el("div.key");
  #parent;

  constructor(parent) {
    this.#parent = parent;
    parent.append(this.#key);
    const hover = (event) => this.panels.forEach((panel) => panel.highlight(lineOf(event)));
    const lineOf = (event) => (event.type === "pointerover" && event.target.closest("a") ? Number(event.target.closest("a").dataset.line) : null);
    for (const type of ["pointerover", "pointerleave"]) this.#key.addEventListener(type, hover);
  }

  /** `says` has the words for the `shade` and the `band`. With `lead`, the first line is the one that matters. */
  show(place, chart, panels, says, lead) {
    while (this.panels.length > panels.length) this.panels.pop().remove();
    if (!panels.length) return fill(this.#key);
    const isAlert = place.kind === "alert";
    const colours = isAlert ? [colour("alarm")] : [...(lead ? [colour("ink")] : []), ...PALETTE].slice(0, chart.streams.length);
    const height = Math.round(Math.max(180, Math.min((innerHeight - 350) / panels.length, 460)));
    const look = { of: href(place), width: this.#parent.clientWidth, height, colours, lead, shade: isAlert ? "alarm" : "shade" };
    panels.forEach((panel, i) => {
      this.panels[i] ??= new Panel();
      if (!this.panels[i].element.isConnected) this.#key.before(this.panels[i].element);
      this.panels[i].show(chart, panel, look);
    });
    const link = (stream, i) =>
      el("a", { href: streamHref(place.group, stream), "data-line": i }, el("i", { style: { background: colours[i] } }), el("bdi.cut", null, stream));
    fill(
      this.#key,
      chart.streams.map(link),
      chart.shaded.length > 0 && el("span", null, el(isAlert ? "i.shade.alarm" : "i.shade"), says.shade),
      chart.others.length > 0 && el("span", null, el("i.band"), `${says.band} (${isAlert ? "median, " : ""}middle 50% and 90%)`),
      panels[0].dots?.some((dot) => dot != null) && el("span", null, el("i.dot"), "expected"),
    );
  }
}
