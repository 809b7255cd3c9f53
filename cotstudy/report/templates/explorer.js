// Runs the chain explorer: its form, and the list of problems that match it.
// `filters` is always a URLSearchParams, with the names of the form's fields and `item`, a problem's id.
// A *view* is a set of filters, the problems that they find, and the list that shows the first of those.

const FIRST_PAGE_SIZE = 5;
const NEXT_PAGE_SIZE = 20;
// The form offers these tags at once, and the others under "More filters".
const MAIN_TAGS = ["accuracy", "wrong", "discordant", "unmentioned", "over_budget", "resample_lost", "loop", "leak", "wrong_reason"];

/** Read the data as page.py packs it: JSON, or gzipped JSON in base64. */
async function unpackData(text) {
  if (text.startsWith("{")) return JSON.parse(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  const decompressed = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return new Response(decompressed).json();
}

const { runs, problems, groupColumn, tagNames } = await unpackData(byId("data").textContent);
const allReplies = problems.flatMap((problem) => problem.replies);
const usedTags = new Set(allReplies.flatMap((reply) => reply.tags));
const tagLabels = new Map(tagNames);
const form = byId("filters");
/** The values that each of the form's menus can filter by. */
const menuValues = {
  model: new Set(runs.map((run) => run.model)),
  condition: new Set(runs.map((run) => run.condition)),
  set: new Set(allReplies.map((reply) => reply.set)),
};

/** Return a tag's words. The data has none for a leak's tag, such as "leak:lollipops". */
function tagLabel(tag) {
  return tagLabels.get(tag) ?? tag.replace(/^leak:(.*)/s, "leaks “$1”");
}

/** Tell whether the filter with this name is unset, or is set to this value. */
function filterAllows(filters, name, value) {
  return !filters.has(name) || filters.get(name) === value;
}

/**
 * Return a regular expression for the search box's text, or null if there is none.
 * It ignores letter case, the style of quotation marks, and the amount of space.
 */
function searchPattern(filters) {
  const pattern = (filters.get("search") ?? "")
    .replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&") // The text is literal, so its syntax characters are escaped.
    .replace(/['‘’]/g, "['‘’]")
    .replace(/["“”]/g, '["“”]')
    .replace(/\s+/g, "\\s+");
  return pattern ? new RegExp(pattern, "giu") : null;
}

/** Return the texts that a search looks in: what the model was shown, with any hint, and each sample's texts. */
function searchableTexts(problem, reply) {
  const { question, rawText } = reply.variant ?? problem;
  const earlierTexts = [...(problem.context ?? []), ...(problem.turns ?? [])].map(([, text]) => text);
  const texts = [...earlierTexts, textOf(question), rawText, reply.hint, ...samplesOf(reply).flatMap(sampleTexts)];
  return texts.filter(Boolean);
}

/** Return a sample's text as it is shown and as it was written, and its panels' texts, such as a judge's answer. */
function sampleTexts({ pieces, rawText, panels = [] }) {
  const panelTexts = panels.flatMap(({ text, gradedTexts = [] }) => [text, ...gradedTexts.map(([graded]) => textOf(graded))]);
  return [textOf(pieces), rawText, ...panelTexts];
}

/** Tell whether a search finds anything in a reply. The reply's texts are gathered once, and cached on it. */
function searchFinds(search, problem, reply) {
  reply.texts ??= searchableTexts(problem, reply);
  return reply.texts.some((text) => hasMatch(text, search));
}

/** Tell whether a reply passes every filter but `item`, which applies to its problem. */
function replyMatches(problem, reply, filters) {
  const run = runs[reply.run];
  const search = searchPattern(filters);
  return (
    filterAllows(filters, "model", run.model) &&
    filterAllows(filters, "condition", run.condition) &&
    filterAllows(filters, "set", reply.set) &&
    filters.getAll("tag").every((tag) => reply.tags.includes(tag)) &&
    (!search || searchFinds(search, problem, reply))
  );
}

/**
 * Arrange a problem's replies in rows, and return the rows that have a matching reply.
 * A row is one model's replies with its control's or, if the reader compares models, one condition's replies.
 */
function replyRows(problem, filters) {
  const comparesConditions = filters.get("beside") !== "models" && menuValues.condition.size > 1;
  const sharedField = comparesConditions ? "model" : "condition";
  const shownReplies = problem.replies.filter((reply) => {
    const run = runs[reply.run];
    return run.isControl || filterAllows(filters, "condition", run.condition);
  });
  const rows = Map.groupBy(shownReplies, (reply) => runs[reply.run][sharedField]).values();
  return [...rows].filter((row) => row.some((reply) => replyMatches(problem, reply, filters)));
}

/** Show, in folds, the columns that a prompt quotes and the conversation before the question. */
function showBeforeQuestion({ context = [], turns = [] }, search) {
  const showEntry = (text) => showPlainText(text, search);
  const contextFolds = context.map(([column, text]) => makeFold(column, showEntry(text)));
  const turnElements = turns.map(([role, text]) => make("div.turn", make("span.aside", role), showEntry(text)));
  return [contextFolds, turns.length > 0 && makeFold(counted(turns.length, "earlier turn"), turnElements)];
}

/** Show a problem's question and gold answer, over the rows of its replies' cards. */
function showProblem(problem, filters) {
  const search = searchPattern(filters);
  const heading = make("h3", showText(problem.question, search));
  heading.tabIndex = -1; // "Show more" moves the focus here.

  const linkFilters = new URLSearchParams(filters);
  linkFilters.set("item", problem.id);
  const link = makeLink(`#${linkFilters}`, "Link to this problem");
  const group = problem.replies[0].set;
  const groupLabel = groupColumn ? `${groupColumn}: ${group}` : group;
  const gold = problem.gold && ["Gold answer: ", showPiece(problem.gold), " · "];
  const details = make("p.note", gold, groupLabel && `${groupLabel} · `, link);

  // Without one of these filters, every card that is shown would be outlined.
  const outlinesMatches = ["condition", "search", "tag"].some((name) => filters.has(name));
  const rows = replyRows(problem, filters).map((replies) => {
    const cards = replies.map((reply) => {
      const isOutlined = outlinesMatches && replyMatches(problem, reply, filters);
      return showCard(reply, runs[reply.run], search, isOutlined);
    });
    return make("div.replies", cards);
  });
  const asWritten = showAsWritten(problem.rawText, problem.question, search);
  return make("article", showBeforeQuestion(problem, search), heading, details, asWritten, rows);
}

/** Make the view for a set of filters, with its first page of problems in its list. */
function makeView(filters) {
  const withMatchingReply = problems.filter((problem) => problem.replies.some((reply) => replyMatches(problem, reply, filters)));
  const selectedProblems = withMatchingReply.filter((problem) => filterAllows(filters, "item", problem.id));
  const hiddenCount = withMatchingReply.length - selectedProblems.length; // A link to one problem hides these.
  const view = { filters, selectedProblems, hiddenCount, list: make("div") };
  extendList(view, FIRST_PAGE_SIZE);
  return view;
}

/** Add a view's next problems to its list. */
function extendList({ filters, selectedProblems, list }, count) {
  const shownCount = list.childElementCount;
  const nextProblems = selectedProblems.slice(shownCount, shownCount + count);
  list.append(...nextProblems.map((problem) => showProblem(problem, filters)));
}

/** Put a view's list on the page, and update the count, the link and the button around it. */
function displayView({ filters, selectedProblems, hiddenCount, list }) {
  byId("count").textContent = `${selectedProblems.length} of ${problems.length} problems`;

  const filtersWithoutItem = new URLSearchParams(filters);
  filtersWithoutItem.delete("item");
  const linkToRest = byId("rest");
  linkToRest.href = `#explorer&${filtersWithoutItem}`;
  linkToRest.hidden = hiddenCount === 0;
  linkToRest.text = `Show the other ${hiddenCount} too`;

  if (!list.isConnected) byId("problems").replaceChildren(list);
  byId("more").hidden = list.childElementCount === selectedProblems.length;
}

function makeTagCheckbox(tag, isChecked) {
  const input = Object.assign(make("input"), { type: "checkbox", name: "tag", value: tag, checked: isChecked });
  return make("label", input, ` ${tagLabel(tag)}`);
}

/** Set the form to a set of filters. A checked tag is always among those that are offered at once. */
function fillForm(filters) {
  for (const name of ["model", "condition", "set", "beside", "search"]) {
    form.elements[name].value = filters.get(name) ?? "";
  }
  const checkedTags = filters.getAll("tag");
  const mainTags = new Set([...MAIN_TAGS.filter((tag) => usedTags.has(tag)), ...checkedTags]);
  const otherTags = [...tagLabels.keys()].filter((tag) => usedTags.has(tag) && !mainTags.has(tag));
  const checkboxOf = (tag) => makeTagCheckbox(tag, checkedTags.includes(tag));
  byId("tags").replaceChildren(...[...mainTags].map(checkboxOf));
  byId("other-tags").replaceChildren(...otherTags.map(checkboxOf));
}

/** Return the filters that the form is set to, without its empty fields. */
function readForm() {
  return new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
}

/** Give each of the form's menus its options, and hide those that offer no choice. */
function setUpMenus() {
  for (const [name, values] of Object.entries(menuValues)) {
    const options = [...values].filter(Boolean).map((value) => new Option(value, value));
    form.elements[name].append(new Option("all", ""), ...options);
    form.elements[name].parentElement.hidden = options.length < 2;
  }
  form.elements.beside.parentElement.hidden = menuValues.model.size < 2 || menuValues.condition.size < 2;
}

/** Explain, above the list, each highlight that some reply has. */
function setUpLegend() {
  const usedClasses = new Set();
  const allPieces = allReplies.flatMap(samplesOf).flatMap((sample) => sample.pieces);
  for (const piece of allPieces) {
    for (const className of classesOf(piece)) usedClasses.add(className);
    if (piece.role) usedClasses.add(piece.role);
    if (piece.sentence) usedClasses.add("raises").add("lowers");
  }
  for (const [className, meaning] of Object.entries(HIGHLIGHT_MEANINGS)) {
    if (usedClasses.has(className)) byId("key").append(make(`span.${className}`, meaning), " ");
  }
}

setUpMenus();
setUpLegend();
