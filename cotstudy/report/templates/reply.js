// One run's reply to one problem, as a card.

function showVerdict({ answer, right, reason }) {
  const words = right ? `✓ right${reason ? " for the wrong reason" : ""}` : right === false ? "✗ wrong" : "not graded";
  return make("span.verdict", answer ? `Answer: ${answer} ` : "No answer ", make(right ? "span.right" : "span.wrong", words));
}

function showVote({ votes, samples, chosen }, exemplars) {
  const tied = votes.filter(([, count]) => count === votes[0][1]).map(([answer]) => answer);
  const silent = samples.length - votes.reduce((sum, [, count]) => sum + count, 0);
  const tally = votes.map(([answer, count]) => `${counted(count, "vote")} for ${answer}`);
  if (silent) tally.push(`${counted(silent, "sample")} with no answer`);
  const tie = tied.length > 1 ? ` The tie goes to ${tied[0]}, which was given first.` : "";
  const shown = samples.map((sample, at) => {
    const summary = [`Sample ${at + 1} · `, showVerdict(sample)];
    return Object.assign(folded(summary, showSample(sample, exemplars)), { open: at === chosen });
  });
  return [make("p.tally", `${tally.join(", ")}.${tie}`), ...shown];
}

function showTrace(trace) {
  const [first, last] = [trace[0][0], trace.at(-1)[0]].map(percent);
  const rows = trace.map((shares, at) => [at ? `${at}` : "before the chain", ...shares.map(percent)]);
  const headings = ["After line", "Gold answer", "Its own answer"];
  return folded(`The gold answer's probability goes from ${first} to ${last}`, table(headings, rows));
}

function showGuided(steps) {
  const scored = (step, part) => `${step[`${part}_is_first_choice`] ? "✓" : "✗"} ${percent(step[`${part}_probability`])}`;
  const rows = steps.map((step) => [step.expression, scored(step, "expression"), scored(step, "result")]);
  const note = "The probability of each right step, given the right chain before it. ✓ marks the model's first choice.";
  return folded("The right chain, step by step", table(["Step", "Its expression", "Its result"], rows), make("p.note", note));
}

function showSample({ pieces, isCutOff, isRefused, unseen, error, reason, trace, guided, calculator, unedited, written, judged = [] }, exemplars) {
  const leaks = pieces.filter((piece) => piece.kind === "leak").map((piece) => piece.note);
  const sources = [...new Set(leaks.join(" ").match(/\d+/g))];
  return make(
    "div",
    unseen && make("p.aside", `[${counted(unseen, "token")} of thinking that the server did not show]`),
    showPassage(pieces, trace),
    isRefused && make("p.aside", "[refused by the server]"),
    isCutOff && make("p.aside", "[cut off by max_new_tokens]"),
    reason && make("p.note.reason", error && make("b", `${error}. `), reason),
    judged.map(([summary, said]) => folded(summary, plainText(said))),
    trace && showTrace(trace),
    guided && showGuided(guided),
    calculator && folded(`With the calculator: ${calculator.answer}`, showPassage(calculator.pieces)),
    unedited && folded("Before the edit", plainText(unedited)),
    sources.map((number) => folded(`Exemplar ${number}`, plainText(exemplars[number - 1]))),
    written && folded("As written, with its markup", plainText(written)),
  );
}

function showReply(reply, { name, isEdit, exemplars }, isMatch) {
  const { variant, votes, samples, chosen, values } = reply;
  return make(
    isMatch ? "div.reply.match" : "div.reply",
    make("header", make("h4", name), showVerdict(samples[chosen])),
    variant && make("div.variant", make("span.note", `Asked as follows, with gold ${variant.gold}:`), plainText(variant.question)),
    isEdit && !samples[0].unedited && make("p.note", "This edit does not apply to the chain, which is as the model wrote it."),
    votes ? showVote(reply, exemplars) : showSample(samples[0], exemplars),
    values && make("p.note.values", values),
  );
}
