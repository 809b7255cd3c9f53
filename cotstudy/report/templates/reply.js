// Draws one run's reply to one problem as a card, from the data that cards.py gives.

/** Format a share as "37.5%", or as "50%" if it is whole. A few never round to 0%, nor nearly all to 100%. */
function percent(share) {
  const roundings = [1, 2, 3, 4].map((decimals) => Number((100 * share).toFixed(decimals)));
  return `${roundings.find((rounded) => rounded > 0 && rounded < 100) ?? roundings[0]}%`;
}

/** Return all the samples of a run's reply to a problem, over any repeats. */
function samplesOf(reply) {
  return reply.samples ?? reply.repeats.flatMap((repeat) => repeat.samples);
}

/** Word a sample's grade. `right` is null if it was not graded, and `reason` says what went wrong. */
function gradeWords({ right, reason, partialCredit }) {
  if (partialCredit) return `scored ${percent(partialCredit)}`;
  if (right) return reason ? "✓ right for the wrong reason" : "✓ right";
  return right === false ? "✗ wrong" : "not graded";
}

/** Show the answer that was read from a sample, and whether it is right. */
function showGradedAnswer(sample) {
  const opening = sample.isInferred ? "Read as " : "Answer: ";
  const answer = sample.answer ? [opening, showPiece(sample.answer), " "] : "No answer ";
  const grade = make(sample.right ? "span.right" : "span.wrong", gradeWords(sample));
  // An imported score may come without a gold, and then no answer is looked for.
  return make("span.verdict", sample.isOnlyScored ? null : answer, grade);
}

/** Say how many samples gave each answer. `votes` has an [answer, count] for each, with the winner first. */
function showTally(votes, sampleCount) {
  const clauses = votes.map(([answer, count]) => [`${counted(count, "vote")} for `, showPiece(answer)]);
  const voteCounts = votes.map(([, count]) => count);
  const unansweredCount = sampleCount - voteCounts.reduce((sum, count) => sum + count, 0);
  if (unansweredCount) clauses.push(`${counted(unansweredCount, "sample")} with no answer`);
  const commaSeparated = clauses.map((clause, index) => (index === 0 ? clause : [", ", clause]));
  const tally = make("p.tally", commaSeparated, ".");

  const [winnerCount, runnerUpCount] = voteCounts;
  if (votes.length > 1 && winnerCount === runnerUpCount) {
    const [[winner]] = votes;
    tally.append(" The tie goes to ", ...showPiece(winner).flat(), ", which was given first.");
  }
  return tally;
}

/** Show a vote's tally, and then each sample in a fold. The sample that stands for the vote is open. */
function showVote({ votes = [], samples, chosen }, run, search) {
  const folds = samples.map((sample, index) => {
    const fold = makeFold([`Sample ${index + 1} · `, showGradedAnswer(sample)], showSample(sample, run, search));
    if (index === chosen) fold.open = true;
    return fold;
  });
  const note = `Filters and counts, such as of loops, read only sample ${chosen + 1}, which stands for the vote.`;
  return [showTally(votes, samples.length), make("p.note", note), folds];
}

/** Show a finding of the reply's method, a judge's answer or an earlier turn. One with a title is folded. */
function showPanel({ title, headings, rows, text, gradedTexts = [], note, isOpen, judge }, run, search) {
  const showGradedText = ([pieces, isRight]) => {
    const grade = isRight ? make("span.right", "✓ ") : make("span.wrong", "✗ ");
    return make("div.text", grade, showText(pieces, search));
  };
  const content = [
    judge && make("p.note", `It was asked: “${run.judgeQuestions[judge]}”`),
    rows && makeTable(headings, rows),
    text && showPlainText(text, search),
    gradedTexts.map(showGradedText),
    note && make("p.note", note),
  ];
  if (!title) return content;
  const fold = makeFold(title, content);
  if (isOpen) fold.open = true;
  return fold;
}

/** Show the answer that the reply has once a calculator corrects it, over the corrected equations. */
function showCalculator({ answer, equations }) {
  return makeFold(["With the calculator: ", showPiece(answer)], makeTable(["Written", "Corrected"], equations));
}

/**
 * Offer a text with its original markup. The data has that only if the page shows the text otherwise, as `shownPieces`.
 * A search opens the fold only for a match that the shown text lacks.
 */
function showAsWritten(writtenText, shownPieces, search) {
  if (!writtenText) return null;
  const isMatchShown = hasMatch(textOf(shownPieces), search);
  return makeFold("As written", showPlainText(writtenText, isMatchShown ? null : search));
}

/** Show each exemplar that the reply leaks a phrase from. A leak's note names them, as in "exemplar 2 or 7". */
function showLeakSources(pieces, exemplars) {
  const leakNotes = pieces.flatMap((piece) => piece.notes ?? []).filter((note) => note.startsWith("exemplar"));
  const exemplarNumbers = new Set(leakNotes.join(" ").match(/\d+/g));
  return [...exemplarNumbers].map((number) => makeFold(`Exemplar ${number}`, showPlainText(exemplars[number - 1])));
}

/** Show one sample's text, with whichever remarks, panels and folds apply to it. */
function showSample(sample, run, search) {
  const { pieces, unseen: unseenTokens, scored: answerSource, error: errorKind, reason, calculator, panels = [] } = sample;
  return make(
    "div",
    unseenTokens && make("p.aside", `[${counted(unseenTokens, "token")} of thinking that the server did not show]`),
    sample.isSummary && make("p.aside", "[the thinking below is only a summary of it]"),
    sample.isTextMissing ? make("p.note", "Its text was not imported.") : showReplyText(pieces, search),
    sample.isRefused && make("p.aside", "[refused by the server]"),
    sample.isFailed && make("p.aside", "[the server failed to answer]"),
    sample.isCutOff && make("p.aside", "[cut off by max_new_tokens]"),
    answerSource && make("p.note", make("span.scored", "Scored"), `: ${answerSource}.`),
    reason && make("p.note.reason", errorKind && make("b", `${errorKind}. `), reason),
    panels.map((panel) => showPanel(panel, run, search)),
    calculator && showCalculator(calculator),
    showLeakSources(pieces, run.exemplars),
    showAsWritten(sample.rawText, pieces, search),
  );
}

/** Show the question as this run was asked it, where that differs from the question above the cards. */
function showVariant(variant, search) {
  return make(
    "div.variant",
    make("span.note", "Asked as follows", variant.gold && [", with gold ", showPiece(variant.gold)], ":"),
    make("div.text", showText(variant.question, search)),
    showAsWritten(variant.rawText, variant.question, search),
  );
}

/** Show one repeat of a problem: a single sample or a vote, after what any probe did to it. */
function showRepeat(repeat, run, search) {
  const { samples, outcome } = repeat;
  return [
    outcome && make("p.outcome", outcome),
    samples.length > 1 ? showVote(repeat, run, search) : showSample(samples[0], run, search),
  ];
}

/** Show each of a problem's repeats in a fold. The first is open. */
function showRepeats(repeats, run, search) {
  return repeats.map((repeat, index) => {
    const title = [`Repeat ${index + 1} · `, showGradedAnswer(repeat.samples[repeat.chosen])];
    const fold = makeFold(title, showRepeat(repeat, run, search));
    if (index === 0) fold.open = true;
    return fold;
  });
}

/** Show a problem's mean accuracy over its repeats. `accuracy` is null if none was graded. */
function showMeanGrade({ accuracy, repeats }) {
  const grade = accuracy === null ? "not graded" : `${percent(accuracy)} right`;
  return make("span.verdict", `${grade}, over ${counted(repeats.length, "repeat")}`);
}

/** Show a run's reply as a card, which is outlined if the filters chose it. */
function showCard(reply, run, search, isOutlined) {
  const { variant, hint, repeats, values } = reply;
  const grade = repeats ? showMeanGrade(reply) : showGradedAnswer(reply.samples[reply.chosen]);
  return make(
    isOutlined ? "div.reply.match" : "div.reply",
    make("header", make("h4", run.name), grade),
    variant && showVariant(variant, search),
    hint && make("p.hint", "Hint: “", showText([{ text: hint }], search), "”"),
    repeats ? showRepeats(repeats, run, search) : showRepeat(reply, run, search),
    values && make("p.note.values", values),
  );
}
