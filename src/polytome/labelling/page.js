const $ = id => document.getElementById(id);
const make = (tag, properties = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(child => child !== false));
  return element;
};
const percent = share => `${Number((100 * share).toFixed(share < 0.1 ? 1 : 0))}%`;
const counted = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;

const SKIPPED = "skipped", FOREIGN = "not one of these", POLL_MS = 1000, MOST_UNDONE = 60;
const HINTS = {
  groups: "Name each group of similar items. Click any item that does not belong, to leave it out.",
  next: "Correct any wrong guess, then confirm the page. Arrows or a click pick an item, Shift adds more, and a number sets the class.",
  random: "These are picked by chance. They teach less, but only such items can show how good the model is.",
  suspects: "The model disputes these labels. Correct any that are wrong, then confirm the page.",
  labelled: "The latest come first. Correct any that are wrong, then confirm the page.",
};
const NOTHING = {
  groups: "There are no groups to name.",
  next: "Every item has an answer.",
  random: "Every item has an answer.",
  suspects: "No label looks wrong so far. They are checked each time that the figures are updated.",
  labelled: "Nothing is labelled yet.",
};

// What this tab shows. It outlasts a reload, with any corrections that are not yet confirmed.
let page = { view: null, only: "", start: 0, total: 0, items: [], groups: [], picked: [0] };
let undone = [], state = null, busy = false, offline = false, drawnClasses = "";
const photos = new Map();

function say(id, message) {
  Object.assign($(id), { textContent: message, hidden: !message });
}

async function ask(path, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", body: body && JSON.stringify(body), headers });
  } catch {
    offline = true;
    throw new Error("Polytome is not answering, so this page is not saved. Start polytome label again, and carry on here.");
  }
  $("login").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "Wrong token." : "");
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? "Polytome failed. Its terminal says why.");
  return response;
}
const json = async (path, body) => (await ask(path, body)).json();

/** One change at a time, so that a key that is held down confirms nothing unseen. */
async function act(work) {
  if (busy) return;
  busy = true;
  say("problem", "");
  try {
    await work();
    await refresh();
  } catch (error) {
    say("problem", error.message);
  } finally {
    busy = false;
    draw();
  }
}

// Drawing

function picture(item, view, large) {
  const image = make("img", { alt: item.photos[view] ?? "No photo", title: item.photos[view] ?? "" });
  const path = `photo?${new URLSearchParams({ key: item.key, view, large })}`;
  // Fetched, as an image's own request could not carry the token.
  if (!photos.has(path)) photos.set(path, ask(path).then(r => r.blob()).then(URL.createObjectURL));
  photos.get(path).then(url => { image.src = url; }, () => { photos.delete(path); image.alt = `Cannot show ${image.alt}`; });
  for (const old of [...photos.keys()].slice(0, -300)) {
    photos.get(old).then(URL.revokeObjectURL, () => {});
    photos.delete(old);
  }
  return image;
}

function content(item, large = false) {
  const cell = ([name, value]) => make("span", {}, item.cells.length > 1 && make("small", {}, make("bdi", {}, name), " "), make("bdi", {}, value || "–"));
  return [
    item.photos.length > 0 && make("div", { className: "views" }, ...item.photos.map((_, view) => picture(item, view, large))),
    item.cells.length > 0 && make("p", { className: "cells" }, ...item.cells.map(cell)),
  ].filter(Boolean);
}

/** What confirming would record: a correction, or else the label so far, or else the guess. */
const answerOf = item => item.mark ?? (item.was ? { label: item.label, instead: item.label ? "" : item.was.slice(1, -1) } : item.guess ? { label: item.guess } : null);

const isUnguessed = () => page.items.length > 0 && !page.items.some(answerOf);

function card(item, index) {
  const answer = answerOf(item), isGuess = !item.mark && !item.was && answer;
  const kind = answer?.instead ? "aside" : item.mark ? "set" : "";
  const onclick = event => {
    const adds = event.shiftKey || event.ctrlKey || event.metaKey;
    page.picked = !adds ? [index] : page.picked.includes(index) ? page.picked.filter(n => n !== index) : [...page.picked, index];
    draw();
  };
  return make(
    "div", { className: "card", role: "option", ariaSelected: page.picked.includes(index), onclick },
    ...content(item),
    make("div", { className: `answer ${kind}` }, make("bdi", {}, answer?.label || answer?.instead || "?"), !!isGuess && make("small", {}, `${percent(item.confidence)} sure`)),
    page.view === "suspects" && make("div", { className: "rival" }, "Looks like ", make("bdi", {}, item.guess)),
  );
}

function group(own) {
  const member = item => {
    const element = make("div", { className: "card", role: "checkbox", tabIndex: -1, ariaChecked: !item.out }, ...content(item));
    element.onclick = () => { element.ariaChecked = !(item.out = !item.out); remember(); };
    return element;
  };
  const name = make("input", { placeholder: "Class", ariaLabel: "This group's class", maxLength: 200, required: true, autocomplete: "off", value: own.name ?? "" });
  name.setAttribute("list", "names");
  name.oninput = () => { own.name = name.value; remember(); };
  const onsubmit = event => { event.preventDefault(); act(() => nameGroup(own)); };
  return make(
    "div", { className: "group" },
    make("div", { className: `members ${own.items[0].photos.length ? "" : "rows"}` }, ...own.items.map(member)),
    make("form", { onsubmit }, name, make("button", {}, "Name this group")),
  );
}

function remember() {
  try {
    sessionStorage.setItem("page", JSON.stringify({ file: state.file, page, undone }));
  } catch {
    undone = undone.slice(-3); // Wide rows can fill the browser's store.
  }
}

function draw() {
  if (!state) return;
  const isGrid = page.view !== "groups", isEmpty = !page.items.length && !page.groups.length;
  for (const tab of document.querySelectorAll("nav button")) tab.ariaCurrent = tab.dataset.view === page.view;
  for (const each of document.querySelectorAll(".for-grid")) each.hidden = !isGrid || isEmpty;
  const waiting = "Looking at the first items. Groups will appear in a moment.";
  const place = page.view === "labelled" ? ` These are ${page.start + 1} to ${page.start + page.items.length} of ${page.total}.` : "";
  $("hint").textContent = isUnguessed() ? "There are no guesses yet. They appear once the model knows two classes and has looked at these items. You can label them meanwhile." : !isEmpty ? HINTS[page.view] + place : !isGrid && state.reading ? waiting : NOTHING[page.view];
  $("only").hidden = page.view !== "labelled";
  $("undo").disabled = !undone.length;
  $("grid").className = page.items[0]?.photos.length ? "" : "rows";
  $("grid").replaceChildren(...page.items.map(card));
  $("groups").replaceChildren(...page.groups.map(group));
  $("groups").querySelector("input")?.focus({ preventScroll: true });
  $("grid").children[page.picked.at(-1)]?.scrollIntoView({ block: "nearest" });
  remember();
}

function drawClasses() {
  const button = ({ name, count }, n) => make(
    "button", { onclick: () => mark({ label: name }) },
    n < 10 && make("kbd", {}, `${(n + 1) % 10}`), make("bdi", {}, name), make("span", { className: "aside" }, count.toLocaleString("en")),
  );
  const options = (...names) => names.map(name => new Option(name, name)), names = state.classes.map(each => each.name);
  $("classes").replaceChildren(...state.classes.map(button));
  $("names").replaceChildren(...options(...names));
  $("only").replaceChildren(new Option("All classes", ""), ...options(...names, `(${SKIPPED})`, `(${FOREIGN})`));
  $("only").value = page.only;
  $("rename").disabled = !names.length;
}

function drawFigures() {
  const f = state.figures, line = (...parts) => make("p", {}, ...parts), aside = text => make("p", { className: "aside" }, text);
  const figure = (share, words, ends) => line(make("b", {}, percent(share)), ` ${words} `, make("span", { className: "aside" }, `(${ends.map(percent).join(" to ")})`));
  const lines = !f ? [aside(state.fitting ? "Working that out…" : !state.can_draw ? "There are no figures yet. Items that a model chose, such as doubtful ones, teach it but cannot judge it." : "Figures appear once ten items of the random sample have labels. Each suggested page holds five.")] : [
    figure(f.accepted, "would be sorted alone", f.accepted_interval),
    f.error !== null && figure(f.error, "of those would be wrong", f.error_interval),
    figure(f.accuracy, "of all best guesses are right", f.accuracy_interval),
    aside(`From ${counted(f.items, "label")} that no model chose, with 95% intervals.${f.limit < 1 ? ` The limit on error is ${percent(f.limit)}.` : ""}${state.fitting ? " Updating…" : ""}`),
    ...f.advice.map(text => line(text)),
    f.advice.length > 0 && aside(state.can_draw ? "Random only adds such labels fastest." : "Those must come from another pile, as this one has no more to pick at random."),
    state.random_skipped > 0 && aside(`The figures leave out ${counted(state.random_skipped, "random item")} that you skipped. If they were hard ones, the figures flatter.`),
    state.random_foreign > 0 && aside(`They leave out ${counted(state.random_foreign, "random item")} of no class. To teach the model to put such items aside, give them a class, such as “other”.`),
  ];
  $("figures").replaceChildren(...lines.filter(Boolean));
  const reading = state.reading ? ` ${state.read.toLocaleString("en")} have been looked at so far.` : "";
  const unreadable = state.unreadable ? ` Left out ${counted(state.unreadable, "item")} that cannot be read. ${state.unreadable_examples.join(" ")}` : "";
  $("counts").textContent = `${counted(state.labelled, "label")} in ${state.file}, of which ${state.random} can judge. The pile has ${counted(state.items, "item")}.${reading}${unreadable}`;
}

async function refresh() {
  state = await json("state");
  if (offline) say("problem", "");
  offline = false;
  if (drawnClasses !== (drawnClasses = JSON.stringify(state.classes))) drawClasses();
  drawFigures();
  say("trouble", state.problems.join(" "));
  say("saved", state.saved && `Saved ${state.saved}. Use it with polytome predict or polytome serve, or certify it with polytome calibrate.`);
  Object.assign($("save"), { disabled: state.saving, textContent: state.saving ? "Saving…" : "Save the model" });
  $("n-suspects").textContent = state.suspects ? `(${state.suspects})` : "";
}

// Changes

async function show(view, only = "", start = 0) {
  const found = await json(`items?${new URLSearchParams({ view, only, start })}`);
  if (start && !found.items.length) return show(view, only);
  const groups = (found.groups ?? []).map(items => ({ items }));
  page = { view, only, start, total: found.total, items: found.items ?? [], groups, picked: [0] };
  $("only").value = only;
  scrollTo(0, 0);
}

function keep(step) {
  undone = [...undone.slice(1 - MOST_UNDONE), { step, page: structuredClone(page) }];
}

function mark(answer) {
  if (busy || !page.items.length || !page.picked.length) return;
  keep(null);
  for (const index of page.picked) page.items[index].mark = answer;
  page.picked = [Math.min(Math.max(...page.picked) + 1, page.items.length - 1)];
  draw();
}

async function send(answers) {
  const { step, clashes } = await json("answers", { answers, checked: page.view === "suspects" });
  keep(step);
  if (clashes) say("problem", `Another tab had answered ${counted(clashes, "item")} otherwise, and its answers are kept. You can change them under Labelled.`);
}

async function confirm() {
  const isReview = page.view === "labelled";
  const answers = page.items.filter(item => isReview ? item.mark : answerOf(item))
    .map(item => ({ key: item.key, guess: item.guess, was: item.was, ...answerOf(item) }));
  if (!answers.length && !isReview) throw new Error("No item here has a class yet. Pick an item, and give it one.");
  if (answers.length) await send(answers);
  await show(page.view, page.only, isReview ? page.start + page.items.length : 0);
}

/** A class that differs only in case is taken to be the one that is meant. */
async function classNamed(text) {
  const same = name => name.localeCompare(text.trim(), undefined, { sensitivity: "accent" }) === 0;
  const names = state.classes.map(each => each.name);
  return names.find(name => name === text) ?? names.find(same) ?? (await json("classes", { name: text })).name;
}

async function nameGroup(own) {
  const label = await classNamed(own.name);
  await send(own.items.filter(item => !item.out).map(({ key }) => ({ key, label })));
  page.groups = page.groups.filter(each => each !== own);
  if (!page.groups.length) await show("next");
}

async function undo() {
  const last = undone.at(-1);
  if (!last) return;
  try {
    if (last.step) await json("undo", { name: last.step });
    page = last.page;
  } finally {
    if (!offline) undone.pop();
  }
}

async function rename(name, to) {
  keep((await json("rename", { name, to })).step);
  await refresh();
  const now = await classNamed(to);
  for (const item of page.items) {
    for (const [own, field] of [[item, "guess"], [item, "label"], [item, "was"], [item.mark, "label"]]) {
      if (own?.[field] === name) own[field] = now;
    }
  }
}

function enlarge() {
  const item = page.items[page.picked.at(-1)];
  if (!item) return;
  $("close-up").replaceChildren(...content(item, true), make("p", { className: "aside" }, item.photos.join(", ")));
  $("close-up").showModal();
}

function move(event) {
  const across = getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
  const next = (page.picked.at(-1) ?? 0) + { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (next in page.items) page.picked = event.shiftKey ? [...page.picked.filter(n => n !== next), next] : [next];
  draw();
}

// Wiring

addEventListener("keydown", event => {
  const key = event.key.toLowerCase();
  if ($("close-up").open && key === " ") { event.preventDefault(); return $("close-up").close(); }
  if (key === "escape") return document.activeElement.blur();
  if (key === "z" && (event.ctrlKey || event.metaKey) && event.target.matches(".group input") && !event.target.value) return $("undo").click();
  if (event.target.closest("input, select, dialog") || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (event.target.closest("button") && ["enter", " "].includes(key)) return;
  const button = /^\d$/.test(key) ? $("classes").children[(Number(key) + 9) % 10] : $({ enter: "confirm", s: "skip", x: "foreign", z: "undo", " ": "zoom" }[key]);
  if (button && !button.hidden) { if (!event.repeat) button.click(); }
  else if (key === "n") $("name").focus();
  else if (key.startsWith("arrow") && page.items.length) move(event);
  else return;
  event.preventDefault();
});
// After a click, Enter must confirm the page, and not press that button again.
addEventListener("click", event => { if (event.detail) event.target.closest("button")?.blur(); });
for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => act(async () => {
  if (page.items.some(item => item.mark)) keep(null);
  await show(tab.dataset.view);
});
$("only").onchange = () => { $("only").blur(); act(() => show("labelled", $("only").value)); };
$("confirm").onclick = () => act(confirm);
$("undo").onclick = () => act(undo);
$("skip").onclick = () => mark({ instead: SKIPPED });
$("foreign").onclick = () => mark({ instead: FOREIGN });
$("zoom").onclick = enlarge;
$("close-up").onclick = () => $("close-up").close();
$("save").onclick = () => act(() => json("save", {}));
$("naming").onsubmit = async event => {
  event.preventDefault();
  let label;
  await act(async () => { label = await classNamed($("name").value); });
  if (!label) return;
  $("name").value = "";
  document.activeElement.blur();
  mark({ label });
};
$("rename").onclick = () => {
  $("old-name").replaceChildren(...state.classes.map(({ name }) => new Option(name, name)));
  $("new-name").value = $("renaming").returnValue = "";
  $("renaming").showModal();
};
$("renaming").onclose = () => {
  document.activeElement.blur();
  if ($("renaming").returnValue) act(() => rename($("old-name").value, $("new-name").value));
};
$("login").onsubmit = event => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value);
  say("problem", "");
};

async function begin() {
  const kept = JSON.parse(sessionStorage.getItem("page"));
  if (kept?.file === state.file && kept.page.view) ({ page, undone } = kept);
  else await show(state.classes.length ? "next" : "groups");
}

/** Only a page that has nothing to confirm is ever replaced by itself. */
function isOutdated() {
  if (page.view === "groups") return !page.groups.length && state.grouped;
  if (page.view === "suspects") return !page.items.length && state.suspects > 0;
  return state.guessing && isUnguessed();
}

for (;;) {
  try {
    if (!busy) await refresh();
    if (!page.view) await act(begin);
    else if (isOutdated() && $("problem").hidden && document.activeElement !== $("name")) await act(() => show(page.view));
  } catch (error) {
    say("problem", error.message);
  }
  await new Promise(resolve => setTimeout(resolve, POLL_MS));
}
