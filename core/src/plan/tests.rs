//! The plan hash follows behaviour and ignores spelling, and a difference is told in words.

use super::*;
use crate::catalog::{SecretInfo, schedule::DesiredStatus};
use crate::estate::{Disk, Estate};
use crate::source::Document;
use crate::{Actor, Timestamp, graph::Draft, task::TaskDraft};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::sync::Arc;

const GRAPH: &str = "
name: release
steps:
  - {ref: announce, kind: eventing-emit, config: {label: starting}}
  - {ref: pack, kind: schedule-fire, config: {schedule_id: pack}}
  - {ref: soak, kind: wait, config: {seconds: 60}, depends_on: [announce, pack]}
  - {ref: hold, kind: approval-gate, config: {reason: window}, depends_on: [soak]}
  - {ref: ship, kind: schedule-fire, config: {schedule_id: ship}, depends_on: [hold]}
  - {ref: tell, kind: notify-test, config: {route_id: oncall}, depends_on: [ship]}
";

const TASK: &str = "{name: release, main: [{tool: deploy, arguments: {a: 1, b: $ _.b}}, {tool: page}]}";

const ESTATE: &str = "
actions:
  archive: {command: [./pack.sh, fast], env: {MODE: live}}
  deploy:
    http: {method: POST, url: 'https://ci.example.com/deploy', bearer: {secret: CI}, headers: {x-env: prod}}
    timeout: 60s
    idempotent: false
    attempts: 2
    cost: 0.5
    input_schema: {type: object, required: []}
  page: {http: {url: 'https://chat.example.com/hook'}, notifies: true}
  unused: {http: {url: 'https://other.example.com'}}
schedules: {pack: {action: archive}, ship: {action: deploy}}
routes: {oncall: {action: page}}
";

/// Everything that a plan is made from, as people write it.
#[derive(Clone)]
struct Sources {
    definition: String,
    estate: String,
    script: String,
    tenant: String,
    input: String,
}

impl Sources {
    fn of(definition: &str) -> Self {
        let [definition, estate, script, tenant, input] =
            [definition, ESTATE, "tar -c app", "default", "{}"].map(String::from);
        Self { definition, estate, script, tenant, input }
    }

    /// Replaces text that occurs exactly once among the sources.
    #[track_caller]
    fn edit(mut self, from: &str, to: &str) -> Self {
        let texts = [&mut self.definition, &mut self.estate, &mut self.script, &mut self.tenant];
        assert_eq!(texts.iter().map(|text| text.matches(from).count()).sum::<usize>(), 1, "{from}");
        texts.into_iter().for_each(|text| *text = text.replace(from, to));
        self
    }

    fn input(self, input: &str) -> Self {
        Self { input: input.into(), ..self }
    }

    fn plan_after(&self, change: impl FnOnce(&mut Catalog)) -> Plan {
        let disk = Disk { defect: &|_| None, dir: "/srv", is_file: &|path| path.ends_with(".sh") };
        let estate = Estate::read(&Document::yaml(&self.estate).unwrap(), Some(&disk)).unwrap();
        let mut catalog = estate.laid_over(&Catalog::default()).unwrap();
        change(&mut catalog);
        let document = Document::yaml(&self.definition).unwrap();
        let (kind, name, body) = if TaskDraft::is_task(&document) {
            let draft = TaskDraft::read(&document).unwrap();
            (SubjectKind::Task, draft.name, Body::Task(draft.program))
        } else {
            let draft = Draft::read(&document, None).unwrap();
            (SubjectKind::Workflow, draft.name, Body::graph(&draft.steps))
        };
        let files = Files::from([("/srv/pack.sh".into(), Hash::of(self.script.as_bytes()))]);
        Plan::new(&self.tenant.parse().unwrap(), Subject::new(kind, "id", &name), body, &catalog, &files)
            .with_input(Some(&Document::json(&self.input).unwrap().value))
    }

    fn plan(&self) -> Plan {
        self.plan_after(|_| ())
    }

    fn hash(&self) -> Hash {
        self.plan().plan_hash
    }
}

fn graph() -> Sources {
    Sources::of(GRAPH)
}

#[track_caller]
fn assert_each_edit_has_its_own_hash(definition: &str, edits: &[(&str, &str)]) {
    let mut seen = BTreeSet::from([Sources::of(definition).hash()]);
    for (from, to) in edits {
        assert!(seen.insert(Sources::of(definition).edit(from, to).hash()), "{from} -> {to}");
    }
}

/// Stored approvals name these hashes, so a change here voids them all and needs a new domain version.
#[test]
fn hashes_are_pinned() {
    let least = Sources::of("{name: least, steps: [{ref: a, kind: wait, config: {seconds: 1}}]}");
    let hashes = [least, graph(), Sources::of(TASK).input(r#"{"b": 1.0}"#)].map(|it| it.hash().to_string());
    let pinned = [
        "f1bd09f788b42d346aeafad05bc80344397b37c9164d99f3440350bffb8287fb",
        "cc08883a69edd178d0e00654162018c30999af13e72e9e5981dba83c3c5e752f",
        "686d3ec26717d91f2a6d6a5b113bc86a6f122a4697874fd01ba52fd2130b7f61",
    ];
    assert_eq!(hashes, pinned);
}

#[test]
fn spelling_and_unreachable_actions_do_not_change_the_hash() {
    for (from, to) in [
        ("[announce, pack]", "[pack, announce]"),
        ("name: release", "# A comment.\r\nname: 'release'\r\ndescription: Ships it."),
        ("{ref: pack, kind: schedule-fire,", "{kind: schedule-fire, depends_on: [], \"ref\": pack,"),
        ("timeout: 60s", "timeout: 1m"),
        ("cost: 0.5", "cost: 0.50"),
        ("method: POST, ", ""),
        ("    idempotent: false\n", ""),
        ("ci.example.com", "CI.example.com:443"),
        ("x-env", "X-Env"),
        ("{type: object, required: []}", "{required: [], type: object}"),
        ("other.example.com", "another.example.com"),
    ] {
        assert_eq!(graph().edit(from, to).hash(), graph().hash(), "{from} -> {to}");
    }
    let as_json = Document::yaml(GRAPH).unwrap().value.to_string();
    assert_eq!(Sources::of(&as_json).hash(), graph().hash());
}

#[test]
fn whatever_changes_what_a_graph_does_changes_its_hash() {
    let edits = [
        ("default", "acme"),
        ("name: release", "name: hotfix"),
        ("ref: tell", "ref: told"),
        ("label: starting", "label: started"),
        ("seconds: 60", "seconds: 61"),
        ("reason: window", "reason: other"),
        ("depends_on: [hold]", "depends_on: [soak]"),
        ("schedule_id: ship", "schedule_id: pack"),
        ("ship: {action: deploy}", "ship: {action: unused}"),
        ("tar -c app", "tar -c ."),
        ("fast", "slow"),
        ("MODE: live", "MODE: test"),
        ("MODE: live", "MODE: {secret: live}"),
        ("method: POST", "method: PUT"),
        ("com/deploy", "com/destroy"),
        ("secret: CI", "secret: ROOT"),
        ("x-env: prod", "x-env: test"),
        ("timeout: 60s", "timeout: 61s"),
        ("idempotent: false", "idempotent: true"),
        ("attempts: 2", "attempts: 3"),
        ("cost: 0.5", "cost: 0.6"),
        ("required: []", "required: [version]"),
        ("chat.example.com", "chat.example.org"),
    ];
    assert_each_edit_has_its_own_hash(GRAPH, &edits);
}

#[test]
fn whatever_changes_what_a_task_does_changes_its_hash() {
    let edits = [
        ("a: 1", "a: 1.0"),
        ("a: 1", "a: '1'"),
        ("a: 1, b: $ _.b", "b: $ _.b, a: 1"),
        ("$ _.b", "$ _.c"),
        ("{tool: page}", "{tool: unused}"),
        ("{tool: page}", "{foreach: {in: $ _, do: {tool: page}}}"),
        ("main:", "input_schema: {type: object}, main:"),
        ("com/deploy", "com/destroy"),
    ];
    assert_each_edit_has_its_own_hash(TASK, &edits);
}

#[test]
fn trap_inputs_that_only_look_alike_have_different_hashes() {
    let values = ["1", "1.0", "\"1\"", "[1]", "null", "9007199254740992", "9007199254740993"];
    let huge = ["100000000000000000000000000001", "100000000000000000000000000002"];
    let plan = |value| graph().input(&format!(r#"{{"n": {value}}}"#)).plan();
    let plans: Vec<Plan> = values.iter().chain(&huge).map(plan).collect();
    assert_eq!(plans.iter().map(|it| it.plan_hash).collect::<BTreeSet<_>>().len(), plans.len());
    assert!(plans.iter().all(|it| it.definition_hash == plans[0].definition_hash));
}

#[test]
fn the_order_of_input_keys_counts_only_where_it_can_be_observed() {
    let hashes =
        |it| [r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#].map(|input| Sources::of(it).input(input).hash());
    let ([graph, graph_reordered], [task, task_reordered]) = (hashes(GRAPH), hashes(TASK));
    assert_eq!(graph, graph_reordered);
    assert_ne!(task, task_reordered);
}

#[test]
fn trap_fields_do_not_run_into_each_other() {
    let hash = |first, second| Hasher::new("test").field(first).field(second).finish();
    assert_ne!(hash("a", "bc"), hash("ab", "c"));
    assert_each_edit_has_its_own_hash(GRAPH, &[("fast", "a, bc"), ("fast", "ab, c"), ("fast", "ab c")]);
}

#[test]
fn setting_or_rotating_a_secret_voids_nothing() {
    for at in [1, 2] {
        let info = SecretInfo {
            id: "1".into(),
            description: None,
            metadata: Default::default(),
            created_at: Timestamp(0),
            name: "CI".into(),
            updated_by: Actor::person("owner"),
            updated_at: Timestamp(at),
        };
        let plan = graph().plan_after(|catalog| drop(catalog.secrets.insert("CI".into(), info.into())));
        assert_eq!(plan.plan_hash, graph().hash());
    }
}

#[test]
fn trap_pausing_a_schedule_changes_the_hash() {
    let paused = graph().plan_after(|catalog| {
        Arc::make_mut(catalog.schedules.get_mut("ship").unwrap()).desired_status = DesiredStatus::Paused;
    });
    assert_ne!(paused.plan_hash, graph().hash());
    let changes = paused.changes_since(&graph().plan());
    assert!(
        changes.starts_with("schedule ship") && changes.ends_with(r#""active" to "paused""#),
        "{changes}"
    );
}

#[test]
fn a_retry_is_another_plan_for_each_set_of_kept_steps() {
    let run = RunId(uuid::Uuid::from_u128(1));
    let keeping = |step: &str| {
        graph().plan().with_retry(Retry {
            of: run,
            root: run,
            kept: [step.into()].into(),
            changes: None,
            reusable: None,
        })
    };
    assert_eq!(
        BTreeSet::from([graph().hash(), keeping("pack").plan_hash, keeping("announce").plan_hash]).len(),
        3
    );
}

#[test]
fn a_difference_names_its_place_and_both_values() {
    let changes = |from, to| graph().edit(from, to).plan().changes_since(&graph().plan());
    assert_eq!(changes("[announce, pack]", "[pack, announce]"), "");
    assert_eq!(changes("seconds: 60", "seconds: 5"), "step soak seconds changed from 60 to 5");
    assert_eq!(changes("ref: tell", "ref: told"), "step tell was removed; step told was added");
    let (old, new) = (Hash::of(b"tar -c app"), Hash::of(b"true"));
    let script = changes("tar -c app", "true");
    assert!(
        script.contains(&format!("pack.sh changed from sha256:{old:.12} to sha256:{new:.12}")),
        "{script}"
    );
}

#[test]
fn a_difference_in_the_input_gives_no_value_away() {
    let with_card = |number| graph().input(&format!(r#"{{"config": {{"card": "{number}"}}}}"#)).plan();
    assert_eq!(with_card("4111").changes_since(&with_card("5500")), "input.config.card changed");
}

#[test]
fn a_long_difference_is_cut_short_and_says_so() {
    let input: Value = (0..20).map(|n| (format!("key{n}"), n)).collect();
    let changes = graph().input(&input.to_string()).plan().changes_since(&graph().plan());
    assert!(changes.starts_with("input.key0 was added") && changes.ends_with("and 12 more"), "{changes}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_order_of_steps_in_the_file_does_not_change_the_hash(
        steps in Just(GRAPH.lines().skip(3).collect::<Vec<_>>()).prop_shuffle()
    ) {
        let shuffled = format!("name: release\nsteps:\n{}", steps.join("\n"));
        prop_assert_eq!(Sources::of(&shuffled).hash(), graph().hash());
    }

    #[test]
    fn a_stored_plan_reads_back_with_every_digit(number in "-?[1-9][0-9]{0,30}(\\.[0-9]{1,5})?") {
        let plan = Sources::of(TASK).edit("a: 1", &format!("a: {number}")).input(&format!("[{number}]")).plan();
        let stored = Json::of(&plan);
        prop_assert!(stored.text().contains(&format!(r#""a":{number},"#)), "{}", stored.text());
        prop_assert_eq!(stored.parse::<Plan>().unwrap(), plan);
    }
}
