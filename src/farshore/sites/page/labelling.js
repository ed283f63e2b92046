const task = JSON.parse($("task").textContent), count = task.rows.length, store = new Store(task.id, task.question);
const [INPUT, LABEL, PREDICTION, SAMPLE] = ["input", "label", "prediction", "sample"].map(name => task.header.indexOf(name));
const MOST_BUTTONS = 30, NO_TAG = "none", hasNames = task.kind === "class" || task.kind === "tags";
const measure = task.plan && measurer(task.plan), undone = [];
const keyOf = (kind, at) => store.key(kind, task.rows[at][SAMPLE]);
let items, labels, added, place;  // `place` is `count` on the last screen, which has no sample.

// Labels and names.

const tags = text => text.split(";").map(tag => tag.trim()).filter(tag => tag && tag.toLowerCase() !== NO_TAG);
const namesIn = label => task.kind === "tags" ? tags(label) : hasNames && label ? [label] : [];
const newNamesIn = label => namesIn(label).filter(name => !task.names.includes(name));
const names = () => [...task.names, ...added];
const offered = () => [...task.names.slice(0, MOST_BUTTONS), ...added];
const spelled = text =>
  names().find(name => name === text) ?? names().find(name => name.toLowerCase() === text.toLowerCase()) ?? text;

function load() {
  items = task.rows.map((_, at) => store.get(keyOf("label", at)) ?? {label: task.given[at], time: 0});
  labels = items.map(item => item.label);
  added = [...new Set([...items].sort((one, other) => one.time - other.time).flatMap(item => newNamesIn(item.label)))];
}

/** The name that each digit chooses. Where digits are names, each stands for itself. */
function shortcuts() {
  const digits = names().filter(name => /^\d$/.test(name));
  return new Map(digits.length ? digits.map(name => [name, name]) : offered().slice(0, 10).map((name, n) => [String((n + 1) % 10), name]));
}

/** Typed text as a label, or null if it is none. */
function parsed(text) {
  if (task.kind === "tags") return [...new Set(tags(text).map(spelled))].join(";") || NO_TAG;
  if (task.kind !== "number") return spelled(text);
  const ambiguous = /^[-+]?[1-9]\d{0,2},\d{3}$/.test(text), number = text.replace(",", ".");
  return !ambiguous && /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(number) && Number.isFinite(Number(number)) ? number : null;
}

function write(at, label) {
  store.set(keyOf("label", at), {label, time: Date.now(), row: task.rows[at], isNew: newNamesIn(label).length > 0});
  store.set(keyOf("draft", at), null);
  load();
}

function set(label) {
  if (label !== labels[place]) undone.push({at: place, before: labels[place], after: label});
  write(place, label);
  $("saved").hidden = true;
}

/** Makes what was typed the label. False if it cannot be one; it then stays in the field. An empty field erases nothing. */
function commit() {
  const text = place < count && store.get(keyOf("draft", place))?.trim(), label = text && parsed(text);
  if (label) set(label);
  if (label === null && text) $("message").textContent = "Write a number such as 1250.5, without units or thousands marks.";
  return Boolean(label || !text);
}

function pick(name) {
  if (task.kind === "class" || name === NO_TAG) return set(name), go(place + 1);
  commit();
  const now = tags(labels[place]);
  set((now.includes(name) ? now.filter(tag => tag !== name) : [...now, name]).join(";") || NO_TAG);
  showLabels();
}

function undo() {
  const last = undone.pop();
  if (!last) return;
  if (labels[last.at] === last.after) write(last.at, last.before);  // Another tab's later label stays.
  go(last.at);
}

// What the page shows.

function go(to) {
  place = Math.max(0, Math.min(to, count));
  history.replaceState({place}, "");
  const row = task.rows[place], open = labels.indexOf("");
  $("place").textContent = row ? `Sample ${place + 1} of ${count}` : "That was the last sample";
  $("about").textContent = row ? row[INPUT] + (task.hints ? ` · the model says ${row[PREDICTION]}` : "") : "";
  drawSample(task.samples[place] ?? {text: open < 0 ? "Press Save CSV." : "Some samples have no label."});
  if (!row && open >= 0) $("sample").append(element("button", {type: "button", onclick: () => go(open)}, "Go to the first"));
  showLabels();
  if (hasNames) $("field").blur(); else $("field").focus({preventScroll: true}), $("field").select();
  scrollTo(0, 0);
}

function move(step) {
  if (commit()) go(place + step);
}

function showLabels() {
  const label = labels[place] ?? "", done = labels.filter(Boolean).length, atEnd = place === count;
  const keys = new Map([...shortcuts()].map(([key, name]) => [name, key]));
  const button = name => {
    const ariaPressed = name === label || namesIn(label).includes(name);
    const key = keys.has(name) && keys.get(name) !== name ? [element("kbd", {}, keys.get(name))] : [];
    return element("button", {type: "button", ariaPressed, disabled: atEnd, onclick: () => pick(name)}, ...key, name);
  };
  $("choices").replaceChildren(...[...offered(), ...task.kind === "tags" ? [NO_TAG] : []].map(button));
  $("names").replaceChildren(...names().map(value => element("option", {value})));
  const shown = task.kind === "class" && offered().includes(label) ? "" : label;
  Object.assign($("field"), {disabled: atEnd, value: atEnd ? "" : store.get(keyOf("draft", place)) ?? shown});
  Object.assign($("progress"), {max: count, value: done});
  Object.assign($("next"), {disabled: atEnd, textContent: label ? "Next →" : "Skip →"});
  $("previous").disabled = place === 0;
  $("undo").disabled = !undone.length;
  $("clear").disabled = !label;
  const verdict = measure && showVerdict(done);
  $("message").textContent = (done === count ? `All ${count} are labeled. Save the CSV.` : `${done} of ${count} labeled.`)
    + (verdict && done < count ? " That is enough: you can stop, and save the CSV." : "")
    + (store.unstored.size ? " This browser will not remember them: save the CSV before you leave." : "");
}

/** Returns whether the verdict is settled. */
function showVerdict(done) {
  const {plan} = task, found = measure(labels), verdict = found ? verdictOf(plan, found.interval) : "uncertain";
  const show = value => plan.share ? `${(100 * value).toFixed(1).replace(/\.0$/, "")}%` : short(value);
  const open = done < count ? "Not settled yet. Go on." : "Not settled. The audit will say how many more labels it takes.";
  const words = {holds: "The model holds here.", fails: "The model fails here.", uncertain: open}[verdict];
  Object.assign($("verdict"), {className: verdict, textContent: words});
  $("funnel").replaceChildren(funnelChart(found?.course ?? [], plan, show));
  $("range").textContent = `The limit for ${plan.title} is ${show(plan.limit)}. `
    + (found ? `The labels give ${show(found.estimate)}, and leave ${found.interval.map(show).join(" to ")} open. ` : "")
    + (found?.skipped ? `${found.skipped} skipped: each counts against either verdict until it has a label.` : "");
  return verdict !== "uncertain";
}

// Saving.

// A spreadsheet would run a cell that starts like a formula.
const guarded = text => /^\s*[=+\-@]/.test(text) && !Number.isFinite(Number(text)) ? "'" + text : text;
const quoted = cell => /[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;

function download(name, entries) {
  const line = ({row, label, isNew}) => [...row.map((cell, n) => n === LABEL ? guarded(label) : cell), isNew ? "yes" : ""];
  const text = [[...task.header, "new_class"], ...entries.map(line)].map(row => row.map(quoted).join(",") + "\r\n").join("");
  const file = new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], {type: "text/csv"});
  element("a", {href: URL.createObjectURL(file), download: name}).click();
}

function save() {
  load();
  if (commit()) showLabels();
  download(task.file, task.rows.map((row, at) => ({row, label: labels[at], isNew: newNamesIn(labels[at]).length > 0})));
  $("where").textContent = `Your browser has put ${task.file}, with ${labels.filter(Boolean).length} labels, in its Downloads `
    + "folder, perhaps with a number after the name. " + (task.command
    ? "This command finds it there. If you keep it elsewhere, write its path after --labels."
    : "Give that file as the labels, together with the same inputs.");
  Object.assign($("command"), {textContent: task.command, hidden: !task.command});
  $("saved").hidden = false;
  scrollTo(0, 0);
}

function offerEarlierLabels() {
  const earlier = store.labelsBeside(task.rows.map(row => row[SAMPLE]));
  $("earlier").hidden = !earlier.length;
  $("earlier").firstElementChild.textContent = `An earlier page of this name has ${earlier.length} labels for other samples.`;
  $("earlier").lastElementChild.onclick = () => download(task.file.replace(/\.csv$/i, "-earlier.csv"), earlier);
}

// Events.

$("field").oninput = () => store.set(keyOf("draft", place), $("field").value || null);
$("form").onsubmit = event => {
  event.preventDefault();
  if ($("field").value.trim()) move(1); else if (hasNames) $("field").blur();
};
$("save").onclick = save;
$("previous").onclick = () => move(-1);
$("next").onclick = () => move(1);
$("undo").onclick = undo;
$("clear").onclick = () => { set(""); go(place); };
$("zoom").onclick = () => $("zoom").close();
// A button that kept the focus would be pressed again by Enter or Space.
document.onclick = event => { if (event.detail) event.target.closest("button, audio")?.blur(); };
onstorage = () => { load(); showLabels(); };
onresize = () => { if (task.samples[place]?.recording) drawSample(task.samples[place]); };
onbeforeunload = event => { if (store.unstored.size) event.preventDefault(); };

function onDigit(digit) {
  const name = shortcuts().get(digit);
  if (name === digit && names().some(other => /^\d\d+$/.test(other) && other.startsWith(digit))) {  // 1 may start 12.
    Object.assign($("field"), {value: digit}).focus();
    $("field").oninput();
  } else if (name) pick(name);
}

document.onkeydown = event => {
  const {key, target} = event, command = event.ctrlKey || event.metaKey, typing = target === $("field");
  const [image, audio] = ["img", "audio"].map(tag => $("sample").querySelector(tag));
  if ($("zoom").open) { if (key === "z") $("zoom").close(); return; }
  if (key === "s" && command) save();
  else if (key === "z" && command && !(typing && $("field").value)) undo();
  else if (key === "Escape") $("field").blur();
  else if (key === "Enter" && event.repeat) { /* A held key would run through the samples. */ }
  else if ((typing && !(key.startsWith("Arrow") && !$("field").value)) || command || event.altKey || event.repeat) return;
  else if (/^\d$/.test(key) && hasNames) { if (place < count) onDigit(key); }
  else if (key === "ArrowLeft") move(-1);
  else if (key === "ArrowRight") move(1);
  else if (key === "u" || key === "Backspace") undo();
  else if (key === "z" && image) zoom(image);
  else if (key === " " && audio && target === document.body) Object.assign(audio, {currentTime: 0}).play().catch(() => {});
  else if (key === "Enter" && target === document.body) $("field").focus();
  else if (!hasNames && /^[-\d.,]$/.test(key)) return $("field").focus();
  else return;
  event.preventDefault();
};

const hint = {
  class: "Another class, or a new one", number: "The true value", tags: "Tags parted by ;", mask: "The path of this image's mask",
}[task.kind];
Object.assign($("field"), {placeholder: hint, ariaLabel: hint});
$("meter").hidden = task.hints;
$("range").textContent = task.hints || measure ? "" : "Label the samples in order, and skip none. The audit then gives an approximate range.";
load();
offerEarlierLabels();
go(history.state?.place ?? (labels.includes("") ? labels.indexOf("") : count));
