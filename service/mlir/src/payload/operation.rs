//! A linalg operation as a nest of loops.

use super::generic::{Node, items};
use super::tensor::Tensor;

/// A subscript: the sum of some loops' counters, each with a factor.
pub(crate) type Subscript = Vec<(usize, i64)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Operation {
    /// Each loop's number of iterations. There are none where the subscripts are of a kind that MLIR cannot tile.
    pub bounds: Vec<i64>,
    pub is_reduction: Vec<bool>,
    /// The inputs, and then the outputs.
    pub operands: Vec<Operand>,
    pub inputs: usize,
    /// The arithmetic operations of one iteration.
    pub arithmetic: usize,
    pub iterations: f64,
    /// Whether MLIR can reduce a vector in the way that it combines values.
    pub reduces_vectors: bool,
    /// How often its results are used, by anything.
    pub uses: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub element: String,
    pub subscripts: Vec<Subscript>,
    /// Whether the operation needs its values. Pooling needs only the shape of its window.
    pub is_read: bool,
    /// The operation whose result it is.
    pub producer: Option<usize>,
}

impl Operand {
    pub fn depends_on(&self, counter: usize) -> bool {
        self.subscripts.iter().flatten().any(|&(each, _)| each == counter)
    }

    /// The loop of each dimension, if each has one of its own and no factor.
    pub fn loops(&self) -> Option<Vec<usize>> {
        self.loops_among(|_| true).filter(|loops| loops.len() == self.subscripts.len())
    }

    /// The same if only some loops count, and a dimension may then have none.
    pub fn loops_among(&self, counts: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let mut loops = Vec::new();
        for subscript in &self.subscripts {
            match Vec::from_iter(subscript.iter().filter(|&&(counter, _)| counts(counter)))[..] {
                [] => {}
                [&(counter, 1)] if !loops.contains(&counter) => loops.push(counter),
                _ => return None,
            }
        }
        Some(loops)
    }
}

/// `None` for a division, a negative factor or an offset, all of which MLIR's tiling gets wrong.
fn subscripts(map: &str) -> Option<Vec<Subscript>> {
    let term = |text: &str| {
        let (counter, factor) = text.split_once(" * ").unwrap_or((text, "1"));
        Some((counter.strip_prefix('d')?.parse().ok()?, factor.parse().ok().filter(|factor| *factor > 0)?))
    };
    let sum = |text: &str| text.split(" + ").filter(|text| *text != "0").map(term).collect();
    items(map.split_once(") -> (")?.1.strip_suffix(")>")?).into_iter().map(sum).collect()
}

/// Whether the only use of an output's value `so_far` is one operation that vectors have a reduction for.
fn is_combined(node: &Node<'_>, so_far: &str, major: u32) -> bool {
    let known = "addf addi mulf muli andi ori xori maxsi maxui minsi minui maximumf minimumf";
    let known = known.split(' ').chain(["maxnumf", "minnumf"].into_iter().filter(|_| major >= 20));
    let is_yielded = |value| node.children.last().is_some_and(|end| end.operands.contains(&value));
    let combiner =
        node.children.iter().find(|inner| inner.operands.contains(&so_far) && is_yielded(inner.result));
    let name = combiner.and_then(|inner| inner.name.strip_prefix("arith."));
    node.uses(so_far) == 1 && known.map(Some).any(|each| each == name)
}

impl Operation {
    /// `node` is the operation at this `position` among `all`, in `function`.
    pub(super) fn new(function: &Node<'_>, all: &[&Node<'_>], position: usize, major: u32) -> Self {
        let node = all[position];
        let is_arithmetic = |inner: &&Node<'_>| {
            let free = ["arith.constant", "arith.select", "arith.ext", "arith.trunc", "arith.index_cast"];
            (inner.name.starts_with("arith.") || inner.name.starts_with("math."))
                && !free.iter().any(|name| inner.name.starts_with(name))
        };
        let nest = Self::nest(node, all).unwrap_or_else(|| {
            let elements =
                |text: &&str| Some(Tensor::parse(text)?.shape.iter().map(|&size| size as f64).product());
            Self { iterations: node.types[1].first().and_then(elements).unwrap_or(1.0), ..Self::default() }
        });
        Self {
            arithmetic: node.children.iter().filter(is_arithmetic).count(),
            reduces_vectors: node
                .arguments
                .iter()
                .skip(nest.inputs)
                .all(|so_far| is_combined(node, so_far, major)),
            uses: function.uses(node.result),
            ..nest
        }
    }

    fn nest(node: &Node<'_>, all: &[&Node<'_>]) -> Option<Self> {
        let kinds = node.list("iterator_types")?;
        let (mut bounds, mut operands) = (vec![None; kinds.len()], Vec::new());
        for (at, map) in node.list("indexing_maps")?.into_iter().enumerate() {
            let (Tensor { shape, element }, subscripts) =
                (Tensor::parse(node.types[0].get(at)?)?, subscripts(map)?);
            for (subscript, size) in subscripts.iter().zip(shape) {
                if let [(counter, 1)] = subscript[..] {
                    bounds.get_mut(counter)?.get_or_insert(size);
                }
            }
            let producer = all.iter().position(|other| Some(&other.result) == node.operands.get(at));
            operands.push(Operand {
                element,
                subscripts,
                is_read: node.uses(node.arguments.get(at)?) > 0,
                producer,
            });
        }
        let bounds: Vec<_> = bounds.into_iter().collect::<Option<_>>()?;
        let inputs = operands.len().checked_sub(node.types[1].len())?;
        // Tiles of an output must not overlap.
        operands[inputs..].iter().try_for_each(|output| output.loops_among(|_| true).map(drop))?;
        Some(Self {
            iterations: bounds.iter().map(|&bound| bound as f64).product(),
            is_reduction: kinds.iter().map(|kind| kind.contains("reduction")).collect(),
            bounds,
            operands,
            inputs,
            ..Self::default()
        })
    }

    pub fn flops(&self) -> f64 {
        self.iterations * self.arithmetic as f64
    }

    /// Whether MLIR can vectorise it as it is, without first dropping the loops of one iteration.
    pub fn is_plain(&self) -> bool {
        self.operands.iter().all(|operand| operand.loops().is_some()) && self.can_vectorize(|_| true)
    }

    /// Whether it can once only these loops are left.
    pub fn can_vectorize(&self, is_left: impl Fn(usize) -> bool + Copy) -> bool {
        let reduces = (0..self.bounds.len()).any(|counter| self.is_reduction[counter] && is_left(counter));
        (self.reduces_vectors || !reduces)
            && self.operands.iter().all(|each| each.loops_among(is_left).is_some())
    }

    pub fn output(&self) -> Option<&Operand> {
        self.operands.get(self.inputs)
    }
}
