//! `foreach`, `map` and `parallel`: branches in batches, whose results come in the order of their items.

use super::run::{Failure, Moved};
use super::{Frame, FrameId, Looping};
use crate::machine::turn::Turn;
use crate::machine::{Fact, Recall};
use crate::task::{Loop, Program};
use crate::{Json, limits};

impl Turn {
    /// Between batches: reduces what has come in, then starts the next batch or ends the step.
    pub(super) fn repeat(
        &mut self,
        id: FrameId,
        frame: &Frame,
        program: &Program,
        repeat: &Loop,
        looping: &Looping,
    ) -> Moved {
        if let Some(reason) = &looping.failure {
            return self.close_failed(id, frame, reason.clone());
        }
        if looping.bytes > limits::LOOP_BYTES {
            return Err(Failure::of_run(format!(
                "the loop's results are larger than the limit of {} bytes",
                limits::LOOP_BYTES
            )));
        }
        let so_far = looping.reduced.as_ref().unwrap_or(&repeat.initial);
        if let Some(reduce) = repeat.reduce.as_ref().filter(|_| !looping.results.is_empty()) {
            let reduced =
                looping.results.iter().try_fold(so_far.clone(), |results, (position, result)| {
                    let names = |name: &str| {
                        [("results", &results), ("_", result)]
                            .iter()
                            .find(|(known, _)| *known == name)?
                            .1
                            .data()
                    };
                    self.evaluate(frame, None, &names, position + 1, |env| reduce.eval(result, env))
                })?;
            self.record(Fact::Reduced { frame: id }, Some(reduced));
            return Ok(true);
        }
        if looping.started == looping.count {
            if looping.is_shelved {
                self.lacks = Some(Recall::new(id, looping.began));
                return Ok(false);
            }
            if looping.results.is_empty() {
                return self.close(id, frame, program, so_far.clone(), false);
            }
            let initial: Vec<Json> = so_far
                .parse()
                .map_err(|_| "results are appended to `initial`, which must be a literal list".to_owned())?;
            return self.close(
                id,
                frame,
                program,
                Json::of(&initial.iter().chain(looping.results.values()).collect::<Vec<_>>()),
                false,
            );
        }
        for position in looping.started..looping.count.min(looping.started + repeat.width) {
            let stem = format_args!("`{}`[{}].{}", frame.name, frame.step, repeat.name);
            let (name, body, item) = match repeat.items {
                None => (format!("PAR:{stem}[{position}]"), repeat.bodies[position], &frame.value),
                Some(_) if repeat.width == 1 => {
                    (format!("{stem}[{position}]"), repeat.bodies[0], &looping.items()[position])
                }
                Some(_) => (
                    format!("PAR:{stem}[{}][{}]", position / repeat.width, position % repeat.width),
                    repeat.bodies[0],
                    &looping.items()[position],
                ),
            };
            self.open((id, body, position), frame, name.into(), Some(frame.scope), item.clone())?;
        }
        Ok(true)
    }
}
