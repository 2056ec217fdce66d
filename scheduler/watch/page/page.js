// Shows the data that came with the page, and on a live one keeps asking for more.

const live = document.body.dataset.mode === "live";

function show(data) {
  showSummary(data, null);
  showHistory(data);
  trainerList.show(data);
  showDrops(data);
  const source = !live ? "saved report" : data.now.status === "running" ? "live" : "this page is saved as report.html";
  fill(byId("footer"), `Flurry ${data.job.version} · ${source}`);
}

async function follow(data) {
  let heardAt = Date.now();
  let misses = 0;
  while (data.now.status === "running") {
    await new Promise((resolve) => setTimeout(resolve, misses > 10 ? 3000 : 800));
    try {
      const answer = await fetch("data.json", { signal: AbortSignal.timeout(8000) });
      if (!answer.ok) throw new Error(answer.statusText);
      data = await answer.json();
    } catch {
      if (++misses >= 2) showSummary(data, heardAt / 1000);
      continue;
    }
    heardAt = Date.now();
    misses = 0;
    show(data);
  }
}

// The system's theme, until the button is pressed. Storage may be forbidden to a file.
function startTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const stored = (action) => {
    try {
      return action(localStorage);
    } catch {
      return null;
    }
  };
  let chosen = stored((storage) => storage.getItem("flurry-theme"));
  const apply = () => (root.dataset.theme = chosen ?? (system.matches ? "dark" : "light"));
  system.addEventListener("change", apply);
  byId("theme").addEventListener("click", () => {
    chosen = root.dataset.theme === "dark" ? "light" : "dark";
    stored((storage) => storage.setItem("flurry-theme", chosen));
    apply();
  });
  apply();
}

startTheme();
const firstData = JSON.parse(byId("data").textContent);
show(firstData);
if (live) follow(firstData);
