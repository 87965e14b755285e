//! Finds what each name in a function stands for, and lays out its frame of local memory.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::pack;
use super::special::Special;
use crate::code::{FrameLayout, Label, Parameter};
use crate::device::MAX_LOCAL_BYTES;
use crate::module::Symbol;
use crate::ptx::{self, Space, Statement, Type, Variable};

pub type Instruction<'a> = ptx::Instruction<'a, Name>;
pub type Operand = ptx::Operand<Name>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    /// An index among the body's registers.
    Register(u32),
    Special(Special),
    /// `_`
    Sink,
    Label(Label),
    /// An index among the body's lists of labels.
    Targets(u32),
    Symbol(Symbol),
    /// An offset among the function's variables in local memory.
    Local(u32),
    /// The start and end of a parameter in the frame.
    Parameter(u32, u32),
    /// An offset among a kernel's arguments.
    Argument(u32),
}

pub enum Entry<'a> {
    Label(Label),
    Instruction(Instruction<'a>),
}

#[derive(Default)]
pub struct Body<'a> {
    pub entries: Vec<Entry<'a>>,
    /// The type of each register that is used.
    pub registers: Vec<Type>,
    /// How many labels there are. Label 0 is the function's start.
    pub labels: u32,
    pub target_lists: Vec<Vec<Label>>,
}

pub struct Resolved<'a> {
    pub body: Body<'a>,
    pub frame: FrameLayout,
}

/// What a pair of braces declares.
#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, Name>,
    /// `%r<5>` declares `%r0` to `%r4`.
    families: FxHashMap<&'a str, (Type, u64)>,
    /// Where parameters ended when it was opened.
    parameters: usize,
}

struct Resolver<'a, 'r> {
    symbol: &'r dyn Fn(&str) -> Option<Symbol>,
    body: Body<'a>,
    /// The open scopes, the innermost last.
    open: Vec<Scope<'a>>,
    /// Those that are yet to be opened, the next last. They hold their labels already.
    unopened: Vec<Scope<'a>>,
    /// Where parameters end now, and the farthest that they have.
    parameters: usize,
    most_parameters: usize,
    variables: usize,
    align: usize,
    line: u32,
}

pub fn resolve<'a>(
    function: ptx::Function<'a>,
    line: u32,
    symbol: &dyn Fn(&str) -> Option<Symbol>,
) -> ptx::Result<Resolved<'a>> {
    let statements = function.body.unwrap_or_default();
    let mut body = Body { labels: 1, ..Body::default() };
    let mut unopened = scopes(&statements, &mut body.labels, line)?;
    let open = unopened.pop().into_iter().collect();
    let (parameters, most_parameters, variables, align) = (0, 0, 0, 4);
    let mut resolver = Resolver {
        symbol,
        body,
        open,
        unopened,
        parameters,
        most_parameters,
        variables,
        align,
        line,
    };
    let results = resolver.declare_parameters(&function.results);
    let parameters = match function.is_kernel {
        true => resolver.declare_arguments(&function.parameters),
        false => resolver.declare_parameters(&function.parameters),
    };
    statements.into_iter().try_for_each(|statement| resolver.add(statement))?;
    let (variables, align) = (resolver.place_variables()?, resolver.align as u32);
    Ok(Resolved {
        body: resolver.body,
        frame: FrameLayout { results, parameters, variables, align },
    })
}

/// The scopes of a body, the first last, with their labels: a branch may come before its label.
fn scopes<'a>(body: &[Statement<'a>], labels: &mut u32, line: u32) -> ptx::Result<Vec<Scope<'a>>> {
    let (mut scopes, mut open) = (vec![Scope::default()], vec![0]);
    for statement in body {
        match statement {
            Statement::Open => {
                open.push(scopes.len());
                scopes.push(Scope::default());
            }
            Statement::Close => _ = open.pop(),
            Statement::Label(name) => {
                let names = &mut scopes[open[open.len() - 1]].names;
                if names.insert(name, Name::Label(*labels)).is_some() {
                    return Err(ptx::Error { line, message: format!("two labels are `{name}`") });
                }
                *labels += 1;
            }
            _ => {}
        }
    }
    scopes.reverse();
    Ok(scopes)
}

impl<'a> Resolver<'a, '_> {
    fn error<T>(&self, message: String) -> ptx::Result<T> {
        Err(ptx::Error { line: self.line, message })
    }

    fn declare(&mut self, name: &'a str, meaning: Name) {
        self.scope().names.insert(name, meaning);
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        self.open.last_mut().expect("the parser has matched the braces")
    }

    fn declare_parameters(&mut self, variables: &[Variable<'a>]) -> Vec<Parameter> {
        let places = pack(variables, 4, &mut self.parameters);
        self.most_parameters = self.most_parameters.max(self.parameters);
        let declare = |(variable, place): (&Variable<'a>, Range<usize>)| {
            self.align = self.align.max(variable.align);
            self.declare(variable.name, Name::Parameter(place.start as u32, place.end as u32));
            place.start as u32..place.end as u32
        };
        variables.iter().zip(places).map(declare).collect()
    }

    /// A kernel's parameters take no room in its frame.
    fn declare_arguments(&mut self, variables: &[Variable<'a>]) -> Vec<Parameter> {
        for (variable, place) in variables.iter().zip(pack(variables, 1, &mut 0)) {
            self.declare(variable.name, Name::Argument(place.start as u32));
        }
        Vec::new()
    }

    fn declare_variable(&mut self, variable: Variable<'a>) {
        let (name, align) = (variable.name, variable.align);
        match variable.space {
            Space::Param => _ = self.declare_parameters(&[variable]),
            Space::Local => {
                let start = pack(&[variable], 1, &mut self.variables)[0].start;
                self.align = self.align.max(align);
                self.declare(name, Name::Local(start as u32));
            }
            // The linker has placed it.
            _ => {}
        }
    }

    /// Variables come last in a frame, so that an index past them is caught.
    fn place_variables(&self) -> ptx::Result<Range<u32>> {
        let start = self.most_parameters.next_multiple_of(self.align);
        match start + self.variables.next_multiple_of(4) {
            end @ ..=MAX_LOCAL_BYTES => Ok(start as u32..end as u32),
            end => self.error(format!(
                "the function needs {end} bytes of stack, and a thread has {MAX_LOCAL_BYTES}"
            )),
        }
    }

    fn add(&mut self, statement: Statement<'a>) -> ptx::Result {
        match statement {
            Statement::Open => {
                let scope = self.unopened.pop().unwrap_or_default();
                self.open.push(Scope { parameters: self.parameters, ..scope });
            }
            Statement::Close => self.parameters = self.open.pop().unwrap_or_default().parameters,
            Statement::Label(name) => {
                let label = self.label(name)?;
                self.body.entries.push(Entry::Label(label));
            }
            Statement::Targets(name, labels) => self.declare_targets(name, &labels)?,
            Statement::Register(name, ty, Some(count)) => {
                self.scope().families.insert(name, (ty, count));
            }
            Statement::Register(name, ty, None) => {
                let register = self.new_register(ty);
                self.declare(name, register);
            }
            Statement::Variable(variable) => self.declare_variable(variable),
            Statement::Location(..) => {}
            Statement::Instruction(instruction) => self.add_instruction(instruction)?,
        }
        Ok(())
    }

    /// A list of the functions that a call may reach says nothing that is needed.
    fn declare_targets(&mut self, name: &'a str, names: &[&'a str]) -> ptx::Result {
        let mut labels = Vec::new();
        for &name in names {
            if !matches!(self.find(name)?, Name::Symbol(Symbol::Function(_))) {
                labels.push(self.label(name)?);
            }
        }
        self.declare(name, Name::Targets(self.body.target_lists.len() as u32));
        self.body.target_lists.push(labels);
        Ok(())
    }

    fn label(&mut self, name: &'a str) -> ptx::Result<Label> {
        match self.find(name)? {
            Name::Label(label) => Ok(label),
            _ => self.error(format!("`{name}` is no label")),
        }
    }

    fn add_instruction(&mut self, instruction: ptx::Instruction<'a, &'a str>) -> ptx::Result {
        let ptx::Instruction { line, guard, opcode, operands } = instruction;
        self.line = line;
        let guard = guard.map(|guard| self.operand(guard)).transpose()?;
        let operands = operands.into_iter().map(|it| self.operand(it)).collect::<Result<_, _>>();
        let operands =
            operands.or_else(|error| self.error(format!("in `{opcode}`, {}", error.message)))?;
        self.body.entries.push(Entry::Instruction(Instruction { line, guard, opcode, operands }));
        Ok(())
    }

    fn operand(&mut self, operand: ptx::Operand<&'a str>) -> ptx::Result<Operand> {
        use ptx::Operand::*;
        Ok(match operand {
            Name(name, offset) => Name(self.find(name)?, offset),
            Not(name) => Not(self.find(name)?),
            Literal(literal) => Literal(literal),
            Address(name, offset) => Address(name.map(|name| self.find(name)).transpose()?, offset),
            List(all) => {
                List(all.into_iter().map(|it| self.operand(it)).collect::<Result<_, _>>()?)
            }
        })
    }

    fn new_register(&mut self, ty: Type) -> Name {
        self.body.registers.push(ty);
        Name::Register(self.body.registers.len() as u32 - 1)
    }

    fn find(&mut self, name: &'a str) -> ptx::Result<Name> {
        for depth in (0..self.open.len()).rev() {
            if let Some(&found) = self.open[depth].names.get(name) {
                return Ok(found);
            }
            if let Some(ty) = self.open[depth].member_type(name) {
                let register = self.new_register(ty);
                self.open[depth].names.insert(name, register);
                return Ok(register);
            }
        }
        let built_in =
            || Special::named(name).map(Name::Special).or((name == "_").then_some(Name::Sink));
        match (self.symbol)(name).map(Name::Symbol).or_else(built_in) {
            Some(found) => Ok(found),
            None if name.starts_with('%') => self.error(format!("`{name}` is no known register")),
            None => self.error(format!("no PTX defines `{name}`")),
        }
    }
}

impl Scope<'_> {
    /// The type of a register, if it is of a family.
    fn member_type(&self, name: &str) -> Option<Type> {
        let family = name.trim_end_matches(|last: char| last.is_ascii_digit());
        let &(ty, count) = self.families.get(family)?;
        (name[family.len()..].parse::<u64>().ok()? < count).then_some(ty)
    }
}
