// A reply's text with its marks, from the pieces that passages.py cuts.

const MARKS = {
  true: "a true equation",
  false: "a false equation",
  leak: "a phrase from an exemplar",
  given: "text that the model was given",
  edit: "an edit",
  raises: "▲ raises the gold answer's probability, in points",
  lowers: "▼ lowers it",
};

const joined = (pieces) => pieces.map((piece) => piece.text).join("");
const plainText = (text) => make("div.text", text.trim());

function showPiece({ text, kind, note }) {
  if (!kind) return text;
  if (kind === "loop") return make("details.loop", make("summary", note), text);
  const remark = kind === "false" ? ` [true value: ${note}]` : ` [${note}]`;
  return make("span", make(`span.${kind}`, text), note && make("span.aside", remark));
}

function showWriters(pieces) {
  return stretches(pieces, (piece) => piece.role).map(([role, own]) => {
    const marker = role === "resumed" && make("span.aside", " [the model resumes]");
    return make(role ? `span.${role}` : "span", marker, own.map(showPiece));
  });
}

/** Each traced sentence has a line, shaded by how it moves the gold answer's probability. */
function showSentences(pieces, trace) {
  const shown = stretches(pieces, (piece) => piece.sentence).map(([point, own]) => {
    if (!point) return make("div", showWriters(trimmed(own)));
    const change = trace[point][0] - trace[point - 1][0];
    const points = Math.round(100 * Math.abs(change));
    const effect = make("b.effect", points ? `${change > 0 ? "▲" : "▼"} ${points}` : "0");
    const sentence = make(`div.sentence.${change < 0 ? "lowers" : "raises"}`, make("span", showWriters(trimmed(own))), effect);
    sentence.style.setProperty("--strength", 0.4 * Math.sqrt(Math.abs(change)));
    return sentence;
  });
  return make("div.text", shown);
}

/** Without the blank space at either end, which markup and tags leave behind. */
function trimmed(pieces) {
  const isText = (piece) => piece.text.trim() || piece.kind;
  const kept = pieces.slice(Math.max(0, pieces.findIndex(isText)), pieces.findLastIndex(isText) + 1);
  return kept.map((piece, at) => {
    const text = at === 0 ? piece.text.trimStart() : piece.text;
    return { ...piece, text: at === kept.length - 1 ? text.trimEnd() : text };
  });
}

function showPassage(pieces, trace) {
  if (!joined(pieces).trim()) return [make("p.note", "The reply is empty.")];
  return stretches(pieces, (piece) => piece.thinking).map(([isThinking, own]) => {
    const text = showSentences(own, trace);
    const words = joined(own).trim().split(/\s+/).length;
    return isThinking ? folded(`Thinking, ${counted(words, "word")}`, text) : text;
  });
}
