// Charts over rounds, in SVG: curves and stacked bars, with values under the pointer or the arrow keys.

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
}

const multiples = (first, last, step) => Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);

// An axis has ticks, a label for each, and the place of a value from 0 to 1.
function linearAxis(low, high, leastStep = 0) {
  if (!(high - low > Math.max(Math.abs(high) * 1e-6, 1e-290))) {
    const margin = Math.max(Math.abs(high) / 10, 1e-290);
    [low, high] = Math.abs(high) < 1e-290 ? [0, 1] : [low - margin, high + margin];
  }
  const step = Math.max(roundStep((high - low) / 5), leastStep);
  const ticks = multiples(Math.floor(low / step), Math.ceil(high / step), step);
  const size = Math.max(-ticks[0], ticks.at(-1));
  const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  const plain = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  const label = (value) =>
    value === 0 ? "0" : size >= 1e7 || size < 1e-4 ? exponential(value, 6) : value.toLocaleString("en-US", plain);
  return { ticks, label, place: (value) => (value - ticks[0]) / (ticks.at(-1) - ticks[0]) };
}

function logAxis(low, high) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const stride = Math.max(Math.ceil((last - first) / 5), 1);
  const powers = multiples(Math.floor(first / stride), Math.ceil(last / stride), stride).map((power) => 10 ** power);
  const all = last - first > 2 ? powers : powers.flatMap((power) => [power, 2 * power, 5 * power]);
  const ticks = all.filter((tick, i) => !(all[i + 1] <= low) && !(all[i - 1] >= high));
  const label = (value) => (value >= 1e6 || value < 1e-4 ? exponential(value, 0) : String(+value.toPrecision(1)));
  const [bottom, top] = [Math.log(ticks[0]), Math.log(ticks.at(-1))];
  return { ticks, label, place: (value) => (Math.log(value) - bottom) / (top - bottom) };
}

// The rounds that a point or bar of `width` rounds stands for.
const roundsAt = (index, width, rounds) => [index * width + 1, Math.min((index + 1) * width, rounds)];

class Chart {
  constructor(box) {
    this.box = box;
    this.picture = shape("svg", { "aria-hidden": "true" });
    this.marks = shape("svg", { "aria-hidden": "true" });
    this.tip = element("div", "tip");
    this.pointer = null; // pixels from the left
    this.stops = []; // where there are values to show: {x, rounds, rows}
    box.append(this.picture, this.marks, this.tip);
    box.tabIndex = 0;
    const follow = (event) => this.point(event.clientX - box.getBoundingClientRect().left);
    for (const type of ["pointermove", "pointerdown"]) box.addEventListener(type, follow);
    box.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.point(null));
    box.addEventListener("blur", () => this.point(null));
    box.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.draw()).observe(box);
  }

  show(content) {
    this.content = content;
    this.draw();
  }

  draw() {
    if (!this.content || !this.box.clientWidth) return;
    this.picture.replaceChildren();
    this.stops = this.plot(this.content);
    this.point(this.pointer);
  }

  add(tag, attributes, ...children) {
    this.picture.append(shape(tag, attributes, ...children));
  }

  // Draws the axes, and sets x and y, which turn a round and a value into pixels.
  frame(axis, firstRound, lastRound) {
    const left = 14 + 6.6 * Math.max(...axis.ticks.map((tick) => axis.label(tick).length), 4.6);
    const right = this.box.clientWidth - 8;
    const bottom = (this.bottom = this.box.clientHeight - 22);
    this.x = (round) => left + ((round - firstRound) / (lastRound - firstRound)) * (right - left);
    this.y = (value) => bottom - Math.min(Math.max(axis.place(value), 0), 1) * (bottom - 10);
    for (const tick of axis.ticks) {
      const y = this.y(tick);
      this.add("line", { class: "rule", x1: left, x2: right, y1: y, y2: y });
      this.add("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, axis.label(tick));
    }
    const step = Math.max(roundStep(((lastRound - firstRound) * 60) / Math.max(right - left, 60)), 1);
    for (const round of multiples(1, Math.floor(lastRound / step), step)) {
      const label = round >= 1e5 ? compact(round) : count(round);
      const x = Math.min(this.x(round), right + 14 - 3.3 * label.length);
      if (x - 3.3 * label.length > 35) this.add("text", { x, y: bottom + 18, "text-anchor": "middle" }, label);
    }
    this.add("text", { x: 0, y: bottom + 18 }, "round");
  }

  nearest() {
    const distance = (i) => Math.abs(this.stops[i].x - this.pointer);
    return this.stops.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0);
  }

  press(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    const next = this.pointer === null ? this.stops.at(-1) : this.stops[this.nearest() + move];
    if (next) this.point(next.x);
  }

  point(pointer) {
    this.pointer = pointer;
    const stop = pointer === null ? undefined : this.stops[this.nearest()];
    this.tip.hidden = !stop;
    this.marks.replaceChildren();
    if (!stop) return;
    const { x, rounds } = stop;
    this.marks.append(shape("line", { class: "cursor", x1: x, x2: x, y1: 6, y2: this.bottom }));
    const rows = stop.rows();
    for (const { tone, y } of rows.filter((row) => row.y !== undefined))
      this.marks.append(shape("circle", { class: `dot ${tone}`, cx: x, cy: y, r: 4.5 }));
    this.tip.replaceChildren(
      element("b", "", rounds[0] === rounds[1] ? `Round ${span(...rounds)}` : `Mean of rounds ${span(...rounds)}`),
      ...rows.map(({ tone, label, text }) =>
        element("div", "", element("span", tone ? `key ${tone}` : "", label), element("b", "", text))),
    );
    const beside = x > this.box.clientWidth / 2 ? x - this.tip.offsetWidth - 12 : x + 12;
    this.tip.style.left = `${Math.max(Math.min(beside, this.box.clientWidth - this.tip.offsetWidth), 0)}px`;
  }
}

const trace = (points) => points.map(([x, y], i) => `${i ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

// Content: {history, log, lines: [{label, tone, series}]}.
class CurveChart extends Chart {
  plot({ history, log, lines }) {
    const low = Math.max(Math.min(...lines.map(({ series }) => series.least.value), 1e300), -1e300);
    const high = Math.min(Math.max(...lines.map(({ series }) => series.most.value), -1e300), 1e300);
    const axis = log && low > 1e-290 && high > 2 * low ? logAxis(low, high) : linearAxis(low, high);
    this.frame(axis, 1, Math.max(history.rounds, 2));
    const rounds = (i) => roundsAt(i, history.width, history.rounds);
    const x = (i) => this.x((rounds(i)[0] + rounds(i)[1]) / 2);
    for (const { tone, series } of lines) {
      const along = (values) => values.flatMap((value, i) => (value === null ? [] : [[x(i), this.y(value)]]));
      const points = along(series.means);
      if (series.lows)
        this.add("path", { class: `range ${tone}`, d: trace([...along(series.highs), ...along(series.lows).reverse()]) });
      this.add("path", { class: `curve ${tone} ${points.length > 150 ? "dense" : ""}`, d: trace(points) });
      for (const [cx, cy] of points.length <= 24 ? points : points.slice(-1))
        this.add("circle", { class: `dot ${tone}`, cx, cy, r: 3.5 });
    }
    return lines[0].series.means.flatMap((_, i) => {
      const here = lines.filter(({ series }) => series.means[i] !== null);
      const rows = () =>
        here.map(({ label, tone, series: { means, lows, highs } }) => {
          const range = lows && lows[i] < highs[i] ? ` (${figure(lows[i])} to ${figure(highs[i])})` : "";
          return { label, tone, text: figure(means[i]) + range, y: this.y(means[i]) };
        });
      return here.length ? [{ x: x(i), rounds: rounds(i), rows }] : [];
    });
  }
}

// Content: {history, format, whole, parts: [{label, tone, means}]}. `whole` asks for whole-numbered ticks.
class BarChart extends Chart {
  // Merges points until each bar is a few pixels wide.
  group({ history, parts }) {
    const points = Math.ceil(history.rounds / history.width);
    const merged = Math.ceil(points / (this.box.clientWidth / 5));
    return Array.from({ length: Math.ceil(points / merged) }, (_, bar) => {
      const rounds = roundsAt(bar, merged * history.width, history.rounds);
      const values = parts.map(({ means }) =>
        means.slice(bar * merged, (bar + 1) * merged).reduce((sum, mean, i) => {
          const [first, last] = roundsAt(bar * merged + i, history.width, history.rounds);
          return sum + (mean * (last - first + 1)) / (rounds[1] - rounds[0] + 1);
        }, 0));
      return { rounds, values, total: values.reduce((a, b) => a + b, 0) };
    });
  }

  plot(content) {
    const { history, format, whole, parts } = content;
    const bars = this.group(content);
    // One stalled round must not flatten the rest, so it is cut off and marked.
    const totals = bars.map((bar) => bar.total).sort((a, b) => a - b);
    const usual = totals[Math.floor((totals.length - 1) * 0.9)];
    const top = bars.length >= 5 && totals.at(-1) > 4 * usual ? 1.5 * usual : totals.at(-1);
    const axis = { ...linearAxis(0, top * 0.9999, whole ? 1 : 0), label: format };
    this.frame(axis, 0.5, Math.max(history.rounds, 5) + 0.5);
    const outlines = parts.map(() => "");
    const stops = bars.map(({ rounds, values, total }) => {
      const [left, right] = [this.x(rounds[0] - 0.5), this.x(rounds[1] + 0.5)];
      const [x, half] = [(left + right) / 2, Math.min((right - left) * 0.4, 22)];
      let below = 0;
      values.forEach((value, i) => {
        outlines[i] += `M${x - half} ${this.y(below)}V${this.y((below += value))}H${x + half}V${this.y(below - value)}z`;
      });
      if (total > axis.ticks.at(-1) * 1.001) this.add("path", { class: "solid muted", d: `M${x - 4} 7l4-6 4 6z` });
      const rows = () => [
        ...parts.map(({ label, tone }, i) => ({ label, tone, text: format(values[i]) })).reverse(),
        { label: "total", text: format(total) },
      ];
      return { x, rounds, rows };
    });
    parts.forEach(({ tone }, i) => this.add("path", { class: `solid ${tone}`, d: outlines[i] }));
    return stops;
  }
}
