// The chain explorer: its form, and the problems that match. Filters are URLSearchParams.

const FIRST_PAGE = 5;
const NEXT_PAGE = 20;
const MAIN_TAGS = ["accuracy", "wrong", "discordant", "loop", "leak", "wrong_reason"];

const { runs, problems, ...data } = JSON.parse(byId("data").textContent);
const replies = problems.flatMap((problem) => problem.replies);
const usedTags = new Set(replies.flatMap((reply) => reply.tags));
const tagNames = new Map(data.tagNames);
const form = byId("filters");

const tagName = (tag) => tagNames.get(tag) ?? tag.replace(/^leak:(.*)/s, "leaks “$1”");
const isChosen = (filters, name, value) => [null, value].includes(filters.get(name));

function matches(problem, reply, filters) {
  const texts = () => reply.samples.map((sample) => joined(sample.pieces));
  reply.searched ??= [(reply.variant ?? problem).question, ...texts()].join("\n").toLowerCase();
  return (
    isChosen(filters, "model", runs[reply.run].model) &&
    isChosen(filters, "condition", runs[reply.run].condition) &&
    isChosen(filters, "set", reply.set) &&
    filters.getAll("tag").every((tag) => reply.tags.includes(tag)) &&
    reply.searched.includes((filters.get("search") ?? "").toLowerCase())
  );
}

/** A row for each model that has a matching reply, with the control's reply beside it. */
function showProblem(problem, filters) {
  const isMatch = (reply) => matches(problem, reply, filters);
  const isShown = ({ run }) => runs[run].isControl || isChosen(filters, "condition", runs[run].condition);
  const isFiltered = ["condition", "search", "tag"].some((name) => filters.has(name));
  const rows = stretches(problem.replies.filter(isShown), (reply) => runs[reply.run].model)
    .filter(([, own]) => own.some(isMatch))
    .map(([, own]) => own.map((reply) => showReply(reply, runs[reply.run], isFiltered && isMatch(reply))));
  const alone = new URLSearchParams(filters);
  alone.set("item", problem.id);
  const about = [`Gold answer: ${problem.gold}`, problem.replies[0].set].filter(Boolean).join(" · ");
  return make(
    "article",
    make("h3", problem.question.trim()),
    make("p.note", `${about} · `, link(`#${alone}`, "Link to this problem")),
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
  for (const name of ["model", "condition", "set", "search"]) form.elements[name].value = filters.get(name) ?? "";
  const ticked = filters.getAll("tag");
  const offered = new Set([...MAIN_TAGS.filter((tag) => usedTags.has(tag)), ...ticked]);
  const boxes = [...offered].map((value) => {
    const box = Object.assign(make("input"), { type: "checkbox", name: "tag", value, checked: ticked.includes(value) });
    return make("label", box, ` ${tagName(value)}`);
  });
  const others = [...tagNames].filter(([tag]) => usedTags.has(tag) && !offered.has(tag));
  byId("tags").replaceChildren(...boxes);
  byId("other-tags").replaceChildren(new Option("More filters", ""), ...others.map(([tag, name]) => new Option(name, tag)));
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
const pieces = replies.flatMap((reply) => reply.samples).flatMap((sample) => sample.pieces);
const usedMarks = new Set(pieces.flatMap(({ kind, role, sentence }) => [kind, role, ...(sentence ? ["raises", "lowers"] : [])]));
for (const [mark, meaning] of Object.entries(MARKS)) {
  if (usedMarks.has(mark)) byId("key").append(make(`span.${mark}`, meaning), " ");
}
