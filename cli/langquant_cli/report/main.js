// Holds the reader's place, a branch and a version on it, and joins the controls to the views.

let branch = branches.find(({ name }) => name === report.current);
let version = branch.line.at(-1);

const slider = byId("slider");
const chart = new Chart((turn) => goTo(atTurn(branch, turn)));
const lives = new Lives(goTo);

function goTo(target) {
  if (!target) return;
  version = target;
  slider.value = version.depth;
  slider.ariaValueText = byId("place").textContent = `Version ${version.number} · turn ${count(version.turn)}`;
  showFigures(branch, version);
  chart.mark(version);
  lives.show(branch, version);
  showVersion(branch, version);
  if (branches.length > 1) showSides(branch, version, branches[byId("rival").value]);
}

/** Keeps the turn, so that going from branch to branch compares them. */
function enter(target) {
  const rival = branches[byId("rival").value];
  const others = branches.filter((other) => other !== target);
  const place = version === branch.line.at(-1) ? target.line.at(-1) : atTurn(target, version.turn);
  offer(byId("rival"), others, [rival, branch].find((other) => others.includes(other)));
  branch = target;
  slider.max = branch.line.length - 1;
  chart.draw(branch);
  goTo(place);
}

function offer(select, choices, chosen) {
  fill(select, choices.map((choice) => new Option(choice.name, branches.indexOf(choice), false, choice === chosen)));
}

function redraw() {
  chart.draw(branch);
  goTo(version);
}

slider.addEventListener("input", () => goTo(branch.line[slider.value]));
byId("earlier").addEventListener("click", () => goTo(version.parent));
byId("later").addEventListener("click", () => goTo(branch.line[version.depth + 1]));
byId("branch").addEventListener("change", (event) => enter(branches[event.target.value]));
byId("rival").addEventListener("change", () => goTo(version));
byId("zoom").addEventListener("change", redraw);
addEventListener("resize", redraw);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});

byId("branches").hidden = byId("other-key").hidden = branches.length < 2;
byId("transcript-key").hidden = !report.counted;
offer(byId("branch"), branches, branch);
showMeasures();
enter(branch);
