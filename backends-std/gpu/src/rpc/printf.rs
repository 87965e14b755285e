//! The GPU libc's `printf`. The device knows nothing of formats, so the server tells it how many
//! bytes of arguments to send, and then asks for each string.

use std::convert::Infallible;
use std::ffi::CString;

use lighter_os::printf::{Dialect, Piece, parse};

use super::ports::{Port, Result};
use super::stdio::{self, Stream};

/// How a vendor lays out variadic arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    /// NVIDIA: each starts at a multiple of its size.
    Aligned,
    /// AMD: each follows the last.
    Packed,
}

pub fn printf(port: &mut Port<'_>, streams: &[Stream<'_>], packing: Packing) -> Result {
    let formats = stdio::strings(port)?;
    port.reply(formats.iter().map(|format| split(format, &[], packing).1 as u64))?;
    let arguments = port.receive_bytes()?;
    let lanes: Vec<_> =
        formats.iter().zip(&arguments).map(|(format, it)| split(format, it, packing).0).collect();
    let strings = fetch_strings(port, &lanes)?;
    let results = streams.iter().zip(&lanes).zip(strings).map(|((stream, pieces), strings)| {
        let text = text(pieces, strings);
        if stream.write(&text) == text.len() { text.len() as u64 } else { u64::MAX }
    });
    // The warp goes on until no lane is asked for a string.
    port.send(results.map(|result| [result, 0]))
}

/// The pieces of a format, and the bytes that its arguments take. Missing ones count as zero.
fn split<'a>(format: &'a CString, arguments: &[u8], packing: Packing) -> (Vec<Piece<'a>>, usize) {
    let mut end = 0usize;
    let Ok(pieces) = parse(format.as_bytes(), Dialect::Libc, |size| {
        let start = if packing == Packing::Aligned { end.next_multiple_of(size) } else { end };
        end = start + size;
        let bytes = arguments.get(start..end).unwrap_or_default();
        Ok::<_, Infallible>(bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
    });
    (pieces, end)
}

/// The strings of each lane, in order. A round brings one from each lane, empty if it has no more.
fn fetch_strings(port: &mut Port<'_>, lanes: &[Vec<Piece<'_>>]) -> Result<Vec<Vec<CString>>> {
    let mut wanted: Vec<_> = lanes.iter().map(|it| it.iter().filter_map(Piece::string)).collect();
    let mut strings = vec![Vec::new(); lanes.len()];
    loop {
        let next = wanted.iter_mut().map(|wanted| wanted.next().map_or(0, |it| it.address));
        let addresses: Vec<_> = next.collect();
        if addresses.iter().all(|&address| address == 0) {
            return Ok(strings);
        }
        port.send(addresses.into_iter().map(|address| [0, address]))?;
        strings.iter_mut().zip(stdio::strings(port)?).for_each(|(all, new)| all.push(new));
    }
}

fn text(pieces: &[Piece<'_>], strings: Vec<CString>) -> Vec<u8> {
    let (mut text, mut strings) = (Vec::new(), strings.into_iter());
    for piece in pieces {
        let string = piece.string().and_then(|_| strings.next());
        piece.print(string.unwrap_or_default().as_bytes(), &mut text);
    }
    text
}
