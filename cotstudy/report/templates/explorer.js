// The chain explorer: its form, and the problems that match. Filters are URLSearchParams.

const FIRST_PAGE = 5;
const NEXT_PAGE = 20;
const MAIN_TAGS = ["accuracy", "wrong", "discordant", "unmentioned", "over_budget", "resample_lost", "loop", "leak", "wrong_reason"];

/** As page.py packs it. */
function unpacked(text) {
  if (text.startsWith("{")) return JSON.parse(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

const { runs, problems, ...data } = await unpacked(byId("data").textContent);
const replies = problems.flatMap((problem) => problem.replies);
const usedTags = new Set(replies.flatMap((reply) => reply.tags));
const tagNames = new Map(data.tagNames);
const form = byId("filters");

const tagName = (tag) => tagNames.get(tag) ?? tag.replace(/^leak:(.*)/s, "leaks “$1”");
const isChosen = (filters, name, value) => [null, value].includes(filters.get(name));

/** It ignores letter case, the kind of quotation mark, and the amount of space. */
function searchPattern(filters) {
  const escaped = (filters.get("search") ?? "").replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const alike = escaped.replace(/['‘’]/g, "['‘’]").replace(/["“”]/g, '["“”]').replace(/\s+/g, "\\s+");
  return alike.trim() ? new RegExp(alike, "giu") : null;
}

function matches(problem, reply, filters) {
  const search = searchPattern(filters);
  const texts = () => [(reply.variant ?? problem).question, ...reply.samples.map((sample) => sample.pieces)];
  return (
    isChosen(filters, "model", runs[reply.run].model) &&
    isChosen(filters, "condition", runs[reply.run].condition) &&
    isChosen(filters, "set", reply.set) &&
    filters.getAll("tag").every((tag) => reply.tags.includes(tag)) &&
    (!search || (reply.texts ??= texts().map(joined)).some((text) => text.search(search) >= 0))
  );
}

/** A row for each model that has a matching reply, with its control; or for each condition, with every model. */
function showProblem(problem, filters) {
  const isMatch = (reply) => matches(problem, reply, filters);
  const byModel = filters.get("beside") !== "models" && new Set(choices.condition).size > 1;
  const isShown = ({ run }) => runs[run].isControl || isChosen(filters, "condition", runs[run].condition);
  const search = searchPattern(filters);
  const isFiltered = ["condition", "search", "tag"].some((name) => filters.has(name));
  const rows = [...Map.groupBy(problem.replies.filter(isShown), ({ run }) => runs[run][byModel ? "model" : "condition"]).values()]
    .filter((own) => own.some(isMatch))
    .map((own) => own.map((reply) => showReply(reply, { ...runs[reply.run], search }, isFiltered && isMatch(reply))));
  const alone = new URLSearchParams(filters);
  alone.set("item", problem.id);
  const { set } = problem.replies[0];
  return make(
    "article",
    Object.assign(make("h3", showText(problem.question, search)), { tabIndex: -1 }),
    make("p.note", "Gold answer: ", showPiece(problem.gold), set && ` · ${set}`, " · ", link(`#${alone}`, "Link to this problem")),
    showWritten(problem.written),
    rows.map((cards) => make("div.replies", cards)),
  );
}

/** What a set of filters finds, and the list that shows the first of it. */
function newView(filters) {
  const matching = problems.filter((problem) => problem.replies.some((reply) => matches(problem, reply, filters)));
  const found = matching.filter((problem) => isChosen(filters, "item", problem.id));
  const view = { filters, found, others: matching.length - found.length, list: make("div") };
  extend(view, FIRST_PAGE);
  return view;
}

function extend({ filters, found, list }, count) {
  const next = found.slice(list.childElementCount, list.childElementCount + count);
  list.append(...next.map((problem) => showProblem(problem, filters)));
}

function showView({ filters, found, others, list }) {
  const all = new URLSearchParams([...filters].filter(([name]) => name !== "item"));
  byId("count").textContent = `${found.length} of ${problems.length} problems`;
  Object.assign(byId("rest"), { href: `#explorer&${all}`, hidden: !others, text: `Show the other ${others} too` });
  if (!list.isConnected) byId("problems").replaceChildren(list);
  byId("more").hidden = list.childElementCount === found.length;
}

function fillForm(filters) {
  for (const name of ["model", "condition", "set", "beside", "search"]) form.elements[name].value = filters.get(name) ?? "";
  const ticked = filters.getAll("tag");
  const offered = new Set([...MAIN_TAGS.filter((tag) => usedTags.has(tag)), ...ticked]);
  const others = [...tagNames.keys()].filter((tag) => usedTags.has(tag) && !offered.has(tag));
  const box = (value) => {
    const input = Object.assign(make("input"), { type: "checkbox", name: "tag", value, checked: ticked.includes(value) });
    return make("label", input, ` ${tagName(value)}`);
  };
  byId("tags").replaceChildren(...[...offered].map(box));
  byId("other-tags").replaceChildren(...others.map(box));
}

const readForm = () => new URLSearchParams([...new FormData(form)].filter(([, value]) => value));

const choices = {
  model: runs.map((run) => run.model),
  condition: runs.map((run) => run.condition),
  set: replies.map((reply) => reply.set),
};
for (const [name, values] of Object.entries(choices)) {
  const options = [...new Set(values)].filter(Boolean).map((value) => new Option(value, value));
  form.elements[name].append(new Option("all", ""), ...options);
  form.elements[name].parentElement.hidden = options.length < 2;
}
form.elements.beside.parentElement.hidden = ["model", "condition"].some((name) => new Set(choices[name]).size < 2);
const pieces = replies.flatMap((reply) => reply.samples).flatMap((sample) => sample.pieces);
const usedMarks = new Set(pieces.flatMap((piece) => [...classesOf(piece), piece.role, ...(piece.sentence ? ["raises", "lowers"] : [])]));
for (const [mark, meaning] of Object.entries(MARKS)) {
  if (usedMarks.has(mark)) byId("key").append(make(`span.${mark}`, meaning), " ");
}
