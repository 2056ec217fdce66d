// The tables of trainers and of drops.

// A column is {key, title, kind, cell, hint}. It sorts by row[key]; `cell` gives what is shown.
class Table {
  constructor(box, sortKey, descending) {
    Object.assign(this, { sortKey, descending, page: 0, titles: "" });
    this.head = element("tr");
    this.body = element("tbody");
    this.note = element("span", "note");
    this.turns = [-1, 1].map((by) =>
      button("chip", by < 0 ? "Previous" : "Next", () => {
        this.page += by;
        this.draw();
      }));
    this.scroll = element("div", "scroll", element("table", "", element("thead", "", this.head), this.body));
    box.append(this.scroll, element("div", "pager", this.note, ...this.turns));
  }

  show(columns, rows, remark) {
    Object.assign(this, { columns, rows, remark });
    const titles = JSON.stringify(columns.map(({ title }) => title));
    if (titles !== this.titles) this.head.replaceChildren(...columns.map((column) => this.heading(column)));
    this.titles = titles;
    this.draw();
  }

  heading({ key, title, kind, hint }) {
    const sort = button("", title, () => {
      this.descending = this.sortKey === key ? !this.descending : !kind;
      this.sortKey = key;
      this.page = 0;
      this.draw();
    });
    sort.title = hint ?? title;
    return element("th", kind, sort);
  }

  // Rows without a value go last either way.
  compare(a, b) {
    const [x, y] = [a[this.sortKey], b[this.sortKey]];
    const blank = (value) => value === null || value === "";
    return blank(x) - blank(y) || ((x > y) - (x < y)) * (this.descending ? -1 : 1) || a.id - b.id;
  }

  draw() {
    const PAGE = 20;
    const { columns, rows } = this;
    const pages = Math.ceil(rows.length / PAGE);
    this.page = Math.max(Math.min(this.page, pages - 1), 0);
    columns.forEach(({ key }, i) => {
      const heading = this.head.children[i];
      if (key === this.sortKey) heading.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    });
    const first = this.page * PAGE;
    const shown = rows.sort((a, b) => this.compare(a, b)).slice(first, first + PAGE);
    const cells = (row) => columns.map(({ key, kind, cell }) => element("td", kind, ...[cell(row[key], row)].flat()));
    fill(this.body, ...shown.map((row) => element("tr", "", ...cells(row))));
    this.scroll.hidden = rows.length === 0;
    this.turns.forEach((turn, i) => {
      turn.hidden = pages < 2;
      turn.disabled = this.page === (i ? pages - 1 : 0);
    });
    const place = pages > 1 ? `${span(first + 1, first + shown.length)} of ${count(rows.length)}. ` : "";
    fill(this.note, ...[place, this.remark].filter(Boolean));
    this.note.parentNode.hidden = !place && !this.remark;
  }
}

// Each state's tone and meaning.
const STATES = {
  downloading: ["teal", "Fetching the model"],
  training: ["blue", "Training on its own data"],
  evaluating: ["orange", "Scoring the new model"],
  uploading: ["violet", "Sending its update"],
  saving: ["teal", "Saving the finished model"],
  queued: ["muted", "Waiting for its turn to transfer"],
  done: ["green", "Has done its part"],
  idle: ["muted", "Has no part in this phase"],
  empty: ["muted", "Has no samples"],
  silent: ["amber", "Has missed heartbeats"],
  dropped: ["red", "Dropped from this phase"],
  lost: ["red", "Was connected, and is gone"],
  absent: ["amber", "Has not connected"],
  refused: ["red", "Revoked, or claims too many samples"],
};

function trainerRows({ trainers: { fields, rows } }) {
  return rows.map((row) => Object.fromEntries(fields.map((field, i) => [field, row[i]])));
}

// For text that its cell may cut short.
const clipped = (text) => Object.assign(element("span", "", text), { title: text });

function stateCell(state, since) {
  const label = element("span", `state ${STATES[state][0]}`, state);
  label.title = STATES[state][1];
  return since >= 2 ? [label, element("span", "note", ` ${roughly(since)}`)] : label;
}

function speedCell(speed, fastest) {
  if (speed === null) return NONE;
  const bar = element("span");
  bar.style.width = `${(100 * speed) / fastest || 0}%`;
  return [compact(speed), element("span", "meter", bar)];
}

function trainerColumns({ now, history }, rows) {
  const fastest = Math.max(...rows.map(({ speed }) => speed));
  const has = (key) => rows.some((row) => row[key] !== null && row[key] !== "");
  const running = now.status === "running";
  const problem = (reason, { reason_round: round }) => clipped(reason && round ? `Round ${count(round)}: ${reason}` : reason);
  return [
    { key: "id", title: "Id", kind: "words", cell: String },
    { key: "state", title: running ? "State" : "Last state", kind: "words", cell: (state, row) => stateCell(state, running && row.since) },
    { key: "samples", title: "Samples", cell: (samples, row) => (samples || row.state === "empty" ? count(samples) : NONE) },
    { key: "updates", title: "Updates", cell: count, hint: "Rounds in which its update counted" },
    { key: "drops", title: "Drops", cell: count, hint: "Rounds that it was dropped from" },
    { key: "speed", title: "Samples/s", cell: (speed) => speedCell(speed, fastest), hint: "When it last trained" },
    { key: "seconds", title: "Train time", cell: duration, hint: "When it last trained" },
    { key: "loss", title: "Train loss", cell: figure, hint: "When it last trained" },
    { key: "score", title: `Test ${history.leading}`, cell: figure, hint: `The last ${history.leading} on its own test data` },
    { key: "epsilon", title: "Epsilon", cell: figure, hint: "The privacy that it has spent" },
    { key: "up", title: "Sent", cell: bytes },
    { key: "down", title: "Received", cell: bytes },
    { key: "device", title: "Device", kind: "words", cell: clipped },
    { key: "reason", title: "Last problem", kind: "words", cell: problem },
  ].filter(({ key }) => key === "id" || has(key));
}

class TrainerList {
  constructor() {
    this.table = new Table(byId("trainers"), "id", false);
    this.state = "";
    this.seen = new Set();
    this.chips = new Map(["", ...Object.keys(STATES)].map((state) => [state, button("chip", "", () => this.filter(state))]));
    byId("states").append(...this.chips.values());
    byId("search").addEventListener("input", () => this.filter(this.state));
  }

  filter(state) {
    this.state = state;
    this.table.page = 0;
    this.show(this.data);
  }

  // A number or a range such as 10-19 picks ids. Anything else is sought in the text.
  matcher() {
    const sought = byId("search").value.trim().toLowerCase();
    const ids = /^(\d+)(?:\s*-\s*(\d+))?$/.exec(sought);
    if (ids) return ({ id }) => id >= ids[1] && id <= (ids[2] ?? ids[1]);
    return ({ state, device, reason }) => [state, device, reason].some((text) => text.toLowerCase().includes(sought));
  }

  show(data) {
    this.data = data;
    for (const [state, chip] of this.chips) {
      const number = state ? data.now.states[state] : data.job.trainers;
      // While the job runs, a chip stays once it has come, so that the rest do not move under the pointer.
      if (number > 0) this.seen.add(state);
      chip.hidden = number === 0 && state !== this.state && !(this.seen.has(state) && data.now.status === "running");
      chip.setAttribute("aria-pressed", state === this.state);
      fill(chip, element("span", state && `key ${STATES[state][0]}`, `${state || "all"} ${count(number)}`));
    }
    const all = trainerRows(data);
    const rows = all.filter(({ state }) => !this.state || state === this.state).filter(this.matcher());
    const remarks = [
      all.length > 0 && rows.length === 0 && "No trainer matches.",
      all.length < data.job.trainers && !isSecret(data.job) && `The table holds the ${plural(all.length, "trainer")} last at work.`,
    ];
    this.table.show(trainerColumns(data, all), rows, remarks.filter(Boolean).join(" "));
  }
}

const trainerList = new TrainerList();
const dropTable = new Table(byId("drops"), "last", true);

// A trainer that went between two tasks was dropped from neither, so only its own row knows why it is away.
function withCauses(drops, trainers) {
  const untold = new Map(trainers.filter(({ reason }) => reason).map((trainer) => [trainer.id, trainer]));
  for (const { id, reason, last } of drops) {
    if (untold.get(id)?.reason === reason && untold.get(id).reason_round <= last) untold.delete(id);
  }
  return drops.map((drop) => {
    const trainer = drop.reason === "not connected" && untold.get(drop.id);
    if (!trainer || trainer.reason_round > drop.first) return drop;
    return { ...drop, reason: `${drop.reason} (last problem: ${trainer.reason})` };
  });
}

function showDrops(data) {
  const { history } = data;
  const trainers = trainerRows(data);
  const uncommitted = trainers
    .filter(({ reason, reason_round }) => reason && reason_round > history.rounds)
    .map(({ id, reason, reason_round }) => ({ id, reason, first: reason_round, last: reason_round, test: null }));
  const drops = withCauses([...uncommitted, ...history.drops], trainers);
  const phase = (test) => (test === null ? "not committed" : test ? "evaluation" : "training");
  const columns = [
    { key: "last", title: "Rounds", kind: "words", cell: (last, { first }) => span(first, last) },
    { key: "id", title: "Trainer", kind: "words", cell: String },
    { key: "test", title: "From", kind: "words", cell: phase },
    { key: "reason", title: "Reason", kind: "prose", cell: String },
  ];
  const remark = history.drops_left_out ? "These are the latest; metrics.jsonl has them all." : "";
  dropTable.show(columns, drops, drops.length ? remark : isSecret(data.job) ? "Cohorts are secret in this job." : "No trainer has been dropped.");
}
