//! Evaluating a step's expressions. The clock and the seed come from the commit, so deciding it again gives the
//! same values; a redrive has those of the run before it.

use super::{Frame, names};
use crate::Json;
use crate::machine::Fact;
use crate::machine::turn::Turn;
use crate::task::{Program, Template};
use countersign_expr::{Data, Env};
use std::cell::Cell;

impl Turn {
    /// `names` is asked first, and then the frame's scope if there is a `program`. `salt` tells apart the
    /// evaluations that one step makes for many items.
    pub(super) fn evaluate<T>(
        &mut self,
        frame: &Frame,
        program: Option<&Program>,
        names: &dyn Fn(&str) -> Option<Data>,
        salt: usize,
        work: impl FnOnce(&Env) -> Result<T, String>,
    ) -> Result<T, String> {
        let place = || format!("{}#{salt}", frame.place());
        let fresh =
            self.stamp.id.0.as_u128() ^ (u128::from(self.task().transitions) << 32 | salt as u128) << 48;
        let earlier = self.legacy.as_ref().and_then(|legacy| legacy.draws.get(&place()).copied());
        let (at, seed) = earlier.unwrap_or((self.stamp.at, uuid::Uuid::from_u128(fresh)));
        let lacks_secrets = Cell::new(false);
        let look_up = |name: &str| {
            let found = names(name).or_else(|| names::look_up(name, &self.run, self.task(), program?, frame));
            lacks_secrets.set(found.is_none() && name == "secrets");
            found
        };
        let result = work(&Env { names: &look_up, now_ms: at.0, seed: seed.as_u128(), spent: &self.spent });
        // One that failed draws afresh in a redrive, and so has another chance.
        if self.spent.chance.take() && result.is_ok() {
            self.record(Fact::Drawn { place: place(), at, seed }, None);
        }
        result.map_err(|why| {
            if lacks_secrets.get() {
                "a secret can be used only in the arguments of a tool that calls an action".into()
            } else {
                why
            }
        })
    }

    pub(super) fn in_scope<T>(
        &mut self,
        frame: &Frame,
        program: &Program,
        work: impl FnOnce(&Env) -> Result<T, String>,
    ) -> Result<T, String> {
        self.evaluate(frame, Some(program), &|_| None, 0, work)
    }

    pub(super) fn value_of(
        &mut self,
        template: &Template,
        frame: &Frame,
        program: &Program,
    ) -> Result<Json, String> {
        self.in_scope(frame, program, |env| template.eval(&frame.value, env))
    }
}
