// The top of the page: the job's state, whom it awaits, its progress and its headline figures.

function listTrainers(rows, total) {
  const ids = rows.slice(0, 8).map(({ id }) => id).join(", ");
  return `trainer${total > 1 ? "s" : ""} ${ids}${total > Math.min(rows.length, 8) ? ` (${count(total)} in all)` : ""}`;
}

// Why a running job is not getting on, as [title, text]; or nothing.
function holdUp(data) {
  const { job, now } = data;
  if (now.awaited) {
    const limits = [
      now.starts_in !== null && `The job goes on regardless in ${roughly(now.starts_in)}.`,
      now.gives_up_in !== null && `The scheduler gives up in ${roughly(now.gives_up_in)}; the job can then be resumed.`,
    ];
    return [`Waiting for ${now.awaited}.`, limits.find(Boolean) ?? ""];
  }
  if (now.round_seconds === null) return null;
  if (now.servers < job.servers) return [`${plural(job.servers - now.servers, "server")} of ${job.servers} fell silent.`, ""];
  const open = trainerRows(data).filter(({ awaited }) => awaited);
  const silent = open.filter(({ state }) => state === "silent");
  if (silent.length) {
    const heard = Math.min(...silent.map(({ since }) => since));
    return [`Waiting for ${listTrainers(silent, silent.length)}.`, `Nothing has been heard for ${roughly(heard)}.`];
  }
  if (!open.length || now.pace === null || now.phase_seconds < Math.max(2 * now.pace, 5)) return null;
  const text = `This round has taken ${roughly(now.round_seconds)}, where ${duration(now.pace)} is usual.`;
  return [`Waiting for ${listTrainers(open, now.cohort - now.done)}.`, text];
}

// The job's condition: {label, tone}, and a banner's title and text if there is more to say.
function condition(data, lostAt) {
  const { now } = data;
  if (lostAt) {
    const text = `This is how it stood at ${clock(lostAt)}. If the job has ended, report.html in its folder has the rest. ` +
      "If it is resumed at this address, the page carries on.";
    return { label: "Disconnected", tone: "amber", title: "The scheduler does not answer.", text };
  }
  const { verdict } = data.history;
  if (now.status === "finished") return { label: "Finished", tone: "green", title: verdict && "The job stopped by its rule:", text: verdict && `${verdict}.` };
  if (now.status === "failed") return { label: "Failed", tone: "red", title: "The job failed:", text: now.message };
  if (now.status === "stopped") return { label: "Stopped", tone: "amber", title: "The job is paused:", text: now.message };
  const [title, text] = holdUp(data) ?? [];
  return title ? { label: "Waiting", tone: "amber", title, text } : { label: "Running", tone: "blue" };
}

function showProgress({ job, now, history }, tone) {
  const running = now.status === "running";
  const inRound = running && now.round_seconds !== null;
  const finished = running ? now.finished : history.rounds;
  const rounds = Math.max(job.rounds, finished);
  fill(byId("round"), inRound ? `Round ${count(now.round)} of ${count(rounds)}` : `${count(finished)} of ${plural(rounds, "round")}`);
  const counted = now.phase === "training" || now.phase === "evaluating";
  const tally = counted && now.cohort ? `: ${count(now.done)} of ${plural(now.cohort + now.dropped, "trainer")} done` : "";
  fill(byId("phase"), running ? capital(now.phase) + tally + (tally && now.dropped ? `, ${count(now.dropped)} dropped` : "") : `Ended ${clock(now.time, true)}`);
  const part = !inRound ? 0 : now.phase === "training" ? (0.9 * now.done) / (now.cohort + now.dropped || 1) : 0.9;
  const percent = now.status === "finished" && history.verdict ? 100 : (100 * (finished + part)) / rounds;
  byId("progress").className = `track ${tone}`;
  byId("progress").setAttribute("aria-valuenow", Math.floor(percent));
  byId("progress").firstChild.style.width = `${percent}%`;
}

// A user's own metric may be better either way, so it gets its range.
function metricTile({ group, name, last, least, most }) {
  const best = /loss|error|mae|mse|perplexity/i.test(name) ? least : /acc|recall|precision|mrr|^map|auc|f1/i.test(name) && most;
  const note = best ? `best ${figure(best.value)}, round ${count(best.round)}` : `${figure(least.value)} to ${figure(most.value)}`;
  return [`${capital(group)} ${name}`, figure(last.value), note];
}

function privacyTile({ epsilon, budget, delta }) {
  return ["Epsilon spent", figure(epsilon), `${budget ? `of ${budget}, ` : ""}at delta ${exponential(delta, 3)}`];
}

function tiles({ job, now, history }) {
  const running = now.status === "running";
  const [up, down, seconds] = ["bytes_up", "bytes_down", "seconds"].map((name) => totalOf(history, name));
  const left = now.seconds_left;
  const open = !isSecret(job);
  const away = ["silent", "lost", "absent", "refused"].reduce((sum, state) => sum + now.states[state], 0);
  const drops = totalOf(history, "dropped");
  const metrics = new Set([
    findSeries(history, "test", history.leading) ?? history.series.find(({ group, name }) => group === "train" && name !== "loss"),
    findSeries(history, "test", "loss") ?? findSeries(history, "train", "loss"),
  ]);
  const { best } = history;
  const chosen = best && (best.group !== "test" || history.verdict); // otherwise the first tile says it
  const pace = history.rounds ? `${duration(seconds / history.rounds)} a round` : "";
  return [
    ...[...metrics].filter(Boolean).map(metricTile),
    chosen && ["Best model", `Round ${count(best.round)}`, `by ${best.group} ${best.name}`],
    job.privacy && privacyTile(job.privacy),
    running && ["Time left", roughly(left), left === null ? "not known yet" : `until about ${clock(now.time + left, left > 43200)}`],
    ["Time in rounds", running && now.round ? roughly(seconds + now.round_seconds) : duration(seconds), pace],
    running
      ? ["Trainers present", `${count(job.trainers - away)}${away ? ` of ${count(job.trainers)}` : ""}`, open ? `${plural(drops, "drop")} so far` : "cohorts are secret"]
      : open && ["Updates", count(totalOf(history, "trainers")), plural(drops, "drop")],
    open && ["Traffic", bytes(up + down), `${bytes(up)} up, ${bytes(down)} down`],
  ].filter(Boolean);
}

function showSummary(data, lostAt) {
  const { job, now, history } = data;
  const { label, tone, title, text } = condition(data, lostAt);
  document.title = `${label === "Running" ? `${now.finished}/${job.rounds}` : label} · ${job.name} · Flurry`;
  document.body.classList.toggle("gone", Boolean(lostAt));
  fill(byId("name"), job.name);
  const sampled = job.per_round < job.trainers ? [`${count(job.per_round)} a round`] : [];
  const trainers = [plural(job.trainers, job.virtual ? "virtual trainer" : "trainer"), ...sampled];
  const model = job.model === job.name ? [] : [`${job.model} model`];
  const facts = [...model, `${compact(job.parameters)} parameters`, ...trainers, plural(job.servers, "server")];
  fill(byId("about"), facts.map((fact) => fact.replaceAll(" ", "\u00a0")).join(" · "));
  byId("status").className = `pill ${tone}`;
  fill(byId("status"), label);
  Object.assign(byId("banner"), { hidden: !title, className: `banner ${tone}` });
  fill(byId("banner-title"), title ?? "");
  fill(byId("banner-text"), text ?? "");
  showProgress({ job, now, history }, tone);
  fill(byId("tiles"), ...tiles(data).map(([name, value, note]) =>
    element("div", "", element("dt", "", name), element("dd", "value", value), element("dd", "note", note))));
}
