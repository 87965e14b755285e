//! `--at`: from an offset in a kernel to its source line.

use std::fmt;
use std::str::FromStr;

use anyhow::bail;
use lighter_image::Image;
use lighter_inspect::{Input, Location, locate};
use serde::Serialize;

use super::Args;
use super::output::Output;

/// How many images' reasons an error gives.
const REASONS_GIVEN: usize = 8;

/// `KERNEL+OFFSET`
#[derive(Clone, Serialize)]
pub struct Query {
    pub kernel: String,
    pub offset: u64,
}

impl FromStr for Query {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The last plus sign, since `operator+` is a name.
        let parts = text.rsplit_once('+').map(|(kernel, offset)| (kernel.trim(), offset.trim()));
        let Some((kernel, offset)) = parts.filter(|(kernel, _)| !kernel.is_empty()) else {
            return Err("expected a name and an offset, as in axpy+0x1c0");
        };
        let offset = match offset.to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => offset.parse(),
        };
        let offset = offset.map_err(|_| "the offset must be decimal, or hexadecimal after 0x")?;
        Ok(Self { kernel: kernel.into(), offset })
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{:#x}", self.kernel, self.offset)
    }
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    query: &'a Query,
    image: usize,
    target: String,
    #[serde(flatten)]
    location: Location,
}

/// What the images say to one query.
#[derive(Default)]
struct Replies<'a> {
    answers: Vec<Answer<'a>>,
    reasons: Vec<String>,
}

/// Each image that has the kernel answers, since an offset means something else in each.
pub fn main(args: &Args, input: &Input, out: &mut Output) -> anyhow::Result<()> {
    let mut all: Vec<_> = args.at.iter().map(|_| Replies::default()).collect();
    let places: Vec<_> = args.at.iter().map(|query| (&*query.kernel, query.offset)).collect();
    let mut images = 0;
    let read = input.images(&mut |found| {
        let located = Image::parse(found.entry.image)
            .and_then(|image| Ok((image.target().to_string(), locate(&image, &places)?)));
        let (target, locations) =
            located.unwrap_or_else(|error| (String::new(), vec![Err(error); places.len()]));
        for ((query, replies), location) in args.at.iter().zip(&mut all).zip(locations) {
            let answer =
                |location| Answer { query, image: images, target: target.clone(), location };
            match location {
                Ok(location) => replies.answers.push(answer(location)),
                Err(error) => replies.refuse(error.0),
            }
        }
        images += 1;
    });
    let answers: Vec<_> = all.iter().flat_map(|replies| &replies.answers).collect();
    out.answers(&answers, args.json)?;
    read?;
    match args.at.iter().zip(&all).find(|(_, replies)| replies.answers.is_empty()) {
        Some(_) if images == 0 => bail!("no device images"),
        Some((query, replies)) => bail!("{query}: {}", replies.reasons.join("; ")),
        None => Ok(()),
    }
}

impl Replies<'_> {
    fn refuse(&mut self, reason: String) {
        if self.reasons.len() < REASONS_GIVEN && !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }
}

impl fmt::Display for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { query, image, target, location } = self;
        match &location.source {
            Some(source) => write!(f, "{query}: {}:{}", source.file, source.line)?,
            None => write!(f, "{query}: no source line")?,
        }
        write!(f, " in {} (image {image}, {target})", location.function)
    }
}
