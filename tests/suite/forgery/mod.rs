//! Bundles that were tampered with: by an outsider, and by an operator who holds the signing key.

mod forger;
mod history;

use crate::api::fixture::{Json, Value, json};
use countersign_core::proof::{Trust, Verdict};
use countersign_core::signing::Signer;
use forger::{records, rewrite, sign};
use history::{HISTORY, verify};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

#[track_caller]
fn faults(bundle: &str, trust: &Trust) -> Value {
    let report = verify(bundle, trust).unwrap();
    assert_eq!(report.verdict, Verdict::Failed);
    report.faults.iter().map(|fault| format!("{fault}\n")).collect::<String>().into()
}

#[track_caller]
fn accept(bundle: &str, trust: &Trust) -> countersign_core::proof::Report {
    let report = verify(bundle, trust).unwrap();
    assert_eq!(report.verdict, Verdict::Verified, "{:?}", report.faults);
    report
}

fn scalars(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(scalars).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(scalars).collect(),
        scalar => vec![scalar],
    }
}

fn change_a_field(value: &mut Value, (which, place): (Index, Index)) {
    let mut all = scalars(value);
    let chosen = which.index(all.len());
    let scalar = all.swap_remove(chosen);
    *scalar = match &*scalar {
        Value::String(text) if !text.is_empty() => {
            let at = text.floor_char_boundary(place.index(text.len()));
            let mut rest = text[at..].chars();
            format!("{}{}{}", &text[..at], if rest.next() == Some('1') { '2' } else { '1' }, rest.as_str())
                .into()
        }
        Value::Number(number) => json!(number.as_u64().map_or(0, |number| number ^ 1)),
        other => json!(*other != true),
    };
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Drop,
    Swap,
    Repeat,
    Cut,
}

impl Move {
    /// Returns the first position that differs, if any does.
    fn apply<T: Clone + PartialEq>(
        self,
        items: &mut Vec<T>,
        (first, second): (Index, Index),
    ) -> Option<usize> {
        let (before, at, other) = (items.clone(), first.index(items.len()), second.index(items.len()));
        match self {
            Self::Drop => drop(items.remove(at)),
            Self::Swap => items.swap(at, other),
            Self::Repeat => items.insert(other, before[at].clone()),
            Self::Cut => items.truncate(at),
        }
        (0..before.len().max(items.len())).find(|at| before.get(*at) != items.get(*at))
    }
}

fn any_move() -> impl Strategy<Value = Move> {
    prop::sample::select(&[Move::Drop, Move::Swap, Move::Repeat, Move::Cut][..])
}

fn commits_of<'a>(records: &'a mut [Value], name: &str) -> Vec<&'a mut Value> {
    let commits = records.iter_mut().filter_map(|record| record.get_mut("commit"));
    commits.filter(|commit| commit["stream"].text().contains(name)).collect()
}

fn without(mut records: Vec<Value>, name: &str, from_seq: u64) -> Vec<Value> {
    records.retain(|record| {
        record
            .get("commit")
            .is_none_or(|it| !it["stream"].text().contains(name) || it["seq"].as_u64() < Some(from_seq))
    });
    records
}

/// The fault is at that line, counted from 0, or at one beside it.
fn assert_refused_at(bundle: &str, line: usize) {
    match verify(bundle, &HISTORY.trust()) {
        Ok(report) => assert!(
            report.faults.iter().any(|fault| fault.line.abs_diff(line as u64 + 1) <= 1),
            "line {line}: {:?}",
            report.faults
        ),
        Err(error) => assert!(error.message.starts_with(&format!("line {} ", line + 1)), "{error}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default()
    })]

    #[test]
    fn any_changed_field_is_refused_at_its_line(is_bare: bool, line: Index, field: (Index, Index)) {
        let bundle = if is_bare { &HISTORY.bare_bundle } else { &HISTORY.bundle };
        let mut lines: Vec<Value> = bundle.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let at = line.index(lines.len());
        change_a_field(&mut lines[at], field);
        assert_refused_at(&lines.iter().map(|line| format!("{line}\n")).collect::<String>(), at);
    }

    #[test]
    fn lines_that_are_dropped_swapped_repeated_or_cut_are_refused_there(how in any_move(), places: (Index, Index)) {
        let mut lines: Vec<&str> = HISTORY.bundle.lines().collect();
        let at = how.apply(&mut lines, places);
        prop_assume!(at.is_some());
        assert_refused_at(&lines.join("\n"), at.unwrap());
    }

    #[test]
    fn signing_the_lines_again_hides_no_changed_commit(commit: Index, field: (Index, Index)) {
        let mut records = records(&HISTORY.bundle);
        let mut commits = commits_of(&mut records, "");
        let chosen = commit.index(commits.len());
        let stream = commits[chosen]["stream"].clone();
        change_a_field(&mut commits[chosen]["header"], field);
        faults(&sign(&records, &HISTORY.signer), &HISTORY.trust()).mentions(stream.text());
    }

    #[test]
    fn rewriting_everything_hides_no_moved_entry(run in 0..3_usize, commit: Index, how in any_move(), places: (Index, Index)) {
        let (mut records, run) = (records(&HISTORY.bundle), HISTORY.releases.get(run).unwrap_or(&HISTORY.branching)["id"].text());
        let mut commits = commits_of(&mut records, run);
        let chosen = commit.index(commits.len());
        prop_assume!(how.apply(commits[chosen]["header"]["entries"].as_array_mut().unwrap(), places).is_some());
        faults(&rewrite(records, &HISTORY.signer), &HISTORY.trust()).mentions(&format!("commit {chosen} of acme/run/{run}"));
    }
}

#[test]
fn the_forger_changes_nothing_by_itself_and_nor_does_an_editor() {
    for bundle in [&HISTORY.bundle, &HISTORY.bare_bundle] {
        assert_eq!(rewrite(records(bundle), &HISTORY.signer), **bundle);
        accept(&format!("\u{feff}{}", bundle.replace('\n', " \r\n\r\n")), &HISTORY.with_checkpoint());
        accept(bundle, &HISTORY.with_signers());
    }
}

#[test]
fn a_history_that_is_chained_again_under_another_key_is_refused() {
    let refusal = faults(&rewrite(records(&HISTORY.bundle), &Signer::from_seed(&[9; 32])), &HISTORY.trust());
    refusal.mentions("line 1, the checkpoint: it is signed by");
    refusal.mentions("the bundle's signature");
}

/// The build is recorded as bad, and the run still deploys.
fn with_wrong_branch() -> Vec<Value> {
    let mut records = records(&HISTORY.bundle);
    for commit in commits_of(&mut records, HISTORY.branching["id"].text()).into_iter().skip(1) {
        *commit =
            serde_json::from_str(&commit.to_string().replace(r#""good":true"#, r#""good":false"#)).unwrap();
    }
    records
}

#[test]
fn a_branch_that_the_plan_would_not_take_is_refused_by_the_replay() {
    let refusal = faults(&rewrite(with_wrong_branch(), &HISTORY.signer), &HISTORY.trust());
    assert_eq!(refusal.text().lines().count(), 1, "{refusal}");
    for part in [HISTORY.branching["id"].text(), "is not what the plan does", "if_else.then", "if_else.else"]
    {
        refusal.mentions(part);
    }
}

#[test]
fn commits_of_other_rules_are_not_replayed_and_not_called_forged() {
    for rules in [0, 1_000] {
        let mut records = with_wrong_branch();
        commits_of(&mut records, "/run/")
            .into_iter()
            .for_each(|commit| commit["header"]["cause"]["rules"] = json!(rules));
        let report = accept(&rewrite(records.clone(), &HISTORY.signer), &HISTORY.trust());
        assert!(
            report.counts.replayed_commits == 0
                && report.not_replayed.keys().any(|why| why.contains("another version"))
        );
        commits_of(&mut records, "/run/")[1]["header"]["entries"][0][0]["kind"] = json!("invented later");
        assert_eq!(verify(&rewrite(records, &HISTORY.signer), &HISTORY.trust()).is_err(), rules > 1);
    }
    let newer = HISTORY.bundle.replacen(r#""format":1"#, r#""format":2,"novelty":true"#, 1);
    assert!(verify(&newer, &HISTORY.trust()).unwrap_err().message.contains("newer release"));
}

#[test]
fn an_approval_cannot_be_moved_to_another_run() {
    let [first, second] = &HISTORY.releases;
    let pairs = [("", "was not spent on this start"), ("/steps/1", "")];
    for (bundle, (holder, why)) in [&HISTORY.bundle, &HISTORY.bare_bundle]
        .into_iter()
        .flat_map(|bundle| pairs.map(|pair| (bundle, pair)))
    {
        let [theirs, own] = [first, second].map(|run| run.pointer(holder).unwrap()["approval_ref"].text());
        let mut original = records(bundle);
        let moved: Vec<Value> =
            commits_of(&mut original, theirs).into_iter().map(|commit| json!({"commit": commit})).collect();
        let at = original
            .iter()
            .position(|record| record["commit"]["stream"] == format!("acme/approval/{own}"))
            .unwrap();
        original.splice(at..at + moved.len(), moved);
        for commit in commits_of(&mut original, second["id"].text()) {
            *commit = serde_json::from_str(&commit.to_string().replace(own, theirs)).unwrap();
        }
        let refusal = faults(&rewrite(original, &HISTORY.signer), &HISTORY.trust());
        refusal.mentions(second["id"].text());
        refusal.mentions(why);
    }
}

#[test]
fn an_approval_must_have_its_quorum_its_second_person_and_its_time() {
    let approval = HISTORY.releases[0]["approval_ref"].text();
    let edits = [
        (0, "/entries/0/0/terms/required_approvals", json!(2), "without the votes that it needs"),
        (0, "/entries/0/0/terms/requested_by", json!("user:approver"), "made this request"),
        (0, "/entries/0/0/terms/expires_at", json!("2020-01-01T00:00:00Z"), "already expired"),
        (0, "/entries/0/0/terms/purpose/start/plan_hash", json!("0".repeat(64)), "does not match"),
        (1, "/entries/0/0/by", json!("token:robot"), "only a person"),
        (1, "/entries/0/0/by", json!("user:cosigner"), "do not give to cosigner"),
        (1, "/entries/0/0/signature", json!(null), "is not signed"),
    ];
    for (seq, field, value, why) in edits {
        let mut records = records(&HISTORY.bundle);
        *commits_of(&mut records, approval)[seq]["header"].pointer_mut(field).unwrap() = value;
        let refusal = faults(&rewrite(records, &HISTORY.signer), &HISTORY.with_signers());
        refusal.mentions(&format!("commit 1 of acme/approval/{approval}"));
        refusal.mentions(why);
    }
}

#[test]
fn without_payloads_a_plan_is_still_held_to_its_hash_and_a_call_to_its_plan() {
    for (from, to, why) in [
        (r#""target":"schedule deploy""#, r#""target":"schedule build""#, "no target of the plan"),
        (r#"/deploy""#, r#"/destroy""#, "does not have the hash"),
        (r#""status":"gate_passed""#, r#""status":"waiting""#, "not legal"),
        (r#""type":"finish_branch""#, r#""type":"resume""#, "not legal"),
    ] {
        faults(&rewrite(records(&HISTORY.bare_bundle.replace(from, to)), &HISTORY.signer), &HISTORY.trust())
            .mentions(why);
    }
    let planless: Vec<Value> =
        records(&HISTORY.bare_bundle).into_iter().filter(|record| record.get("outline").is_none()).collect();
    faults(&sign(&planless, &HISTORY.signer), &HISTORY.trust()).mentions("its plan is missing");
    let mut records = records(&HISTORY.bundle);
    commits_of(&mut records, HISTORY.branching["id"].text())[2]["payloads"] = json!({});
    faults(&sign(&records, &HISTORY.signer), &HISTORY.trust()).mentions("no erasure accounts");
}

#[test]
fn a_dropped_run_or_a_cut_tail_shows_in_the_log_or_against_a_kept_checkpoint() {
    let run = HISTORY.branching["id"].text();
    for (from_seq, why) in [(0, "it was dropped"), (2, "its tail was cut")] {
        let records = without(records(&HISTORY.bundle), run, from_seq);
        faults(&sign(&records, &HISTORY.signer), &HISTORY.trust()).mentions(&format!("run/{run}: {why}"));
        let rewritten = rewrite(records, &HISTORY.signer);
        accept(&rewritten, &HISTORY.trust());
        faults(&rewritten, &HISTORY.with_checkpoint()).mentions("the log is cut short");
    }
    let reworded =
        rewrite(records(&HISTORY.bundle.replace("needs the admin tier", "needs nothing")), &HISTORY.signer);
    accept(&reworded, &HISTORY.trust());
    faults(&reworded, &HISTORY.with_checkpoint()).mentions("the log was rewritten");
}

#[test]
fn leaves_cannot_be_hidden_behind_the_frontier() {
    let (mut records, mut before) = (
        without(records(&HISTORY.bundle), HISTORY.branching["id"].text(), 0),
        countersign_core::ledger::Tree::default(),
    );
    for leaves in records.extract_if(.., |record| record.get("leaves").is_some()) {
        leaves["leaves"].list().iter().for_each(|leaf| before.push(leaf.text().as_bytes()));
    }
    records[0]["bundle"]["before"] = json!(before);
    records[0]["bundle"]["scope"] = json!({"since": "2000-01-01T00:00:00Z"});
    faults(&sign(&records, &HISTORY.signer), &HISTORY.with_checkpoint()).mentions("not all shown");
    records.insert(1, json!({"leaves": ["time 1999-01-01T00:00:00.000Z"]}));
    let backdated = rewrite(records, &HISTORY.signer);
    accept(&backdated, &HISTORY.trust());
    faults(&backdated, &HISTORY.with_checkpoint()).mentions("not all shown");
}
