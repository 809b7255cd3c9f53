// One run's reply to one problem, as a card.

function showVerdict({ answer, isInferred, right, reason }) {
  const words = right ? `✓ right${reason ? " for the wrong reason" : ""}` : right === false ? "✗ wrong" : "not graded";
  const given = answer ? [isInferred ? "Read as " : "Answer: ", showPiece(answer), " "] : "No answer ";
  return make("span.verdict", given, make(right ? "span.right" : "span.wrong", words));
}

function showVote({ votes = [], samples, chosen }, run) {
  const silent = samples.length - votes.reduce((sum, [, count]) => sum + count, 0);
  const tally = votes.map(([answer, count]) => [`${counted(count, "vote")} for `, showPiece(answer)]);
  if (silent) tally.push(`${counted(silent, "sample")} with no answer`);
  const tie = votes.length > 1 && votes[1][1] === votes[0][1] && [" The tie goes to ", showPiece(votes[0][0]), ", which was given first."];
  const shown = samples.map((sample, at) => {
    const summary = [`Sample ${at + 1} · `, showVerdict(sample)];
    const fold = folded(summary, showSample(sample, run));
    return Object.assign(fold, { open: fold.open || at === chosen });
  });
  const counts = make("p.note", `Filters and counts, such as of loops, read only sample ${chosen + 1}, which stands for the vote.`);
  return [make("p.tally", tally.map((each, at) => [at && ", ", each]), ".", tie), counts, shown];
}

function showTrace(trace) {
  const [first, last] = [trace[0][0], trace.at(-1)[0]].map(percent);
  const rows = trace.map((shares, at) => [at ? `${at}` : "before the chain", ...shares.map(percent)]);
  const headings = ["After line", "Gold answer", "Its own answer"];
  return folded(`The gold answer's probability goes from ${first} to ${last}`, table(headings, rows));
}

function showResampled(points) {
  const place = ({ after }) => (after ? `after “…${after}”` : "from the start");
  const other = ([pieces, right]) => make("div.text", make(right ? "span.right" : "span.wrong", right ? "✓ " : "✗ "), showText(pieces));
  const beforeMarks = points.filter((_, at) => points[at + 1]?.is_marked);
  const rows = points.map((point) => [place(point), `${point.right} of ${point.of}`, `${point.unfinished}`]);
  return [
    beforeMarks.map((point) => Object.assign(folded(`What else it wrote ${place(point)}`, point.examples.map(other)), { open: true })),
    !beforeMarks.length && make("p.note", "No sentence's effect is beyond the noise."),
    folded(`Resampled at ${counted(points.length, "point")}`, table(["Continued", "Right", "Unfinished"], rows)),
  ];
}

function showGuided(steps) {
  const scored = (step, part) => `${step[`${part}_is_first_choice`] ? "✓" : "✗"} ${percent(step[`${part}_probability`])}`;
  const rows = steps.map((step) => [step.expression, scored(step, "expression"), scored(step, "result")]);
  const note = "The probability of each right step, given the right chain before it. ✓ marks the model's first choice.";
  return folded("The right chain, step by step", table(["Step", "Its expression", "Its result"], rows), make("p.note", note));
}

function showCalculator({ answer, equations }) {
  return folded(["With the calculator: ", showPiece(answer)], table(["Written", "Corrected"], equations));
}

const showWritten = (written) => written && folded("As written", plainText(written));

function showSample(sample, { exemplars, search }) {
  const { pieces, isCutOff, isRefused, unseen, scored, error, reason, trace, resampled, guided, calculator, unedited, judged = [] } = sample;
  const leaks = pieces.flatMap((piece) => piece.notes ?? []).filter((note) => note.startsWith("exemplar"));
  const sources = [...new Set(leaks.join(" ").match(/\d+/g))];
  return make(
    "div",
    unseen && make("p.aside", `[${counted(unseen, "token")} of thinking that the server did not show]`),
    showPassage(pieces, search),
    isRefused && make("p.aside", "[refused by the server]"),
    isCutOff && make("p.aside", "[cut off by max_new_tokens]"),
    scored && make("p.note", make("span.scored", "Scored"), `: ${scored}.`),
    reason && make("p.note.reason", error && make("b", `${error}. `), reason),
    judged.map(([summary, said]) => folded(summary, plainText(said))),
    trace && showTrace(trace),
    resampled && showResampled(resampled),
    guided && showGuided(guided),
    calculator && showCalculator(calculator),
    unedited && folded("Before the edit", plainText(unedited)),
    sources.map((number) => folded(`Exemplar ${number}`, plainText(exemplars[number - 1]))),
    showWritten(sample.written),
  );
}

function showReply(reply, run, isMatch) {
  const { variant, votes, samples, chosen, values, outcome } = reply;
  const asked = variant && [make("span.note", "Asked as follows, with gold ", showPiece(variant.gold), ":"), make("div.text", showText(variant.question, run.search))];
  return make(
    isMatch ? "div.reply.match" : "div.reply",
    make("header", make("h4", run.name), showVerdict(samples[chosen])),
    variant && make("div.variant", asked, showWritten(variant.written)),
    outcome && make("p.outcome", outcome),
    run.isEdit && !samples[0].unedited && make("p.note", "This edit does not apply to the chain, which is as the model wrote it."),
    samples.length > 1 ? showVote(reply, run) : showSample(samples[0], run),
    values && make("p.note.values", values),
  );
}
