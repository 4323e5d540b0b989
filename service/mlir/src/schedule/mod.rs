//! A model of a schedule. It knows the shape of every tile, and so which actions can apply.
//!
//! Operations are taken from the last to the first, so that a consumer's loops exist when its producers' turn comes.

mod actions;
pub(crate) mod one_step;
pub(crate) mod prior;
pub(crate) mod script;

use std::sync::Arc;

pub(crate) use self::actions::{ACTIONS, Action, MAX_LOOPS};
use crate::payload::{Operation, Payload};

/// The loops of tiles that one operation may have.
const MAX_TILINGS: usize = 16;
/// The copies of one operation that remainders and unrolling may make.
const MAX_COPIES: i64 = 128;
/// The iterations of a tile that is vectorised, and of all its copies.
const MAX_VECTOR: i64 = 1024;
const MAX_VECTORS: i64 = 16 * MAX_VECTOR;

#[derive(Clone)]
pub(crate) struct Schedule {
    pub payload: Arc<Payload>,
    /// One for each operation.
    pub nests: Vec<Nest>,
    /// The present operation.
    pub cursor: usize,
    pub is_over: bool,
    /// Whether a contraction becomes dot products, and not outer products.
    uses_dot_products: bool,
}

/// What has been done to one operation.
#[derive(Clone, Default)]
pub(crate) struct Nest {
    /// From the outermost in.
    steps: Vec<Step>,
    /// For each loop, its iterations in each copy of the operation. A remainder is a copy of its own.
    extents: Vec<Vec<i64>>,
    pub copies: i64,
    /// The order of the loops within a tile.
    pub order: Vec<usize>,
    pub is_vectorized: bool,
    /// The operation in whose loops this one is computed.
    pub host: Option<usize>,
    /// For each of the host's loops of tiles that it is in, those of its own loops which that one cuts.
    cuts: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Tile(Tiling),
    Pack(usize),
}

/// A loop of tiles.
#[derive(Clone, Copy, PartialEq)]
struct Tiling {
    counter: usize,
    size: i64,
    /// Whether some tile is smaller than the size.
    is_ragged: bool,
    is_parallel: bool,
    unroll: i64,
}

impl Step {
    fn tiling(&self) -> Option<Tiling> {
        if let Step::Tile(tiling) = self { Some(*tiling) } else { None }
    }
}

impl Nest {
    /// The iterations of each loop in the largest tile.
    pub fn tile(&self) -> Vec<i64> {
        self.extents.iter().map(|extents| extents.iter().copied().max().unwrap_or(1)).collect()
    }

    fn tilings(&self) -> impl Iterator<Item = Tiling> {
        self.steps.iter().filter_map(Step::tiling)
    }

    pub fn depth(&self) -> usize {
        self.tilings().count()
    }

    pub fn is_parallel(&self) -> bool {
        self.tilings().any(|tiling| tiling.is_parallel)
    }

    /// The iterations of the largest tile.
    fn volume(&self) -> i64 {
        self.tile().into_iter().product()
    }

    fn is_too_large(&self) -> bool {
        self.depth() > MAX_TILINGS
            || self.copies > MAX_COPIES
            || self.is_vectorized && (self.volume() > MAX_VECTOR || self.volume() * self.copies > MAX_VECTORS)
    }

    fn add_tiling(&mut self, counter: usize, size: i64) {
        let before = std::mem::take(&mut self.extents[counter]);
        let split = |&extent: &i64| if extent > size { [size, extent % size] } else { [extent, 0] };
        self.extents[counter] = before.iter().flat_map(split).filter(|&extent| extent > 0).collect();
        self.copies = (self.copies as usize * self.extents[counter].len()).div_ceil(before.len()) as i64;
        let is_ragged = before.iter().any(|extent| extent % size != 0);
        self.steps.push(Step::Tile(Tiling { counter, size, is_ragged, is_parallel: false, unroll: 1 }));
    }
}

impl Schedule {
    pub fn new(payload: Arc<Payload>) -> Self {
        let nest = |operation: &Operation| Nest {
            extents: operation.bounds.iter().map(|&bound| vec![bound]).collect(),
            order: (0..operation.bounds.len()).collect(),
            copies: 1,
            ..Nest::default()
        };
        let nests = Vec::from_iter(payload.operations.iter().map(nest));
        Self { cursor: nests.len() - 1, nests, payload, is_over: false, uses_dot_products: false }
    }

    pub fn operation(&self) -> &Operation {
        &self.payload.operations[self.cursor]
    }

    pub fn nest(&self) -> &Nest {
        &self.nests[self.cursor]
    }

    pub fn is_parallel(&self) -> bool {
        self.nests.iter().any(Nest::is_parallel)
    }

    pub fn allows(&self, action: Action) -> bool {
        match action {
            Action::Stop => true,
            _ if self.is_over => false,
            Action::Next => self.cursor > 0,
            _ => self.change(action).is_some(),
        }
    }

    /// Returns whether the action could apply. If not, nothing has changed.
    pub fn apply(&mut self, action: Action) -> bool {
        match action {
            Action::Stop => self.is_over = true,
            _ if self.is_over => return false,
            Action::Next if self.cursor == 0 => return false,
            Action::Next => self.cursor -= 1,
            _ => {
                let Some((at, nest)) = self.change(action) else { return false };
                self.nests[at] = nest;
            }
        }
        true
    }

    /// The operation that the action changes, and its nest afterwards.
    fn change(&self, action: Action) -> Option<(usize, Nest)> {
        let (operation, now) = (self.operation(), self.nest());
        let (tile, mut nest) = (now.tile(), now.clone());
        let repeats = |counter: usize| tile.get(counter).is_some_and(|&extent| extent > 1);
        match (action, &mut nest.steps[..]) {
            (Action::Unroll(factor), [.., Step::Tile(tiling)])
                if tiling.unroll == 1 && !tiling.is_parallel =>
            {
                // What is left after the last whole round has a loop of its own.
                (tiling.unroll, nest.copies) = (factor, nest.copies * (factor + 1));
            }
            _ if now.is_vectorized || operation.bounds.is_empty() => return None,
            (Action::Fuse, _) => return self.fusion(),
            (Action::Tile(counter, size), _) if tile.get(counter).is_some_and(|&extent| extent > size) => {
                nest.add_tiling(counter, size);
            }
            (Action::Parallelize, [Step::Tile(tiling)])
                if !operation.is_reduction[tiling.counter]
                    && operation.operands[operation.inputs..]
                        .iter()
                        .all(|out| out.depends_on(tiling.counter))
                    && operation.bounds[tiling.counter] >= 2 * tiling.size
                    && (tiling.is_parallel, tiling.unroll, now.host) == (false, 1, None) =>
            {
                tiling.is_parallel = true;
            }
            (Action::Pack(input), steps) if input < operation.inputs => {
                let operand = &operation.operands[input];
                let since = steps.rsplit(|step| *step == Step::Pack(input)).next()?;
                let own = since.iter().filter_map(Step::tiling).map(|tiling| tiling.counter);
                let hosts = now.cuts.iter().flatten().copied().filter(|_| since.len() == now.steps.len());
                let is_cut = own.chain(hosts).any(|counter| operand.depends_on(counter));
                (operand.is_read && is_cut).then(|| nest.steps.push(Step::Pack(input)))?;
            }
            (Action::Interchange(counter), _)
                if repeats(counter) && now.order.iter().rfind(|&&each| repeats(each)) != Some(&counter) =>
            {
                nest.order.retain(|&each| each != counter);
                nest.order.push(counter);
            }
            (Action::Vectorize, _) if operation.can_vectorize(repeats) => {
                nest.is_vectorized = (now.volume() > 1).then_some(true)?;
            }
            _ => return None,
        }
        (!nest.is_too_large()).then_some((self.cursor, nest))
    }

    /// The latest producer that can go into all the present operation's loops of tiles, and its nest there.
    fn fusion(&self) -> Option<(usize, Nest)> {
        let host = self.nest();
        let is_open = host.host.is_none() && (1..=host.depth()).contains(&host.steps.len());
        (0..self.cursor)
            .rev()
            .filter(|_| is_open)
            .find_map(|producer| Some((producer, self.fused(producer)?)))
    }

    /// It must have no use but in those loops, and each of them must need only a part of its result.
    fn fused(&self, producer: usize) -> Option<Nest> {
        let (operation, host) = (&self.payload.operations[producer], self.nest());
        let mut nest = Some(self.nests[producer].clone()).filter(|nest| nest.host.is_none())?;
        let loops =
            operation.output()?.loops().filter(|_| operation.operands.len() == operation.inputs + 1)?;
        loops.iter().for_each(|&counter| nest.extents[counter].clear());
        (nest.host, nest.copies, nest.cuts) =
            (Some(self.cursor), host.copies, vec![Vec::new(); host.depth()]);

        let (own_cuts, mut uses) = (Vec::from_iter(host.tilings().map(|tiling| vec![tiling.counter])), 0);
        for (at, (consumer, user)) in self.payload.operations.iter().zip(&self.nests).enumerate() {
            // The loops carry the host's outputs, so those must be whole beforehand.
            let (operands, cuts) = match at == self.cursor {
                true => (&consumer.operands[..consumer.inputs], &own_cuts),
                false if user.host == Some(self.cursor) && user.cuts.len() == host.depth() => {
                    (&consumer.operands[..], &user.cuts)
                }
                false => continue,
            };
            for operand in operands.iter().filter(|operand| operand.producer == Some(producer)) {
                uses += 1;
                let dimensions = || operand.subscripts.iter().zip(&loops);
                for (cut, own) in cuts.iter().zip(&mut nest.cuts) {
                    let is_cut =
                        |subscript: &[(usize, i64)]| subscript.iter().any(|(each, _)| cut.contains(each));
                    let counters = Vec::from_iter(
                        dimensions().filter(|(it, _)| is_cut(it)).map(|(_, &counter)| counter),
                    );
                    // Two uses that cut it in different ways would need two schedules.
                    if counters.is_empty() || uses > 1 && counters != *own {
                        return None;
                    }
                    *own = counters;
                }
                for (subscript, &counter) in dimensions() {
                    let spans = subscript.iter().fold(vec![1], |spans, &(each, factor)| {
                        let wider =
                            |span| user.extents[each].iter().map(move |extent| span + factor * (extent - 1));
                        spans.into_iter().flat_map(wider).collect()
                    });
                    nest.extents[counter].extend(spans);
                    nest.extents[counter].sort_unstable();
                    nest.extents[counter].dedup();
                }
            }
        }
        (uses > 0 && uses == operation.uses).then_some(nest)
    }
}
