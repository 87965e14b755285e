//! The blocks and records of LLVM bitcode. A block that is not read is skipped at no cost.

use std::collections::BTreeMap;

use crate::{ImageError, Reader};

/// The first bytes of bitcode.
pub const MAGIC: &[u8] = b"BC\xc0\xde";
/// The identifier of the block that holds a module.
pub const MODULE_BLOCK: u64 = 8;

const BLOCK_INFO: u64 = 0;
const MODULE_TRIPLE: u64 = 2;
/// LLVM's own abbreviations have a few dozen operands at most.
const LONGEST_ABBREVIATION: u64 = 256;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

/// The abbreviations that a stream has declared for each kind of block.
#[derive(Debug, Default)]
pub struct Stream {
    shared: BTreeMap<u64, Vec<Abbreviation>>,
}

/// A block that is being read.
#[derive(Debug)]
pub struct Block<'a> {
    /// What kind of block it is; `None` for the whole stream.
    pub id: Option<u64>,
    bits: Bits<'a>,
    width: u64,
    local: Vec<Abbreviation>,
}

/// What a block holds.
#[derive(Debug)]
pub enum Item<'a> {
    /// A block within it.
    Block(Block<'a>),
    /// A record.
    Record(Record<'a>),
}

/// A code and its operands.
#[derive(Debug, Default)]
pub struct Record<'a> {
    /// What it means within its block.
    pub code: u64,
    /// Its numbers, with arrays flattened.
    pub operands: Vec<u64>,
    /// Its trailing bytes, if it has any.
    pub blob: &'a [u8],
}

type Abbreviation = Vec<Encoding>;

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Scalar(Scalar),
    Array(Scalar),
    Blob,
}

#[derive(Clone, Copy, Debug)]
enum Scalar {
    Literal(u64),
    Fixed(u64),
    Vbr(u64),
    Char6,
}

/// The target triple of the first module; empty if it names none.
pub(crate) fn triple(bytes: &[u8]) -> Result<String, ImageError> {
    let (mut stream, mut file) = (Stream::default(), Block::file(bytes));
    let mut module = stream.find(&mut file, MODULE_BLOCK)?;
    while let Some(item) = stream.next(&mut module)? {
        if let Item::Record(Record { code: MODULE_TRIPLE, operands, .. }) = item {
            return Ok(text(&operands));
        }
    }
    Ok(String::new())
}

/// The string that operands spell, a byte each.
pub fn text(operands: &[u64]) -> String {
    String::from_utf8_lossy(&operands.iter().map(|&byte| byte as u8).collect::<Vec<_>>()).into()
}

impl<'a> Block<'a> {
    /// The top level of a file that starts with [`MAGIC`].
    pub fn file(bytes: &'a [u8]) -> Self {
        Self { id: None, bits: Bits { bytes, at: 32 }, width: 2, local: Vec::new() }
    }

    fn enter(&mut self) -> Result<Self, ImageError> {
        let (id, width) = (self.bits.vbr(8)?, self.bits.vbr(4)?);
        if !(2..=32).contains(&width) {
            return Err(self.bits.error("abbreviation width", format!("is {width}")));
        }
        self.bits.align();
        let size = self.bits.fixed(32)? * 4;
        let at = self.bits.at;
        self.bits.take("bitcode block", size)?;
        let bits = Bits { bytes: &self.bits.bytes[..self.bits.at as usize / 8], at };
        Ok(Self { id: Some(id), bits, width, local: Vec::new() })
    }
}

impl Stream {
    /// The next block of this kind in `parent`.
    pub fn find<'a>(&mut self, parent: &mut Block<'a>, id: u64) -> Result<Block<'a>, ImageError> {
        loop {
            match self.next(parent)? {
                Some(Item::Block(block)) if block.id == Some(id) => return Ok(block),
                Some(_) => {}
                None => return Err(parent.bits.error("bitcode", format!("has no block {id}"))),
            }
        }
    }

    /// The next item of `block`, or `None` at its end.
    pub fn next<'a>(&mut self, block: &mut Block<'a>) -> Result<Option<Item<'a>>, ImageError> {
        while block.id.is_some() || block.bits.left() > 0 {
            match block.bits.fixed(block.width)? {
                0 => break,
                1 => match block.enter()? {
                    info if info.id == Some(BLOCK_INFO) => self.learn(info)?,
                    inner => return Ok(Some(Item::Block(inner))),
                },
                2 => block.local.push(block.bits.abbreviation()?),
                3 => return Ok(Some(Item::Record(block.bits.plain_record()?))),
                id => return Ok(Some(Item::Record(self.abbreviated(block, id)?))),
            }
        }
        Ok(None)
    }

    fn abbreviated<'a>(&self, block: &mut Block<'a>, id: u64) -> Result<Record<'a>, ImageError> {
        let shared = block.id.and_then(|id| self.shared.get(&id)).map_or(&[][..], Vec::as_slice);
        let abbreviation = shared.iter().chain(&block.local).nth(id as usize - 4);
        let unknown = || block.bits.error("abbreviation", format!("{id} is not defined"));
        let abbreviation = abbreviation.ok_or_else(unknown)?;
        block.bits.record(abbreviation)
    }

    fn learn(&mut self, mut info: Block<'_>) -> Result<(), ImageError> {
        let mut subject = BLOCK_INFO;
        loop {
            match info.bits.fixed(info.width)? {
                0 => return Ok(()),
                2 => self.shared.entry(subject).or_default().push(info.bits.abbreviation()?),
                3 => {
                    let record = info.bits.plain_record()?;
                    if let (1, &[id]) = (record.code, &record.operands[..]) {
                        subject = id;
                    }
                }
                id => return Err(info.bits.error("block information", format!("has item {id}"))),
            }
        }
    }
}

/// A position in bits. The bytes run from the start of the file to the end of the block.
#[derive(Debug)]
struct Bits<'a> {
    bytes: &'a [u8],
    at: u64,
}

impl<'a> Bits<'a> {
    fn error(&self, field: &str, problem: impl std::fmt::Display) -> ImageError {
        ImageError::at(field, self.at / 8, problem)
    }

    fn left(&self) -> u64 {
        (self.bytes.len() as u64 * 8).saturating_sub(self.at)
    }

    fn align(&mut self) {
        self.at = self.at.next_multiple_of(32);
    }

    fn take(&mut self, field: &str, size: u64) -> Result<&'a [u8], ImageError> {
        let bytes = Reader::new(self.bytes, self.at / 8).bytes(field, size)?;
        self.at += size * 8;
        Ok(bytes)
    }

    /// `width` is at most 32.
    fn fixed(&mut self, width: u64) -> Result<u64, ImageError> {
        let skipped = self.at % 8;
        let size = (skipped + width).div_ceil(8);
        let word = Reader::new(self.bytes, self.at / 8).number("bitcode field", size)?;
        self.at += width;
        Ok(word >> skipped & ((1 << width) - 1))
    }

    fn vbr(&mut self, width: u64) -> Result<u64, ImageError> {
        let (more, mut value) = (1 << (width - 1), 0);
        for shift in (0..64).step_by(width as usize - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        Err(self.error("bitcode number", "is longer than 64 bits"))
    }

    fn scalar(&mut self, scalar: Scalar) -> Result<u64, ImageError> {
        match scalar {
            Scalar::Literal(value) => Ok(value),
            Scalar::Fixed(width) => self.fixed(width),
            Scalar::Vbr(width) => self.vbr(width),
            Scalar::Char6 => Ok(CHAR6[self.fixed(6)? as usize].into()),
        }
    }

    fn array(&mut self, element: Scalar, values: &mut Vec<u64>) -> Result<(), ImageError> {
        let count = self.vbr(6)?;
        if count > self.left() {
            return Err(self.error("bitcode array", format!("claims {count} elements")));
        }
        (0..count).try_for_each(|_| self.scalar(element).map(|value| values.push(value)))
    }

    fn plain_record(&mut self) -> Result<Record<'a>, ImageError> {
        let mut record = Record { code: self.vbr(6)?, ..Record::default() };
        self.array(Scalar::Vbr(6), &mut record.operands)?;
        Ok(record)
    }

    fn record(&mut self, abbreviation: &[Encoding]) -> Result<Record<'a>, ImageError> {
        let Some((&Encoding::Scalar(code), rest)) = abbreviation.split_first() else {
            return Err(self.error("bitcode record", "has no code"));
        };
        let mut record = Record { code: self.scalar(code)?, ..Record::default() };
        for &encoding in rest {
            match encoding {
                Encoding::Scalar(scalar) => record.operands.push(self.scalar(scalar)?),
                Encoding::Array(element) => self.array(element, &mut record.operands)?,
                Encoding::Blob => {
                    let size = self.vbr(6)?;
                    self.align();
                    record.blob = self.take("bitcode blob", size)?;
                    self.align();
                }
            }
        }
        Ok(record)
    }

    fn abbreviation(&mut self) -> Result<Abbreviation, ImageError> {
        let count = self.vbr(5)?;
        if count > LONGEST_ABBREVIATION {
            return Err(self.error("abbreviation", format!("claims {count} operands")));
        }
        let mut encodings = (0..count).map(|_| self.encoding()).collect::<Result<Vec<_>, _>>()?;
        // An array comes last but for the type of its elements, which must take up room.
        match encodings.iter().position(|encoding| matches!(encoding, Encoding::Array(_))) {
            None => {}
            Some(at) => match encodings.split_off(at + 1)[..] {
                [Encoding::Scalar(element)] if !matches!(element, Scalar::Literal(_)) => {
                    encodings[at] = Encoding::Array(element);
                }
                _ => return Err(self.error("abbreviation", "has an array of no element type")),
            },
        }
        Ok(encodings)
    }

    fn encoding(&mut self) -> Result<Encoding, ImageError> {
        if self.fixed(1)? == 1 {
            return Ok(Encoding::Scalar(Scalar::Literal(self.vbr(8)?)));
        }
        let kind = self.fixed(3)?;
        let width = if matches!(kind, 1 | 2) { self.vbr(5)? } else { 0 };
        Ok(match (kind, width) {
            (1 | 2, 0) => Encoding::Scalar(Scalar::Literal(0)),
            (1, 1..=32) => Encoding::Scalar(Scalar::Fixed(width)),
            (2, 2..=32) => Encoding::Scalar(Scalar::Vbr(width)),
            (3, _) => Encoding::Array(Scalar::Char6),
            (4, _) => Encoding::Scalar(Scalar::Char6),
            (5, _) => Encoding::Blob,
            _ => return Err(self.error("operand encoding", format!("is {kind} of {width} bits"))),
        })
    }
}
