//! Builds the ProGraML graph by the rules of CompilerGym 0.2.5. Where that leaves the order to a hash table,
//! here arguments come in their own order, and constants and edges as they are first met.

use rustc_hash::FxHashMap;

use super::api::Ref;
use super::ir::{Function, Instruction, Kind, Value};
use super::module::Module;
use crate::ir::graph::{Edge, Flow, Graph, Listing, Node, Spelling, Subject};

const EXTERNAL: u32 = 0;

pub(super) fn graph(module: &Module) -> Graph {
    Builder::build(module).graph
}

pub(super) fn graph_with_listing(module: &Module) -> (Graph, Listing) {
    let Builder { graph, constants, .. } = Builder::build(module);
    let globals: FxHashMap<_, _> = module.variables_and_aliases().zip(0..).collect();
    let spell = |constant: Value<'_>| {
        globals.get(&constant).map_or_else(|| Spelling::Printed(constant.print()), |&at| Spelling::Global(at))
    };
    let listing = Listing {
        ir: module.print().into(),
        data_layout: module.data_layout(),
        triple: module.triple(),
        functions: module.functions().map(|f| String::from_utf8_lossy(f.name()).into_owned()).collect(),
        constants: constants.into_iter().map(spell).collect(),
    };
    (graph, listing)
}

/// An operand slot: the node of its instruction, and its index there.
#[derive(Clone, Copy)]
struct Slot {
    user: u32,
    position: u32,
}

/// Where control enters and leaves a function.
struct Ends {
    entry: u32,
    exits: Vec<u32>,
}

#[derive(Default)]
struct Builder<'m> {
    graph: Graph,
    types: FxHashMap<Ref, u32>,
    constants: Vec<Value<'m>>,
    constant_numbers: FxHashMap<Value<'m>, u32>,
    constant_uses: Vec<(u32, Slot)>,
    calls: Vec<(u32, Value<'m>)>,
    /// The numbers of the function, block and instruction that come next.
    function: u32,
    block: u32,
    instruction: u32,
}

/// The links within one function, which can point ahead and so wait for its end.
#[derive(Default)]
struct Body<'m> {
    /// The node and number of each instruction.
    instructions: FxHashMap<Value<'m>, (u32, u32)>,
    /// The variable node of each use of an instruction.
    results: Vec<(u32, Value<'m>)>,
    argument_uses: FxHashMap<Value<'m>, Vec<Slot>>,
    blocks: FxHashMap<Value<'m>, Span<'m>>,
}

#[derive(Clone, Copy)]
struct Span<'m> {
    first_node: u32,
    last_node: u32,
    last: Instruction<'m>,
    is_reached: bool,
}

impl<'m> Builder<'m> {
    fn build(module: &'m Module) -> Self {
        let mut builder = Self::default();
        builder.node(Subject::External);
        let mut functions = FxHashMap::default();
        for function in module.functions() {
            let ends = builder.function(function);
            builder.call(EXTERNAL, &ends);
            functions.insert(function.value(), ends);
            builder.function += 1;
        }
        for (site, callee) in std::mem::take(&mut builder.calls) {
            builder.call(site, &functions[&callee]);
        }

        builder.function = 0;
        let first_constant = builder.graph.nodes.len() as u32;
        for index in 0..builder.constants.len() {
            let ty = builder.type_of(builder.constants[index]);
            builder.node(Subject::Constant { ty, index: index as u32 });
        }
        for (index, slot) in std::mem::take(&mut builder.constant_uses) {
            builder.feed(first_constant + index, slot);
        }
        builder
    }

    fn function(&mut self, function: Function<'m>) -> Ends {
        let entry = self.graph.nodes.len() as u32;
        let Some(entry_block) = function.blocks().next() else {
            self.graph.nodes.push(Node { subject: Subject::Declaration, function: self.function, block: 0 });
            return Ends { entry, exits: vec![entry] };
        };
        let mut body = Body::default();
        for block in function.blocks() {
            let (first_node, mut previous) = (self.graph.nodes.len() as u32, None);
            for instruction in block.instructions() {
                let node = self.instruction(instruction, &mut body);
                if let Some((before, _)) = previous.replace((node, instruction)) {
                    self.edge(before, node, Flow::Control);
                }
            }
            if let Some((last_node, last)) = previous {
                body.blocks.insert(block.value(), Span { first_node, last_node, last, is_reached: false });
            }
            self.block += 1;
        }

        for (variable, value) in body.results {
            let (node, producer) = body.instructions[&value];
            self.graph.nodes[variable as usize].subject =
                Subject::Result { ty: self.type_of(value), producer };
            self.edge(node, variable, Flow::Data);
        }
        for (argument, index) in function.arguments().zip(0..) {
            if let Some(slots) = body.argument_uses.get(&argument) {
                let ty = self.type_of(argument);
                let node = self.node(Subject::Argument { ty, index });
                slots.iter().for_each(|&slot| self.feed(node, slot));
            }
        }
        Ends { entry, exits: self.link_blocks(entry_block.value(), body.blocks) }
    }

    fn instruction(&mut self, instruction: Instruction<'m>, body: &mut Body<'m>) -> u32 {
        let user = self.node(Subject::Instruction(instruction.opcode()));
        body.instructions.insert(instruction.value(), (user, self.instruction));
        self.instruction += 1;
        instruction.for_each_llvm10_operand(|position, value| {
            let slot = Slot { user, position };
            match value.kind() {
                Kind::Instruction => {
                    let variable = self.node(Subject::Result { ty: 0, producer: 0 });
                    body.results.push((variable, value));
                    self.feed(variable, slot);
                }
                Kind::Argument => body.argument_uses.entry(value).or_default().push(slot),
                Kind::Variable | Kind::Alias | Kind::Composite | Kind::Integer | Kind::Data => {
                    let index = *self.constant_numbers.entry(value).or_insert_with(|| {
                        self.constants.push(value);
                        self.constants.len() as u32 - 1
                    });
                    self.constant_uses.push((index, slot));
                }
                Kind::Function | Kind::Block | Kind::Metadata | Kind::InlineAsm => {}
            }
        });
        self.calls.extend(instruction.direct_callee().map(|callee| (user, callee.value())));
        user
    }

    /// Adds the control edges out of the blocks that `entry` reaches, and returns the nodes that have none.
    fn link_blocks(&mut self, entry: Value<'m>, mut blocks: FxHashMap<Value<'m>, Span<'m>>) -> Vec<u32> {
        let (mut exits, mut pending) = (Vec::new(), vec![entry]);
        while let Some(block) = pending.pop() {
            let Some(span) = blocks.get_mut(&block).filter(|span| !span.is_reached) else { continue };
            span.is_reached = true;
            let (Span { last_node, last, .. }, before) = (*span, pending.len());
            for successor in last.successors() {
                self.edge(last_node, blocks[&successor].first_node, Flow::Control);
                pending.push(successor);
            }
            if pending.len() == before {
                exits.push(last_node);
            }
        }
        exits
    }

    fn call(&mut self, site: u32, callee: &Ends) {
        self.edge(site, callee.entry, Flow::Call);
        callee.exits.iter().for_each(|&exit| self.edge(exit, site, Flow::Call));
    }

    fn node(&mut self, subject: Subject) -> u32 {
        self.graph.nodes.push(Node { subject, function: self.function, block: self.block });
        self.graph.nodes.len() as u32 - 1
    }

    fn edge(&mut self, source: u32, target: u32, flow: Flow) {
        self.graph.edges.push(Edge { source, target, flow, position: 0 });
    }

    fn feed(&mut self, source: u32, Slot { user, position }: Slot) {
        self.graph.edges.push(Edge { source, target: user, flow: Flow::Data, position });
    }

    fn type_of(&mut self, value: Value<'m>) -> u32 {
        *self.types.entry(value.type_of()).or_insert_with(|| {
            self.graph.types.push(value.print_type());
            self.graph.types.len() as u32 - 1
        })
    }
}
