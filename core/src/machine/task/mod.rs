//! Tasks on the machine. Each activation of a workflow or branch is a frame, and the frames are kept in a
//! flat persistent map, so that neither depth nor length makes a step or a clone dearer.

mod evaluate;
mod fold;
mod loops;
mod names;
mod prompt;
mod run;
mod tools;
mod view;

pub use view::{Cursor, Execution, TransitionRow};

use super::state::StepState;
use crate::task::Block;
use crate::{Hash, Json, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

/// The number of the transition that opened the frame, so `main` is 0.
pub type FrameId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transition {
    Init,
    InitBranch,
    Wait,
    Resume,
    Step,
    FinishBranch,
    Finish,
    Error,
    Cancelled,
}

impl Transition {
    /// Whether it may be a branch's next transition.
    pub fn may_follow(self, last: Option<Self>) -> bool {
        match (last, self) {
            (Some(Self::Finish | Self::FinishBranch | Self::Error | Self::Cancelled), _) => false,
            (_, Self::Cancelled) | (None, Self::Init | Self::InitBranch | Self::Error) => true,
            (None, _) | (_, Self::Init | Self::InitBranch) | (Some(Self::Init), Self::FinishBranch) => false,
            (Some(last), next) => (last == Self::Wait) == (next == Self::Resume),
        }
    }
}

/// A transition, with all that is needed to show it without reading those before it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub r#type: Transition,
    /// Its number among the run's transitions.
    pub n: u64,
    pub frame: FrameId,
    pub workflow: Arc<str>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub step: usize,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub scope: FrameId,
    /// The list of steps that `step` counts in.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub block: Block,
    pub label: Option<String>,
    /// On `init_branch`: the parent frame, the block to run and the position among the parent's branches.
    pub opens: Option<(FrameId, Block, usize)>,
    /// On a `step` that is about to call a subworkflow.
    pub callee: Option<String>,
    /// On a `finish_branch` that a `return` is passing through.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub returns: bool,
    /// On a `finish_branch` within a loop that carries on: the branch failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// On `wait`, and on the `resume` of one that timed out: its deadline.
    pub until: Option<Timestamp>,
    /// On `resume`: the digest of the input's idempotency key.
    pub key: Option<Hash>,
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct TaskState {
    pub frames: rpds::RedBlackTreeMapSync<FrameId, Frame>,
    /// The frames that do not wait for branches of their own.
    pub leaves: rpds::RedBlackTreeSetSync<FrameId>,
    /// The calls that frames are making, by id.
    pub calls: BTreeMap<String, StepState>,
    pub transitions: u64,
    pub latest: Option<(Transition, Option<Json>, Timestamp)>,
    /// Inputs that came before their wait, oldest first.
    pub early: std::collections::VecDeque<(Hash, Json)>,
    pub input_keys: rpds::RedBlackTreeSetSync<Hash>,
    pub metadata: Option<Json>,
    pub failed_items: u64,
    /// In a redrive onto a revision: the earlier calls whose results it has taken.
    pub kept: rpds::RedBlackTreeSetSync<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Frame {
    /// The parent frame, and this one's position among its branches.
    pub parent: Option<(FrameId, usize)>,
    /// The frame of the named workflow whose `steps` and `state` this one sees.
    pub scope: FrameId,
    pub depth: usize,
    pub name: Arc<str>,
    /// Where it stands in the run, in a form that is the same in every run of the plan.
    pub path: Arc<str>,
    pub block: Block,
    pub step: usize,
    pub last: Transition,
    /// `_`.
    pub value: Json,
    pub doing: Doing,
    pub talk: Option<Box<Talk>>,
    /// Whether it is within a loop that carries on past a failure.
    pub may_fail: bool,
    /// For a named workflow: each finished step's input and output, and what has been `set`.
    pub history: Option<rpds::VectorSync<(Json, Json)>>,
    pub state: Option<Arc<Vec<(String, Json)>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Doing {
    Ready,
    Branching,
    Looping(Box<Looping>),
    Sleeping(Timestamp),
    /// `since` is the number of the `wait`, by which the oldest is answered first.
    Waiting {
        until: Timestamp,
        since: u64,
        info: Json,
    },
    /// One of its branches failed, for this reason.
    Failed(Json),
    /// The step has its output, and is still to be closed.
    Done {
        output: Json,
        returns: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Looping {
    pub list: Json,
    /// `list`, taken apart on first use.
    #[serde(skip)]
    items: Arc<std::sync::OnceLock<Vec<Json>>>,
    pub count: usize,
    /// The commit and the transition at which it began.
    pub began: (u64, FrameId),
    /// Whether a snapshot has left out some of `results`.
    pub is_shelved: bool,
    pub started: usize,
    pub running: usize,
    /// Results that are not yet reduced, by position.
    pub results: rpds::RedBlackTreeMapSync<usize, Json>,
    pub bytes: usize,
    pub reduced: Option<Json>,
    pub carries_on: bool,
    pub failed: usize,
    /// If it does not carry on: why its first item failed.
    pub failure: Option<Json>,
}

/// A prompt step's conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Talk {
    pub model: crate::plan::TargetRef,
    /// From 1.
    pub turn: u64,
    pub request: Json,
    pub is_capped: bool,
    /// What the client has answered to this turn's function calls.
    pub answers: Vec<Json>,
}

impl Talk {
    /// The id of this turn's call. Those of its tool calls add their positions.
    pub fn call(&self, frame: &Frame) -> String {
        format!("{}:{}", frame.place(), self.turn)
    }
}

impl Looping {
    pub fn items(&self) -> &[Json] {
        self.items.get_or_init(|| self.list.parse().unwrap_or_default())
    }
}

impl Frame {
    fn each_value(&mut self, visit: &mut dyn FnMut(&mut Json)) {
        visit(&mut self.value);
        self.talk
            .iter_mut()
            .flat_map(|talk| talk.answers.iter_mut().chain([&mut talk.request]))
            .for_each(&mut *visit);
        if let Some(history) = &mut self.history {
            for position in 0..history.len() {
                let (input, output) = &mut history[position];
                [input, output].into_iter().for_each(&mut *visit);
            }
        }
        self.state.iter_mut().flat_map(Arc::make_mut).for_each(|(_, value)| visit(value));
        match &mut self.doing {
            Doing::Ready | Doing::Branching | Doing::Sleeping(_) => {}
            Doing::Waiting { info: value, .. } | Doing::Done { output: value, .. } | Doing::Failed(value) => {
                visit(value)
            }
            Doing::Looping(looping) => {
                for position in looping.results.keys().copied().collect::<Vec<_>>() {
                    looping.results.get_mut(&position).into_iter().for_each(&mut *visit);
                }
                looping
                    .reduced
                    .iter_mut()
                    .chain(&mut looping.failure)
                    .chain([&mut looping.list])
                    .for_each(visit);
            }
        }
    }

    /// The ids of its present step's calls: its own, or a turn's with those that follow it after a dot.
    fn calls(&self) -> std::ops::Range<String> {
        let (first, past) =
            self.talk.as_ref().map_or_else(|| (self.place(), " "), |talk| (talk.call(self), "/"));
        let end = [&first, past].concat();
        first..end
    }

    /// The id of its current step, and so of that step's call.
    pub fn place(&self) -> String {
        if self.history.is_some() { format!("{}.{}", self.path, self.step) } else { self.path.to_string() }
    }
}

impl TaskState {
    pub fn each_frame(&mut self, mut visit: impl FnMut(&mut Frame)) {
        for id in self.frames.keys().copied().collect::<Vec<_>>() {
            self.frames.get_mut(&id).into_iter().for_each(&mut visit);
        }
    }

    pub fn each_value(&mut self, visit: &mut dyn FnMut(&mut Json)) {
        let replies = self.calls.values_mut().flat_map(|call| &mut call.reply);
        let latest = self.latest.iter_mut().flat_map(|(_, value, _)| value);
        replies.chain(latest).chain(&mut self.metadata).for_each(&mut *visit);
        self.early.iter_mut().for_each(|(_, input)| visit(input));
        self.each_frame(|frame| frame.each_value(visit));
    }

    /// The calls of a frame's present step.
    pub fn calls_of(&self, frame: &Frame) -> impl Iterator<Item = (&String, &StepState)> {
        self.calls.range(frame.calls())
    }

    pub fn leaf_frames(&self) -> impl Iterator<Item = (FrameId, &Frame)> {
        self.leaves.iter().map(|id| (*id, &self.frames[id]))
    }

    pub fn oldest_wait(&self) -> Option<(FrameId, &Json, Timestamp)> {
        let waits = self.leaf_frames().filter_map(|(id, frame)| match &frame.doing {
            Doing::Waiting { until, since, info } => Some((*since, (id, info, *until))),
            _ => None,
        });
        waits.min_by_key(|(since, _)| *since).map(|(_, wait)| wait)
    }

    /// Whether some frame could go on as soon as a worker looks.
    pub fn is_ready(&self) -> bool {
        self.transitions == 0
            || self.leaf_frames().any(|(_, frame)| match frame.doing {
                Doing::Ready => self.calls_of(frame).all(|(_, call)| call.status.has_ended()),
                Doing::Looping(_) | Doing::Done { .. } | Doing::Failed(_) => true,
                Doing::Branching | Doing::Sleeping(_) | Doing::Waiting { .. } => false,
            })
    }
}
