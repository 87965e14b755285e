//! The instructions of a SPIR-V module, which declares all names before its first function.

use crate::{ImageError, Reader};

/// The opcode that starts a function.
pub const FUNCTION: u16 = 54;
/// The opcode that gives an identifier a decoration.
pub const DECORATE: u16 = 71;
/// The decoration with a symbol's name and the kind of its linkage.
pub const DECORATION_LINKAGE: u64 = 41;
/// The linkage of a symbol that another module defines.
pub const LINKAGE_IMPORT: u64 = 1;

/// A reader at a module's first instruction.
pub fn instructions(bytes: &[u8]) -> Result<Reader<'_>, ImageError> {
    let mut reader = Reader::new(bytes, 0);
    reader.bytes("SPIR-V header", 20).map(|_| reader)
}

/// The opcode and the operands of the next instruction.
pub fn instruction(reader: &mut Reader<'_>) -> Result<(u16, Vec<u64>), ImageError> {
    let opcode = reader.u16("SPIR-V opcode")?;
    let words = reader.u16("SPIR-V word count")?.checked_sub(1);
    let words =
        words.ok_or_else(|| ImageError::at("SPIR-V word count", reader.offset() - 2, "is 0"))?;
    let (operands, _) = reader.bytes("SPIR-V operands", u64::from(words) * 4)?.as_chunks();
    Ok((opcode, operands.iter().map(|&word| u32::from_le_bytes(word).into()).collect()))
}

/// The string that starts in these words and ends at a NUL.
pub fn string(words: &[u64]) -> String {
    let bytes = words.iter().flat_map(|&word| (word as u32).to_le_bytes());
    String::from_utf8_lossy(&bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>()).into()
}

/// The symbols that a module defines.
pub(crate) fn exports(bytes: &[u8]) -> Result<Vec<String>, ImageError> {
    let (mut reader, mut names) = (instructions(bytes)?, Vec::new());
    while !reader.rest().is_empty() {
        let (opcode, operands) = instruction(&mut reader)?;
        match (opcode, &*operands) {
            (FUNCTION, _) => break,
            (DECORATE, [_, DECORATION_LINKAGE, .., LINKAGE_IMPORT]) => {}
            (DECORATE, [_, DECORATION_LINKAGE, name @ .., _]) => names.push(string(name)),
            _ => {}
        }
    }
    Ok(names)
}
