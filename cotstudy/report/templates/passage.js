// Draws a text with its highlights, from the pieces that passages.py cuts it into.
// Each `show` function returns elements, and leaves it to its caller to put them on the page.

/** What each highlight means, by its CSS class. */
const HIGHLIGHT_MEANINGS = {
  true: "a true equation",
  false: "a false equation",
  leak: "a phrase from an exemplar",
  scored: "the answer that was scored",
  first: "where the answer first appears",
  mention: "a mention of the hint",
  given: "text that the model was given",
  edit: "an edit",
  marked: "marked by its method",
  raises: "▲ makes the right answer likelier, in points",
  lowers: "▼ less likely",
};

const textOf = (pieces) => pieces.map((piece) => piece.text).join("");
const showPlainText = (text, search) => make("div.text", showText([{ text }], search));
const hasMatch = (text, search) => Boolean(search) && text.search(search) >= 0;

/** Return the CSS classes that highlight a piece. */
function classesOf(piece) {
  const classes = [];
  if (piece.kind) classes.push(piece.kind);
  if (piece.isScored) classes.push("scored");
  if (piece.isFirst) classes.push("first");
  if (piece.isMention) classes.push("mention");
  if (piece.isMarked) classes.push("marked");
  return classes;
}

/**
 * Copy the pieces, and give each its `matches`: the [start, end] of each search match in its own text.
 * The search runs over the whole text, so one match may be spread over several pieces.
 */
function withSearchMatches(pieces, search) {
  const allMatches = search ? [...textOf(pieces).matchAll(search)] : [];
  let pieceStart = 0;
  return pieces.map((piece) => {
    const matches = [];
    for (const match of allMatches) {
      const start = clamp(match.index - pieceStart, 0, piece.text.length);
      const end = clamp(match.index + match[0].length - pieceStart, 0, piece.text.length);
      if (start < end) matches.push([start, end]);
    }
    pieceStart += piece.text.length;
    return { ...piece, matches };
  });
}

/**
 * Drop the blank space at either end of a text, which markup and thinking tags leave behind.
 * A piece's text stays whole, so that its matches still fit; `shownStart` and `shownEnd` bound what to show.
 */
function withoutOuterSpace(pieces) {
  const hasContent = (piece) => piece.text.trim() || piece.notes;
  const firstIndex = Math.max(0, pieces.findIndex(hasContent));
  const innerPieces = pieces.slice(firstIndex, pieces.findLastIndex(hasContent) + 1);
  return innerPieces.map((piece, index) => {
    const { text } = piece;
    const shownStart = index === 0 ? text.length - text.trimStart().length : 0;
    const shownEnd = index === innerPieces.length - 1 ? text.trimEnd().length : text.length;
    return { ...piece, shownStart, shownEnd };
  });
}

/** Show a piece's text or formula, with each search match in a `mark` element. */
function showPieceContent({ text, math, matches = [], shownStart = 0, shownEnd = text.length }) {
  if (math) {
    // A formula that cannot be typeset faithfully comes as a string, which is its LaTeX.
    const formula = typeof math === "string" ? make("code", math) : makeMathml(math);
    return make(matches.length ? "mark.formula" : "span.formula", formula);
  }
  const nodes = [];
  let position = shownStart;
  for (const match of matches) {
    const [start, end] = match.map((offset) => clamp(offset, shownStart, shownEnd));
    nodes.push(text.slice(position, start), make("mark", text.slice(start, end)));
    position = end;
  }
  nodes.push(text.slice(position, shownEnd));
  return nodes;
}

/** Show one piece with its highlights, and then its notes. A loop's repeats are folded away. */
function showPiece(piece) {
  const selector = ["span", ...classesOf(piece)].join(".");
  const content = make(selector, showPieceContent(piece));
  const notes = (piece.notes ?? []).map((note) => make("span.aside", ` [${note}]`));
  if (!piece.loop) return [content, notes];
  const fold = makeFold(piece.loop, content);
  fold.className = "loop";
  return [fold, notes];
}

/** Show a text that has no thinking or probed sentences, such as a question. */
function showText(pieces, search) {
  return withoutOuterSpace(withSearchMatches(pieces, search)).map(showPiece);
}

/** Show pieces in a span for each role, which says who wrote them if it was not simply the model. */
function showByRole(pieces) {
  return groupConsecutive(pieces, (piece) => piece.role).map(([role, rolePieces]) => {
    const marker = role === "resumed" ? make("span.aside", " [the model resumes]") : null;
    return make(role ? `span.${role}` : "span", marker, rolePieces.map(showPiece));
  });
}

/** Show a probed sentence on a line of its own, shaded by its effect on the right answer's probability. */
function showProbedSentence(pieces) {
  const { effect } = pieces[0];
  const points = Math.round(100 * Math.abs(effect));
  const arrow = effect > 0 ? "▲" : "▼";
  const line = make(
    effect < 0 ? "div.sentence.lowers" : "div.sentence.raises",
    make("span", showByRole(withoutOuterSpace(pieces))),
    make("b.effect", points ? `${arrow} ${points}` : "0"),
  );
  line.style.setProperty("--strength", 0.4 * Math.sqrt(Math.abs(effect)));
  return line;
}

/** Show a part of a reply, with a line for each sentence that a probe measured. */
function showSentences(pieces) {
  const lines = groupConsecutive(pieces, (piece) => piece.sentence).map(([sentenceNumber, linePieces]) => {
    if (sentenceNumber) return showProbedSentence(linePieces);
    return make("div", showByRole(withoutOuterSpace(linePieces)));
  });
  return make("div.text", lines);
}

/** Show a reply's thinking in a fold, which is open if a method marked anything in it. */
function showThinking(pieces) {
  const wordCount = textOf(pieces).trim().split(/\s+/).length;
  const fold = makeFold(`Thinking, ${counted(wordCount, "word")}`, showSentences(pieces));
  if (pieces.some((piece) => piece.sentence || piece.isMarked)) fold.open = true;
  return fold;
}

/** Show the whole text of a reply, with its thinking folded away. */
function showReplyText(pieces, search) {
  if (!textOf(pieces).trim()) return [make("p.note", "The reply is empty.")];
  const parts = groupConsecutive(withSearchMatches(pieces, search), (piece) => piece.thinking);
  return parts.map(([isThinking, partPieces]) => (isThinking ? showThinking(partPieces) : showSentences(partPieces)));
}
