//! The levers that `auto` races. Their first values make the schedule that a tuned library would use.
//!
//! For a contraction, that is a tile of sums which fills the vector registers. It goes along a few rows of one input, which
//! stay in the first cache, and a packed block of the other, which stays in the second.

use optgym_proto::{Hints, Lever, LeverKind, Racing};

use super::actions::TILE_SIZES;
use super::{Action, MAX_LOOPS, Schedule};
use crate::payload::{Element, Operand, Operation, Tensor};

/// Threads are the first choice from this many iterations.
const WORTH_THREADS: f64 = 1e6;
/// An input of up to this many bytes stays in the first cache without being packed.
const SMALL_BYTES: i64 = 32 << 10;
/// Of each row of the other input, a block has about this much.
const BLOCK_ROW_BYTES: i64 = 2 << 10;

type Values = Vec<Vec<Action>>;

/// The bytes of one of this CPU's vector registers, and how many there are.
fn registers() -> (i64, i64) {
    #[cfg(target_arch = "x86_64")]
    match (is_x86_feature_detected!("avx512f"), is_x86_feature_detected!("avx")) {
        (true, _) => (64, 32),
        (_, true) => (32, 16),
        _ => (16, 16),
    }
    #[cfg(not(target_arch = "x86_64"))]
    (16, 32)
}

/// The largest size of a tile that is at most `most`.
fn size_up_to(most: i64) -> i64 {
    TILE_SIZES.into_iter().rfind(|&size| size <= most).unwrap_or(1)
}

/// What each of an operation's loops is for.
struct Roles {
    /// The output's last loop, along which vectors lie.
    columns: Option<usize>,
    /// The loop whose iterations share a vector of the panel.
    rows: Option<usize>,
    /// The input that depends on the columns and not on the rows.
    panel: Option<usize>,
    others: Vec<usize>,
    reductions: Vec<usize>,
    element_bytes: i64,
}

impl Roles {
    fn new(operation: &Operation) -> Option<Self> {
        let (output, inputs) = (operation.output()?, &operation.operands[..operation.inputs]);
        let repeats = |counter: usize| operation.bounds[counter] > 1;
        let repeated = (0..operation.bounds.len().min(MAX_LOOPS)).filter(|&counter| repeats(counter));
        let (reductions, mut others): (Vec<_>, Vec<_>) = repeated.partition(|&it| operation.is_reduction[it]);
        let is_dense = |counter: usize| {
            operation.operands.iter().all(|operand| operand.loops_among(|each| each == counter).is_some())
        };
        // Where the inputs lie along a reduction, as in a sum of each row, vectors do too.
        let suits_vectors = |counter: usize| {
            let is_last = |input: &Operand| {
                let mut varying = input.subscripts.iter().filter(|it| it.iter().any(|term| repeats(term.0)));
                input.is_read && varying.next_back().is_some_and(|it| it.contains(&(counter, 1)))
            };
            reductions.is_empty() || inputs.iter().any(is_last) || inputs.len() > 1 && others.len() > 1
        };
        let last = output.loops_among(repeats)?.pop();
        let columns = last.filter(|&it| others.contains(&it) && is_dense(it) && suits_vectors(it));
        others.retain(|&counter| Some(counter) != columns);
        let panel_of = |rows: usize| {
            let is_panel =
                |input: &Operand| columns.is_some_and(|it| input.depends_on(it)) && !input.depends_on(rows);
            inputs
                .iter()
                .position(|input| input.is_read && is_panel(input))
                .filter(|_| !reductions.is_empty())
        };
        let dense = || others.iter().copied().filter(|&counter| is_dense(counter));
        let rows = dense().rfind(|&counter| panel_of(counter).is_some()).or(dense().next_back());
        others.retain(|&counter| Some(counter) != rows);
        let element = Tensor { shape: Vec::new(), element: output.element.clone() }.kind();
        let element_bytes = element.map_or(4, Element::bytes) as i64;
        Some(Self { columns, rows, panel: rows.and_then(panel_of), others, reductions, element_bytes })
    }

    fn lanes(&self) -> i64 {
        registers().0 / self.element_bytes
    }

    /// The rows and columns of tiles whose sums fit the registers, beside a row of the panel and one more value.
    fn register_tiles(&self, columns: i64) -> Vec<(i64, i64)> {
        let mut widths = if registers().1 > 16 { vec![4, 2, 3, 1] } else { vec![2, 3, 1] };
        widths.sort_by_key(|width| (width - 1) * self.lanes() >= columns);
        let tallest = |width: &i64| {
            (size_up_to(((registers().1 - 1 - width) / width).min(if *width == 1 { 8 } else { 12 })), *width)
        };
        let tiles = widths.iter().map(tallest).chain([(4, widths[0]), (5, widths[0])]);
        tiles.map(|(rows, width)| (rows, size_up_to(width * self.lanes()))).collect()
    }
}

/// The levers so far, and where their first values lead.
struct Planner {
    schedule: Schedule,
    levers: Vec<(LeverKind, Values)>,
    threads: i64,
}

pub(crate) fn hints(start: Schedule, threads: usize) -> Hints {
    let mut planner = Planner { schedule: start.clone(), levers: Vec::new(), threads: threads as i64 };
    loop {
        planner.plan_operation();
        if !planner.schedule.allows(Action::Next) {
            break;
        }
        planner.fixed([Action::Next]);
    }

    // A value is offered only if it can go with the first values of the other levers.
    let all = &planner.levers;
    let is_valid = |lever: usize, value: &[Action]| {
        let (mut schedule, values) = (start.clone(), all.iter().enumerate());
        let mut actions = values.flat_map(|(at, (_, values))| if at == lever { value } else { &values[0] });
        actions.all(|&action| schedule.apply(action))
    };
    let mut racing = Racing::default();
    racing.code = "Object".into();
    for (at, (kind, values)) in all.iter().enumerate() {
        let (mut lever, valid) = (Lever::default(), values.iter().filter(|value| is_valid(at, value)));
        (lever.kind, lever.values) =
            (*kind, valid.map(|value| value.iter().map(Action::to_string).collect()).collect());
        racing.levers.push(lever);
    }
    let mut hints = Hints::default();
    hints.racing = Some(racing);
    hints
}

impl Planner {
    /// Adds a lever. Of each value it keeps the actions that can apply here.
    fn lever(&mut self, kind: LeverKind, wanted: impl IntoIterator<Item = Vec<Action>>) {
        let mut values = Values::new();
        for mut value in wanted {
            let mut schedule = self.schedule.clone();
            value.retain(|&action| schedule.apply(action));
            if !values.contains(&value) {
                values.push(value);
            }
        }
        if values.iter().any(|value| !value.is_empty()) {
            values[0].iter().for_each(|&action| _ = self.schedule.apply(action));
            self.levers.push((kind, values));
        }
    }

    fn fixed(&mut self, actions: impl IntoIterator<Item = Action>) {
        self.lever(LeverKind::Whole, [actions.into_iter().collect()]);
    }

    fn extent(&self, counter: usize) -> i64 {
        self.schedule.nest().tile()[counter]
    }

    fn plan_operation(&mut self) {
        let (payload, at) = (self.schedule.payload.clone(), self.schedule.cursor);
        let (operation, heaviest) = (&payload.operations[at], &payload.operations[payload.heaviest()]);
        let Some(roles) = Roles::new(operation) else { return };
        let kind = if at == payload.heaviest() { LeverKind::Large } else { LeverKind::Whole };
        let is_elementwise = roles.reductions.is_empty();
        // clang does well with a fill or a copy, and a slight operation is not worth a search's time.
        let is_slight = operation.arithmetic == 0 || operation.iterations < heaviest.iterations / 1e4;
        if is_slight && at != payload.heaviest() {
            return;
        }
        if self.schedule.nest().host.is_none() {
            self.plan_threads(&roles, if is_elementwise { heaviest } else { operation });
            if is_elementwise {
                self.plan_fusion(&roles);
            }
        }
        match (roles.columns, roles.rows, roles.panel) {
            (Some(columns), Some(rows), Some(panel)) => {
                self.plan_contraction(kind, &roles, [rows, columns], panel)
            }
            _ => self.plan_vectors(kind, &roles),
        }
    }

    fn plan_threads(&mut self, roles: &Roles, work: &Operation) {
        let mut choices = Vec::new();
        for counter in
            roles.others.iter().copied().chain(roles.rows).chain(roles.columns).filter(|_| self.threads > 1)
        {
            let extent = self.extent(counter);
            // The remainder runs after the rest, on one thread. Each tile has a cost of its own, as if it were larger.
            let overhead = if roles.others.contains(&counter) { 0 } else { 4 };
            let time = |size: i64| {
                (extent / size + self.threads - 1) / self.threads * (size + overhead) + extent % size
            };
            let mut sizes = Vec::from_iter(TILE_SIZES.into_iter().rev().filter(|size| 2 * size <= extent));
            sizes.sort_by_key(|&size| time(size));
            choices.extend(sizes.into_iter().take(2).map(|size| (1000 * time(size) / extent, counter, size)));
        }
        choices.sort_by_key(|choice| choice.0);
        let mut values = Vec::from_iter(
            choices
                .into_iter()
                .map(|(_, counter, size)| vec![Action::Tile(counter, size), Action::Parallelize]),
        );
        values.insert(if work.iterations < WORTH_THREADS { 0 } else { values.len() }, Vec::new());
        self.lever(LeverKind::Whole, values);
    }

    /// Takes producers into tiles of an elementwise operation: blocks for a contraction, and otherwise a few rows.
    fn plan_fusion(&mut self, roles: &Roles) {
        let payload = self.schedule.payload.clone();
        let producers = self.schedule.operation().operands.iter().filter_map(|operand| operand.producer);
        let has_panel =
            |at: usize| Roles::new(&payload.operations[at]).is_some_and(|roles| roles.panel.is_some());
        let (is_blocked, Some(rows)) = (producers.into_iter().any(has_panel), roles.rows) else { return };
        let outer = Vec::from_iter(roles.others.iter().map(|&counter| Action::Tile(counter, 1)));
        let tiles = match roles.columns.filter(|_| is_blocked) {
            Some(columns) => Vec::from(
                [(512, 64), (512, 96), (512, 32), (512, 128), (192, 64), (1024, 64)]
                    .map(|(height, width)| vec![Action::Tile(rows, height), Action::Tile(columns, width)]),
            ),
            None => Vec::from([4, 8, 16, 2].map(|height| vec![Action::Tile(rows, height)])),
        };
        let fusions = vec![Action::Fuse; self.schedule.cursor];
        let mut values =
            Vec::from_iter(tiles.into_iter().map(|tiles| [&outer[..], &tiles, &fusions].concat()));
        values.retain(|value| {
            let mut schedule = self.schedule.clone();
            value.iter().any(|&action| schedule.apply(action) && action == Action::Fuse)
        });
        values.insert(values.len().min(2), Vec::new());
        self.lever(LeverKind::Whole, values);
    }

    fn plan_contraction(
        &mut self,
        kind: LeverKind,
        roles: &Roles,
        [rows, columns]: [usize; 2],
        panel: usize,
    ) {
        let operand = self.schedule.operation().operands[panel].clone();
        let (batches, shared): (Vec<_>, Vec<_>) =
            roles.others.iter().partition(|&&counter| operand.depends_on(counter));
        let one_by_one =
            |counters: &[usize]| Vec::from_iter(counters.iter().map(|&counter| Action::Tile(counter, 1)));
        self.fixed(one_by_one(&batches));

        let tiles = roles.register_tiles(self.extent(columns));
        let depth: i64 = roles.reductions.iter().map(|&counter| self.extent(counter)).product();
        let is_small = depth * self.extent(columns) * roles.element_bytes <= SMALL_BYTES;
        // With few rows, the panel is read too seldom to be worth packing, and is best read a few whole rows at a time.
        let is_flat = self.extent(rows) <= 12 && shared.is_empty();
        if let Some(&deepest) = roles.reductions.iter().max_by_key(|&&counter| self.extent(counter)) {
            let (extent, fitting) = (self.extent(deepest), BLOCK_ROW_BYTES / roles.element_bytes);
            let sizes =
                if is_flat { [16, 8, 32, 64] } else { [4, 2, 3, 6].map(|quarters| fitting * quarters / 4) };
            let mut values = Vec::from(sizes.map(|size| vec![Action::Tile(deepest, size)]));
            values.insert(if is_small || !is_flat && 2 * extent <= 3 * fitting { 0 } else { 2 }, Vec::new());
            self.lever(LeverKind::Whole, values);
        }
        let other = (0..self.schedule.operation().inputs).find(|&input| input != panel).unwrap_or(panel);
        let blocks =
            [vec![], vec![Action::Tile(rows, 384)], vec![Action::Tile(rows, 192), Action::Pack(other)]];
        self.lever(LeverKind::Whole, blocks.into_iter().filter(|_| shared.is_empty()));

        // A block is so many register tiles wide.
        let core = |(height, width): (i64, i64), block: i64, packs: bool| {
            let mut value = vec![Action::Tile(columns, size_up_to(block * width))];
            value.extend(packs.then_some(Action::Pack(panel)));
            value.extend(one_by_one(&shared));
            value.extend([Action::Tile(rows, height), Action::Tile(columns, width)]);
            value
        };
        let (packs, wide) = (!is_small && !is_flat, if is_flat || !shared.is_empty() { 1 } else { 4 });
        let mut values = Vec::from([wide, 1, 2, 4, 6].map(|block| core(tiles[0], block, packs)));
        values.push(core(tiles[0], wide, !packs));
        values.extend(tiles[1..].iter().map(|&tile| core(tile, wide, packs)));
        self.lever(kind, values);
        self.plan_innermost(roles);
    }

    /// For an operation with no input to share among rows.
    fn plan_vectors(&mut self, kind: LeverKind, roles: &Roles) {
        let outer = Vec::from_iter(roles.others.iter().map(|&counter| Action::Tile(counter, 1)));
        let along = roles.columns.or(roles
            .reductions
            .last()
            .copied()
            .filter(|_| self.schedule.operation().reduces_vectors));
        // Rows, and vectors in each.
        let shapes = match (roles.columns, along) {
            (Some(_), _) => [(1, 8), (1, 4), (2, 4), (1, 2), (4, 2)],
            (None, Some(_)) => [(1, 32), (1, 16), (2, 16), (4, 8), (1, 64)],
            (None, None) => [(8, 1), (4, 1), (16, 1), (32, 1), (2, 1)],
        };
        let mut values = Values::new();
        for (height, vectors) in shapes {
            let rows = roles.rows.map(|rows| Action::Tile(rows, height));
            let mut value = Vec::from_iter(outer.iter().copied().chain(rows));
            let rest = roles
                .reductions
                .iter()
                .filter(|&&counter| Some(counter) != along)
                .map(|&it| Action::Tile(it, 1));
            value.extend(along.map(|along| Action::Tile(along, size_up_to(vectors * roles.lanes()))));
            value.extend(rest.chain([Action::Vectorize]));
            values.push(value);
        }
        values.insert(2, Vec::new());
        // The rows of a matrix that is read once are best read whole.
        if let (Some(columns), false) = (roles.columns, roles.reductions.is_empty()) {
            values.push(vec![Action::Interchange(columns)]);
        }
        self.lever(kind, values);
    }

    fn plan_innermost(&mut self, roles: &Roles) {
        let Some((&last, outer)) = roles.reductions.split_last() else { return };
        let outer = Vec::from_iter(outer.iter().map(|&counter| Action::Tile(counter, 1)));
        let value = |size, unroll: Option<i64>| {
            [
                &outer[..],
                &[Action::Tile(last, size), Action::Vectorize],
                unroll.map(Action::Unroll).as_slice(),
            ]
            .concat()
        };
        let mut values = [
            value(1, None),
            value(1, Some(4)),
            value(4, None),
            value(1, Some(2)),
            value(2, None),
            value(8, None),
        ];
        // A convolution stays a contraction only while one of its reductions has several iterations.
        if !self.schedule.operation().is_plain() {
            values.swap(0, 2);
        }
        self.lever(LeverKind::Whole, values);
    }
}
