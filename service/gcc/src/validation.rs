//! Whether a build is still right: its object keeps the contract, and the program that runs it behaves the same.

use std::collections::HashSet;
use std::sync::Arc;

use object::{Architecture, Object, ObjectComdat, ObjectSection, ObjectSymbol, SymbolKind};
use optgym_proto::{Error, ErrorKind, Result, Verdict};
use optgym_runtime::execution::contract::compare_elf;
use optgym_runtime::execution::{Executable, Reference, Validation, brief};

use super::build::{Build, Product};
use super::space::Flags;

/// Parts of the names of the functions that GCC writes to construct and destroy a unit's variables.
const GENERATED: [&str; 3] = ["_GLOBAL__sub_", "__static_initialization_and_destruction_", "__tcf_"];

/// What a benchmark's unoptimised build shows.
pub(super) struct Evidence {
    reference: Arc<Reference>,
    /// Why the same behaviour would say nothing about the tuned code.
    doubt: Option<String>,
}

/// A build that is being validated.
struct Candidate<'a> {
    build: &'a Build<'a>,
    /// The doubt of the evidence, once that has been gathered.
    doubt: Option<String>,
}

impl Validation for Candidate<'_> {
    const CANNOT_RUN: &'static [ErrorKind] = &[ErrorKind::Unsupported, ErrorKind::PermissionDenied];

    fn is_build_fault(error: &Error) -> bool {
        error.kind() == ErrorKind::CommandFailed
    }

    fn contract(&mut self) -> Result<Verdict> {
        self.build.contract()
    }

    fn reference(&mut self) -> Result<Arc<Reference>> {
        let evidence = self.build.gcc.products.evidence.get_or_try(self.build.input.key, || {
            let evidence = self.build.with_flags(Flags::default()).evidence()?;
            let weight = evidence.reference.weight();
            Ok((Arc::new(evidence), weight))
        })?;
        self.doubt.clone_from(&evidence.doubt);
        Ok(evidence.reference.clone())
    }

    fn program(&mut self) -> Result<Arc<Executable>> {
        self.build.runnable()
    }

    fn control(self, _: &Reference) -> Result<Verdict> {
        Ok(self.doubt.map_or(Verdict::Passed, Verdict::NotRun))
    }
}

impl Build<'_> {
    pub fn validate(&self) -> Result<Verdict> {
        Candidate { build: self, doubt: None }.verdict()
    }

    /// Whether the object defines the symbols that it does under a baseline, or with no flags. It may need new
    /// ones, since GCC's own levels differ in which functions of the C library they call.
    pub fn contract(&self) -> Result<Verdict> {
        // Flags that do not compile are an error, as for every observation.
        self.each(Product::Object)?;
        let mut breach = None;
        for stock in [Flags::level("-Os"), Flags::level("-O3"), Flags::default()] {
            let (stock, tuned) =
                match self.with_flags(stock).object().and_then(|stock| Ok((stock, self.object()?))) {
                    Err(error)
                        if matches!(error.kind(), ErrorKind::CommandFailed | ErrorKind::InvalidBenchmark) =>
                    {
                        let why = format!("there are no two objects to compare: {}", brief(&error));
                        return Ok(breach.unwrap_or(Verdict::NotRun(why)));
                    }
                    objects => objects?,
                };
            let Some(breaches) = compare_elf(&stock, &tuned) else {
                return Ok(match object::File::parse(&*stock) {
                    Ok(_) => Verdict::Failed("what it compiles to is not an object file".into()),
                    Err(_) => Verdict::NotRun("only ELF objects can be compared".into()),
                });
            };
            let Some(how) = breaches.changed.first() else { return Ok(Verdict::Passed) };
            breach.get_or_insert(Verdict::Failed(format!("the object's contract is broken: {how}")));
        }
        Ok(breach.expect("each of the levels found one"))
    }

    /// Runs this build, and then a control with traps in place of its code. What first calls that code is not
    /// tuned, so one control serves every choice of flags.
    fn evidence(&self) -> Result<Evidence> {
        let (reference, object) = (Arc::new(Reference::record(&*self.runnable()?)?), self.object()?);
        let Ok(elf) = object::File::parse(&*object) else {
            return Ok(Evidence {
                reference,
                doubt: Some("the object is not ELF, so no control can be made".into()),
            });
        };
        if elf
            .symbol_by_name("main")
            .is_some_and(|main| main.is_definition() && main.is_global() && !main.is_weak())
        {
            return Ok(Evidence { reference, doubt: None });
        }
        let doubt = match self.link(&with_traps(&elf, &object)) {
            Err(error) if error.kind() == ErrorKind::CommandFailed => Some(format!(
                "the control that would show that the tuned code runs does not link: {}",
                brief(&error)
            )),
            control => (reference.judge(&control?)? == Verdict::Passed).then(|| {
                "the program never calls the tuned code: it does the same with traps in its place".into()
            }),
        };
        Ok(Evidence { reference, doubt })
    }
}

/// The object with an instruction that traps at the start of each of its own functions. A copy of an inline
/// function may serve other units, and including a header can bring a constructor, so those are not its own.
fn with_traps(elf: &object::File<'_>, bytes: &[u8]) -> Vec<u8> {
    // That is `int3`. Zeros are no instruction on AArch64, RISC-V or Power.
    let trap: &[u8] =
        if matches!(elf.architecture(), Architecture::X86_64 | Architecture::X86_64_X32 | Architecture::I386)
        {
            &[0xcc]
        } else {
            &[0; 4]
        };
    let shared: HashSet<_> = elf.comdats().flat_map(|group| group.sections()).collect();
    let is_generated = |name: &str| GENERATED.iter().any(|part| name.contains(part));
    let functions = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let starts = functions.filter(|symbol| !symbol.name().is_ok_and(is_generated)).filter_map(|symbol| {
        let section = symbol.section_index().filter(|at| !shared.contains(at))?;
        let (offset, _) = elf.section_by_index(section).ok()?.file_range()?;
        usize::try_from(offset.checked_add(symbol.address())?).ok()
    });
    let mut bytes = bytes.to_vec();
    for start in starts {
        bytes.iter_mut().skip(start).zip(trap).for_each(|(byte, trap)| *byte = *trap);
    }
    bytes
}
