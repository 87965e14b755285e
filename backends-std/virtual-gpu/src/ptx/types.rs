//! PTX's fundamental types.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
    /// `bf16`
    BrainFloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    /// Of one element.
    pub bits: u32,
    /// Whether it is two 16-bit elements in one word, as `f16x2` is.
    pub packed: bool,
}

impl Type {
    pub const PREDICATE: Self = Self::new(Kind::Predicate, 1);
    pub const U32: Self = Self::new(Kind::Unsigned, 32);
    pub const U64: Self = Self::new(Kind::Unsigned, 64);
    pub const F32: Self = Self::new(Kind::Float, 32);
    pub const F64: Self = Self::new(Kind::Float, 64);

    pub const fn new(kind: Kind, bits: u32) -> Self {
        Self { kind, bits, packed: false }
    }

    /// The type of this name, which has no dot.
    pub fn named(name: &str) -> Option<Self> {
        if name == "pred" {
            return Some(Self::PREDICATE);
        }
        let (letters, digits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        let (kind, widths): (_, &[_]) = match letters {
            "b" => (Kind::Bits, &["8", "16", "32", "64", "128"]),
            "u" => (Kind::Unsigned, &["8", "16", "32", "64", "16x2"]),
            "s" => (Kind::Signed, &["8", "16", "32", "64", "16x2"]),
            "f" => (Kind::Float, &["16", "32", "64", "16x2"]),
            "bf" => (Kind::BrainFloat, &["16", "16x2"]),
            _ => return None,
        };
        let element = widths.contains(&digits).then(|| digits.trim_end_matches("x2"))?;
        Some(Self { kind, bits: element.parse().ok()?, packed: element != digits })
    }

    /// In bytes.
    pub fn size(self) -> usize {
        (self.bits as usize / 8) << u32::from(self.packed)
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::BrainFloat)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Bits | Kind::Unsigned | Kind::Signed) && self.bits <= 64
    }

    pub fn is_signed(self) -> bool {
        self.kind == Kind::Signed
    }

    /// The integer in the low bits of `raw`, for a type of at most 64 bits.
    pub fn integer(self, raw: u64) -> i128 {
        let spare = 64 - self.bits;
        match self.is_signed() {
            true => ((raw << spare).cast_signed() >> spare).into(),
            false => (raw << spare >> spare).into(),
        }
    }

    /// The least and the greatest integer of the type.
    pub fn range(self) -> (i128, i128) {
        let least = if self.is_signed() { -1 << (self.bits - 1) } else { 0 };
        (least, least + (1 << self.bits) - 1)
    }
}
