//! Folds a task's entries into its frames. `None` means that the entry is not legal where it stands.

use super::{Doing, Frame, FrameId, Looping, Move, Talk, TaskState, Transition};
use crate::machine::Fact;
use crate::task::{Loop, Program, StepKind};
use crate::{Hash, Json, Timestamp};
use std::sync::Arc;

/// A longer path is replaced by its digest, so that recursion does not make every call's id longer.
const PATH_BYTES: usize = 120;

impl TaskState {
    pub(in crate::machine) fn fold(
        &mut self,
        fact: &Fact,
        payload: Option<&Json>,
        program: &Program,
        at: Timestamp,
        seq: u64,
    ) -> Option<()> {
        match fact {
            Fact::Transition(transition) => {
                (transition.n == self.transitions).then_some(())?;
                self.transition(transition, payload, program)?;
                (self.transitions, self.latest) =
                    (transition.n + 1, Some((transition.r#type, payload.cloned(), at)));
            }
            Fact::Loop { frame } => {
                let items = payload?.parse::<Vec<Json>>().ok()?;
                let at = self.frames.get(frame)?;
                let StepKind::Loop(Loop { carries_on, .. }) = program.blocks[at.block].get(at.step)?.kind
                else {
                    return None;
                };
                let looping = Looping {
                    list: payload?.clone(),
                    count: items.len(),
                    items: Arc::new(items.into()),
                    began: (seq, self.transitions),
                    is_shelved: false,
                    started: 0,
                    running: 0,
                    results: Default::default(),
                    bytes: 0,
                    reduced: None,
                    carries_on,
                    failed: 0,
                    failure: None,
                };
                self.frames.get_mut(frame)?.doing = Doing::Looping(looping.into());
            }
            Fact::Reduced { frame } => {
                let Doing::Looping(looping) = &mut self.frames.get_mut(frame)?.doing else { return None };
                (looping.reduced, looping.results, looping.bytes) = (payload.cloned(), Default::default(), 0);
            }
            Fact::Set { scope } => {
                let state = Arc::make_mut(self.frames.get_mut(scope)?.state.get_or_insert_default());
                for (key, value) in payload?.entries().ok()? {
                    match state.iter_mut().find(|(known, _)| *known == key) {
                        Some(entry) => entry.1 = value,
                        None => state.push((key, value)),
                    }
                }
            }
            Fact::Sleep { frame, until } => self.frames.get_mut(frame)?.doing = Doing::Sleeping(*until),
            Fact::EarlyInput { key } => {
                self.input_keys.insert_mut(*key);
                self.early.push_back((*key, payload?.clone()));
            }
            Fact::Metadata => self.metadata = payload.cloned(),
            Fact::Said { frame, model, is_capped } => {
                self.forget_calls(*frame)?;
                let talk = &mut self.frames.get_mut(frame)?.talk;
                let (turn, request) = (talk.as_ref().map_or(1, |talk| talk.turn + 1), payload?.clone());
                *talk = Some(
                    Talk { model: model.clone(), turn, request, is_capped: *is_capped, answers: Vec::new() }
                        .into(),
                );
            }
            Fact::Logged | Fact::Drawn { .. } => {}
            _ => return None,
        }
        Some(())
    }

    fn transition(&mut self, transition: &Move, value: Option<&Json>, program: &Program) -> Option<()> {
        let (id, kind) = (transition.frame, transition.r#type);
        kind.may_follow(self.frames.get(&id).map(|frame| frame.last)).then_some(())?;
        match kind {
            Transition::Init | Transition::InitBranch => return self.open(transition, value?, program),
            Transition::FinishBranch => return self.close(transition, value?),
            Transition::Error | Transition::Cancelled => return Some(()),
            Transition::Step | Transition::Finish => self.forget_calls(id)?,
            _ => {}
        }
        let (frame, value) = (self.frames.get_mut(&id)?, value?.clone());
        frame.last = kind;
        match kind {
            Transition::Wait => {
                frame.doing = Doing::Waiting { until: transition.until?, since: transition.n, info: value }
            }
            Transition::Resume => {
                frame.doing = match &mut frame.talk {
                    Some(talk) => {
                        talk.answers.push(value);
                        Doing::Ready
                    }
                    None => Doing::Done { output: value, returns: false },
                };
                if let Some(key) = transition.key {
                    self.take_input(key);
                }
            }
            _ if transition.callee.is_some() => {}
            _ => {
                frame.talk = None;
                frame.history.as_mut()?.push_back_mut((frame.value.clone(), value.clone()));
                (frame.step, frame.value, frame.doing) = (frame.step + 1, value, Doing::Ready);
            }
        }
        Some(())
    }

    fn forget_calls(&mut self, frame: FrameId) -> Option<()> {
        if !self.calls.is_empty() {
            self.calls.extract_if(self.frames.get(&frame)?.calls(), |_, _| true).for_each(drop);
        }
        Some(())
    }

    fn take_input(&mut self, key: Hash) {
        self.input_keys.insert_mut(key);
        if self.early.front().is_some_and(|(oldest, _)| *oldest == key) {
            self.early.pop_front();
        }
    }

    fn open(&mut self, transition: &Move, value: &Json, program: &Program) -> Option<()> {
        let is_named = transition.scope == transition.frame;
        let mut frame = Frame {
            parent: None,
            scope: transition.scope,
            depth: 0,
            name: transition.workflow.clone(),
            path: transition.workflow.clone(),
            block: program.workflows["main"],
            step: 0,
            last: transition.r#type,
            value: value.clone(),
            doing: Doing::Ready,
            talk: None,
            may_fail: false,
            history: is_named.then(Default::default),
            state: None,
        };
        if let Some((parent_id, block, position)) = transition.opens {
            let parent = self.frames.get_mut(&parent_id)?;
            frame.may_fail =
                parent.may_fail || matches!(&parent.doing, Doing::Looping(looping) if looping.carries_on);
            match &mut parent.doing {
                Doing::Looping(looping) => {
                    (looping.started, looping.running) = (looping.started + 1, looping.running + 1)
                }
                doing => *doing = Doing::Branching,
            }
            let path = format!("{}.{position}", parent.place());
            frame.path =
                if path.len() > PATH_BYTES { format!("{:.24}", Hash::of(path.as_bytes())) } else { path }
                    .into();
            (frame.parent, frame.depth, frame.block) = (Some((parent_id, position)), parent.depth + 1, block);
            self.leaves.remove_mut(&parent_id);
        }
        program.blocks.get(frame.block)?;
        self.frames.insert_mut(transition.frame, frame);
        self.leaves.insert_mut(transition.frame);
        Some(())
    }

    fn close(&mut self, transition: &Move, output: &Json) -> Option<()> {
        let Move { frame: id, returns, failed, .. } = *transition;
        let (parent_id, position) = self.frames.get(&id)?.parent?;
        self.forget_calls(id)?;
        self.frames.remove_mut(&id);
        self.leaves.remove_mut(&id);
        match &mut self.frames.get_mut(&parent_id)?.doing {
            Doing::Looping(looping) => {
                looping.results.insert_mut(position, output.clone());
                if failed && looping.carries_on {
                    (looping.failed, self.failed_items) = (looping.failed + 1, self.failed_items + 1);
                } else if failed {
                    looping.failure.get_or_insert(output.clone());
                }
                (looping.running, looping.bytes) = (looping.running - 1, looping.bytes + output.text().len());
                if looping.running > 0 {
                    return Some(());
                }
            }
            doing if failed => *doing = Doing::Failed(output.clone()),
            doing => *doing = Doing::Done { output: output.clone(), returns },
        }
        self.leaves.insert_mut(parent_id);
        Some(())
    }
}
