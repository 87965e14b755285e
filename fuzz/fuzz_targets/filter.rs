//! The debug filter, against a reference that reads the text anew for each message.

#![no_main]

use lighter_core::text::filter::Topic::{self, *};
use lighter_core::text::filter::{Filter, Vocabulary};

const WORDS: Vocabulary<'_, 3> =
    Vocabulary { components: ["omptarget", "cuda", "noisy"], excluded: &["BinaryDump", "noisy"] };
const TOPICS: [Topic; 5] = [Init, Kernel, KernelArgs, DumpTable, BinaryDump];

/// Any number that is not a level means every level.
fn level(text: &str) -> Option<u8> {
    let text = text.trim().to_ascii_lowercase();
    let unsigned = text.strip_prefix('-').unwrap_or(&text);
    let (digits, radix) = unsigned.strip_prefix("0x").map_or((unsigned, 10), |hex| (hex, 16));
    let number = u64::from_str_radix(digits, radix).ok()?;
    Some(if number > 0 && text.starts_with('-') { u8::MAX } else { number.min(255) as u8 })
}

fn items(text: &str) -> impl Iterator<Item = (&str, u8)> {
    text.split(',').filter(|item| !item.trim().is_empty()).map(|item| {
        let (name, rest) = item.split_once(':').unwrap_or((item, ""));
        level(item).map_or((name.trim(), level(rest).unwrap_or(1)), |level| ("all", level))
    })
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| other.eq_ignore_ascii_case(name))
}

fn selects(name: &str, component: &str, topic: &str) -> bool {
    let excluded = [topic, component].into_iter().find(|part| is_among(part, WORDS.excluded));
    excluded.map_or(is_among(name, &["all", component, topic]), |own| is_among(name, &[own]))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let mut unknown = Vec::new();
    let filter = Filter::parse(&text, &WORDS, |name| unknown.push(name));

    let known = [&Topic::NAMES[..], &WORDS.components, &["all"]].concat();
    let (good, bad): (Vec<_>, Vec<_>) = items(&text).partition(|(name, _)| is_among(name, &known));
    assert!(bad.iter().map(|(name, _)| name).eq(&unknown));
    assert_eq!(filter.is_on(), good.iter().any(|&(_, level)| level > 0));
    for (index, component) in WORDS.components.into_iter().enumerate() {
        for topic in TOPICS {
            let topic_name = Topic::NAMES[topic as usize];
            let matching = good.iter().filter(|(name, _)| selects(name, component, topic_name));
            let highest = matching.map(|&(_, level)| level).max().unwrap_or(0);
            for level in [1, 2, 4, u8::MAX] {
                assert_eq!(filter.allows(index, topic, level), level <= highest);
            }
        }
    }
});
