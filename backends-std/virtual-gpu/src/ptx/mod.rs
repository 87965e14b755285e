//! PTX as it is written: its syntax tree, and the parser that makes it.
//!
//! The tree borrows from the text. It says nothing of what an instruction means, or whether a name
//! is declared.

mod data;
mod items;
mod lexer;
mod statements;
mod types;

pub use self::lexer::{Parser, Position};
pub use self::types::{Kind, Type};

/// Why some PTX cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the PTX: {message}")]
pub struct Error {
    /// From 1.
    pub line: u32,
    /// What is wrong there.
    pub message: String,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// What stands outside any function.
pub enum Item<'a> {
    Variable(Variable<'a>),
    Function(Function<'a>),
    /// `.alias name, function;`
    Alias(&'a str, &'a str),
    /// `.file 1 "a.c"`
    File(u64, String),
}

/// Who can see a name, from the weakest claim to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linkage {
    #[default]
    Local,
    Extern,
    Weak,
    Visible,
}

/// A state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Const,
    Shared,
    Local,
    Param,
}

impl Space {
    /// The space of this name, which has no dot.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "global" => Self::Global,
            "const" => Self::Const,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Param,
            _ => return None,
        })
    }
}

pub struct Variable<'a> {
    pub name: &'a str,
    pub line: u32,
    pub linkage: Linkage,
    pub space: Space,
    /// In bytes; zero for an array of no stated length.
    pub size: usize,
    pub align: usize,
    /// Its first bytes. The rest are zero.
    pub data: Vec<u8>,
    pub addresses: Vec<Relocation<'a>>,
}

/// An address in an initialiser, or some bytes of one.
#[derive(Clone, Copy)]
pub struct Relocation<'a> {
    /// Where it goes in the variable, and how many bytes go there.
    pub offset: usize,
    pub size: usize,
    pub symbol: &'a str,
    pub addend: u64,
    /// How many low bits of the address are left out.
    pub shift: u32,
}

pub struct Function<'a> {
    pub name: &'a str,
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    /// From `.maxntid` or `.reqntid`.
    pub max_threads: Option<u64>,
    /// `None` for a declaration.
    pub body: Option<Vec<Statement<'a>>>,
}

pub enum Statement<'a> {
    /// `{`
    Open,
    /// `}`
    Close,
    Label(&'a str),
    /// `name: .branchtargets a, b;`
    Targets(&'a str, Vec<&'a str>),
    /// `.reg .b32 name;`, or with a count `.reg .b32 name<count>;`
    Register(&'a str, Type, Option<u64>),
    Variable(Variable<'a>),
    /// `.loc file line column`, which stands on this line of the PTX.
    Location(u32, [u64; 3]),
    Instruction(Instruction<'a, &'a str>),
}

/// An instruction whose names are of type `N`: text at first, and later what they stand for.
pub struct Instruction<'a, N> {
    pub line: u32,
    /// `@p` or `@!p`.
    pub guard: Option<Operand<N>>,
    /// With its modifiers: `ld.global.f32`.
    pub opcode: &'a str,
    pub operands: Vec<Operand<N>>,
}

impl<'a, N> Instruction<'a, N> {
    /// The opcode without its modifiers.
    pub fn mnemonic(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand<N> {
    /// A register, a variable, a function or a label, plus an offset.
    Name(N, u64),
    /// `!p`
    Not(N),
    Literal(Literal),
    /// `[name + offset]`
    Address(Option<N>, u64),
    /// `{a, b}`, `(a, b)` or `a|b`. Lists hold no lists.
    List(Vec<Operand<N>>),
}

impl<N> Operand<N> {
    /// The names in it.
    pub fn names(&self) -> impl Iterator<Item = &N> {
        self.elements().iter().filter_map(|element| match element {
            Self::Name(name, _) | Self::Not(name) | Self::Address(Some(name), _) => Some(name),
            _ => None,
        })
    }

    /// The elements of a list, or else the operand itself.
    pub fn elements(&self) -> &[Self] {
        if let Self::List(elements) = self { elements } else { std::slice::from_ref(self) }
    }
}

/// A number. Floating-point ones are kept as their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Literal {
    Integer(u64),
    Single(u32),
    Double(u64),
}

impl Literal {
    /// Its bits as a value of type `ty`.
    pub fn bits(self, ty: Type) -> u64 {
        match (self, ty) {
            (Self::Single(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::Double(bits), Type::F32) => (f64::from_bits(bits) as f32).to_bits().into(),
            (Self::Single(bits), _) => bits.into(),
            (Self::Integer(bits) | Self::Double(bits), _) => bits,
        }
    }
}
