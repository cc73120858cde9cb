//! The page: the verdict, and then each case.

use super::{Spool, excerpt, findings, shown};
use countersign_core::Result;
use countersign_core::plan::Plan;
use countersign_core::proof::{Item, Report, Verdict};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use std::path::Path;

pub struct Html<'a> {
    spool: Spool<'a>,
    case: Option<u64>,
    /// An approval and its run have one plan, which is shown once.
    plan_shown: Option<countersign_core::Hash>,
}

impl<'a> Html<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        Ok(Self { spool: Spool::create(path, DOCTYPE.0)?, case: None, plan_shown: None })
    }

    pub fn add(&mut self, item: &Item) -> Result<()> {
        let is_first = self.case.replace(item.case) != Some(item.case);
        self.plan_shown.take_if(|_| is_first);
        let plan =
            item.plan.as_ref().filter(|plan| self.plan_shown.replace(plan.plan_hash) != Some(plan.plan_hash));
        let row = html! {
            tr.first[is_first].against[["refused", "rejected", "run failed", "call failed", "outcome unknown"].contains(&item.event)] {
                td.time { (item.at) }
                td.event { (item.event) }
                td { (shown(&item.actor)) }
                td {
                    @if let Some(subject) = item.subject.as_ref().filter(|_| is_first || item.event == "run created") {
                        b { (subject.kind.name()) " " (excerpt(&subject.name)) } " "
                    }
                    @if let Some(step) = &item.step { b { (excerpt(step)) } " " }
                    (shown(&item.target)) " " (shown(&item.detail))
                    @if let Some(arguments) = &item.arguments { " " code { (excerpt(arguments.text())) } }
                    @if item.event == "run created" { small { "run " (shown(&item.run)) } }
                    @if item.event == "asked" { small { "approval " (shown(&item.approval)) } }
                    @if let Some(plan) = plan { (as_approved(plan)) }
                }
            }
        };
        self.spool.add((row.0 + "\n").as_bytes())
    }

    pub fn finish(mut self, report: &Report) -> Result<()> {
        let top = html! {
            (DOCTYPE)
            (PreEscaped("<html lang=en>"))
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { "Countersign proof" }
            style { (PreEscaped(include_str!("style.css"))) }
            h1 { "Countersign proof" }
            @for (position, (heading, lines)) in findings(report).into_iter().enumerate() {
                section.verdict[position == 0].against[position == 0 && report.verdict == Verdict::Failed] {
                    h2 { (heading) }
                    ul { @for line in lines { li { (excerpt(&line)) } } }
                }
            }
            h2 { @if report.verdict == Verdict::Verified { "What happened" } @else { "What the bundle claims happened" } }
            (PreEscaped("<table>"))
            tr { th { "Time (UTC)" } th { "Event" } th { "Who" } th { "What" } }
        };
        self.spool.add(b"</table></html>\n")?;
        self.spool.finish(top.0.as_bytes())
    }
}

fn as_approved(plan: &Plan) -> Markup {
    let input = plan.input.text();
    html! {
        details open {
            summary { "The plan " code { (plan.plan_hash) } }
            ol { @for step in plan.preview(&Default::default()).steps { li { b { (excerpt(&step.r#ref)) } " " (excerpt(&step.action)) } } }
            @for (file, digest) in plan.targets.values().flatten().flat_map(|target| &target.files).collect::<std::collections::BTreeSet<_>>() {
                p { "Pins " (excerpt(file)) " " code { (shown(digest)) } }
            }
            @if input != "null" && input != "{}" { p { "Input " code { (excerpt(input)) } } }
            @if !plan.budget.is_open() { p { "Budget " (plan.budget) } }
        }
    }
}
