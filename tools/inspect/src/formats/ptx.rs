//! PTX, of which only the kernels' names are read: their resources come from compiling it.

use crate::{Contents, Kernel};

pub(crate) fn contents(bytes: &[u8]) -> Contents {
    let kernels = bytes.split(|&byte| byte == b'\n').filter_map(|line| {
        let words = str::from_utf8(line).ok()?.split("//").next()?.split([' ', '\t', '(', '\r']);
        words.filter(|word| !word.is_empty()).skip_while(|&word| word != ".entry").nth(1)
    });
    Contents { kernels: kernels.map(Kernel::new).collect(), ..Contents::default() }
}
