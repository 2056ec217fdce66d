// The committed rounds: a card for each metric, and the charts of time and of cohorts.

const SPLIT_TONES = { train: "orange", validation: "teal", test: "blue" };
const ACTIVITY_TONES = {
  download: "teal", train: "blue", upload: "violet", aggregate: "rose", evaluate: "orange", waiting: "grey",
};

const findSeries = (history, group, name) => history.series.find((one) => one.group === group && one.name === name);
const totalOf = (history, name) => findSeries(history, "round", name)?.total ?? 0;

const isSecret = (job) => job.privacy?.level === "trainer";

class MetricCard {
  constructor(name) {
    this.log = false;
    this.toggle = button("chip", "log scale", () => {
      this.log = !this.log;
      this.show(this.history, this.lines);
    });
    this.legend = element("div", "legend");
    const box = element("div", "chart");
    const heading = element("div", "heading", element("h3", "", name || "(no name)"), this.toggle);
    this.card = element("div", "card", heading, this.legend, box);
    this.chart = new CurveChart(box);
  }

  show(history, lines) {
    Object.assign(this, { history, lines });
    const low = Math.min(...lines.map(({ series }) => series.least.value));
    this.toggle.hidden = !(low > 0 && lines.some(({ series }) => series.most.value > 2 * low));
    this.toggle.setAttribute("aria-pressed", this.log);
    fill(this.legend, ...lines.map(({ label, tone, series }) => legendKey(tone, label, figure(series.last.value))));
    this.chart.show({ history, lines, log: this.log });
  }
}

const metricCards = new Map();

function showMetrics(history, privacy) {
  const linesByName = new Map();
  for (const series of history.series.filter(({ group }) => group in SPLIT_TONES)) {
    const line = { label: series.group, tone: SPLIT_TONES[series.group], series };
    linesByName.set(series.name, [...(linesByName.get(series.name) ?? []), line]);
  }
  const scored = linesByName.size > 0;
  const epsilon = findSeries(history, "round", "epsilon");
  if (epsilon) linesByName.set("epsilon spent", [{ label: `for each ${privacy.level}`, tone: "violet", series: epsilon }]);
  for (const [name, { card }] of metricCards) {
    if (linesByName.has(name)) continue;
    card.remove();
    metricCards.delete(name);
  }
  for (const name of linesByName.keys()) {
    if (metricCards.has(name)) continue;
    metricCards.set(name, new MetricCard(name));
    byId("curves")[name === "loss" ? "prepend" : "append"](metricCards.get(name).card);
  }
  for (const [name, lines] of linesByName) metricCards.get(name).show(history, lines);
  const notes = [
    !history.rounds && "No round has been committed, so there are no curves.",
    history.rounds && !scored && !privacy && "The trainers have sent no metrics.",
    privacy && (privacy.test_metrics ? "Test metrics have no noise." : "Metrics stay at the sites, unless privacy.dp.test_metrics is set."),
    history.width > 1 && `Each point is the mean of ${count(history.width)} rounds, and the shade is their range.`,
    history.metrics_left_out && "There are more metrics than this page keeps; metrics.jsonl has them all.",
  ];
  fill(byId("curves-note"), ...notes.filter(Boolean).map((note) => `${note} `));
}

const timeChart = new BarChart(byId("time-chart"));
const cohortChart = new BarChart(byId("cohort-chart"));

function showTime(history) {
  const parts = Object.entries(ACTIVITY_TONES).flatMap(([label, tone]) => {
    const series = findSeries(history, "seconds", label);
    return series?.total > 0 ? [{ label, tone, means: series.means, total: series.total }] : [];
  });
  const whole = findSeries(history, "round", "seconds");
  const untimed = whole.means.map((mean, i) => (parts.some(({ means }) => means[i] !== null) ? 0 : mean));
  const rest = whole.total - parts.reduce((sum, { total }) => sum + total, 0);
  if (untimed.some(Boolean)) parts.push({ label: "not recorded", tone: "muted", means: untimed, total: rest });
  const share = (total) => (total < whole.total / 100 ? "<1%" : `${Math.round((100 * total) / whole.total)}%`);
  fill(byId("time-legend"), ...parts.map(({ label, tone, total }) => legendKey(tone, label, share(total))));
  timeChart.show({ history, parts, format: duration });
}

function showCohorts(history) {
  const parts = [
    { ...findSeries(history, "round", "trainers"), label: "counted", tone: "teal" },
    { ...findSeries(history, "round", "dropped"), label: "dropped", tone: "red" },
    { ...findSeries(history, "round", "passed_over"), label: "passed over", tone: "grey" },
  ].filter(({ means }) => means);
  fill(byId("cohort-legend"), ...parts.map(({ label, tone, total }) => legendKey(tone, label, count(total))));
  const format = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 2 });
  cohortChart.show({ history, parts, format, whole: true });
}

let chartedKey = "";

function showHistory({ job, history }) {
  const key = `${job.id} ${history.rounds} ${totalOf(history, "seconds")}`;
  if (key === chartedKey) return;
  chartedKey = key;
  showMetrics(history, job.privacy);
  byId("rounds").hidden = !findSeries(history, "round", "trainers");
  if (byId("rounds").hidden) return;
  showTime(history);
  showCohorts(history);
}
