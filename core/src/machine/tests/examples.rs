//! Legal transitions, the pauses between attempts, and the cost of calls in doubt.

use super::sim::{COST, Event, Sim, success};
use crate::graph::{Step, StepKind};
use crate::machine::{Outcome, RunStatus, Transition::*};
use crate::{Millis, approval::Choice, plan::Body};

fn calling(action: &str) -> Sim {
    let step = Step::alone("call", StepKind::ScheduleFire { schedule_id: action.into() });
    let mut sim = Sim::new(Body::graph(&[step]));
    sim.happen(Event::Vote(Choice::Approve));
    sim
}

/// Fails the attempt under way, and lets the pause pass. Gives its length.
fn pause_after(sim: &mut Sim, retry_after: Option<Millis>) -> u64 {
    sim.happen(Event::Hear(
        0,
        Outcome::Refused { why: "busy".into(), reply: None, transient: true, retry_after },
    ));
    let pause = sim.now.until(sim.last().due.unwrap());
    for (span, calls) in [(pause.0 - 1, 0), (1, 1)] {
        sim.happen(Event::Pass(Millis(span)));
        assert_eq!(sim.last().run.calls_in_flight().count(), calls);
    }
    pause.0
}

#[test]
fn each_transition_has_its_legal_successors() {
    // Each branch is checked by itself, so its closing transition is its last.
    let all = [Init, InitBranch, Resume, FinishBranch, Wait, Step, Finish, Error, Cancelled];
    let table = [
        (vec![None], &[Init, InitBranch, Error, Cancelled][..]),
        (vec![Some(Init)], &all[4..]),
        (vec![Some(Wait)], &[Resume, Cancelled]),
        (vec![Some(InitBranch), Some(Step), Some(Resume)], &all[3..]),
        (vec![Some(Finish), Some(FinishBranch), Some(Error), Some(Cancelled)], &[]),
    ];
    for (lasts, legal) in table {
        for last in lasts {
            assert_eq!(
                Vec::from_iter(all.into_iter().filter(|next| next.may_follow(last))),
                legal,
                "{last:?}"
            );
        }
    }
}

#[test]
fn pauses_double_with_a_little_jitter() {
    let mut sim = calling("again");
    for least in [500, 1_000] {
        assert!((least..=least + least / 4).contains(&pause_after(&mut sim, None)));
    }
}

#[test]
fn retry_after_lengthens_a_pause_up_to_a_day() {
    let pause = |asked| pause_after(&mut calling("again"), Some(asked));
    assert!(pause(Millis(1)) >= 500);
    assert_eq!(pause(Millis::seconds(90)), 90_000);
    assert_eq!(pause(Millis::hours(100)), Millis::hours(24).0);
}

#[test]
fn a_call_whose_every_attempt_is_in_doubt_stays_charged() {
    let mut sim = calling("again");
    (0..6).for_each(|_| sim.happen(Event::Pass(Millis::hours(1))));
    assert_eq!((sim.last().run.status, sim.charged()), (RunStatus::Failed, COST));
}

#[test]
fn a_late_success_is_charged_though_a_person_found_none() {
    let mut sim = calling("once");
    for event in [Event::Pass(Millis::hours(1)), Event::Resolve(false), Event::Hear(0, success())] {
        sim.happen(event);
    }
    assert_eq!(sim.charged(), COST);
}
