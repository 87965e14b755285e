//! The debug filter: which messages `LIBOMPTARGET_DEBUG` selects.

use super::number;

macro_rules! topics {
    ($($topic:ident $about:literal)*) => {
        /// What a debug message is about. LLVM calls this its type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Topic { $(#[doc = $about] $topic),* }

        impl Topic {
            /// The name of each topic, in their order.
            pub const NAMES: [&str; [$(Self::$topic),*].len()] = [$(stringify!($topic)),*];
        }
    };
}

topics! {
    Init "Libraries that register, and devices that start."
    Kernel "Launches."
    DataTransfer "Copies."
    Sync "Waits for the device."
    Deinit "Libraries and images that leave."
    Error "Failures, even those that the program handles."
    Device "Device numbers and back ends."
    Interface "Constructs and calls, as they arrive."
    Alloc "Device memory."
    Tool "The tools that watch the process."
    Module "Images that are loaded."
    Interop "Interop constructs."
    Mapping "Mappings that begin and end."
    KernelArgs "The info lines of a construct's entries."
    MappingExists "The info lines of items that are mapped already."
    MappingChanged "The info lines of mappings that are made and removed."
    DumpTable "The info lines that list the table."
    PluginKernel "A back end's info lines for a launch."
    EmptyMapping "The info lines of items that have no mapping."
    BinaryDump "Images that are written to files."
}

/// The names that an embedding layer gives the filter, for its `N` components.
#[derive(Clone, Copy, Debug)]
pub struct Vocabulary<'a, const N: usize> {
    /// The parts of the runtime that write messages.
    pub components: [&'a str; N],
    /// Topics and components that only their own name selects.
    pub excluded: &'a [&'a str],
}

/// The highest level selected for each topic of each of `N` components.
///
/// ```
/// use lighter_core::text::filter::{Filter, Topic, Vocabulary};
///
/// let words = Vocabulary { components: ["dsp"], excluded: &[] };
/// let filter = Filter::parse("kernel:2, Sync", &words, |name| panic!("{name} is no topic"));
/// assert!(filter.allows(0, Topic::Kernel, 2) && !filter.allows(0, Topic::Alloc, 1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter<const N: usize> {
    levels: [[u8; Topic::NAMES.len()]; N],
}

impl<const N: usize> Filter<N> {
    /// Selects nothing.
    pub const NONE: Self = Self { levels: [[0; Topic::NAMES.len()]; N] };

    /// Reads `N`, or a list of `name[:level]`, and reports each name that means nothing.
    pub fn parse<'t>(
        text: &'t str,
        vocabulary: &Vocabulary<'_, N>,
        mut unknown: impl FnMut(&'t str),
    ) -> Self {
        let mut filter = Self::NONE;
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (name, level) = match (level(item), item.split_once(':')) {
                (Some(level), _) => ("all", level),
                (None, Some((name, rest))) => (name.trim(), level(rest).unwrap_or(1)),
                (None, None) => (item, 1),
            };
            let mut known = Topic::NAMES.iter().chain(&vocabulary.components).chain(&["all"]);
            if known.any(|known| known.eq_ignore_ascii_case(name)) {
                filter.select(vocabulary, name, level);
            } else {
                unknown(name);
            }
        }
        filter
    }

    fn select(&mut self, vocabulary: &Vocabulary<'_, N>, name: &str, level: u8) {
        let named = |other: &str| other.eq_ignore_ascii_case(name);
        let open = |other: &str| !vocabulary.excluded.iter().any(|x| x.eq_ignore_ascii_case(other));
        for (component, levels) in vocabulary.components.iter().zip(&mut self.levels) {
            for (topic, selected) in Topic::NAMES.iter().zip(levels) {
                let selects = match (open(topic), open(component)) {
                    (false, _) => named(topic),
                    (true, false) => named(component),
                    (true, true) => named("all") || named(topic) || named(component),
                };
                if selects {
                    *selected = level.max(*selected);
                }
            }
        }
    }

    /// Whether a message of `level`, from the component with this index, is selected.
    pub fn allows(&self, component: usize, topic: Topic, level: u8) -> bool {
        level <= self.levels[component][topic as usize]
    }

    /// Whether any message is selected.
    pub fn is_on(&self) -> bool {
        *self != Self::NONE
    }
}

/// A negative level, as in `-1`, means every level.
fn level(text: &str) -> Option<u8> {
    number(text).map(|level| u8::try_from(level).unwrap_or(u8::MAX))
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::Topic::*;
    use super::*;

    const WORDS: Vocabulary<'_, 3> = Vocabulary {
        components: ["omptarget", "cuda", "noisy"],
        excluded: &["BinaryDump", "noisy"],
    };

    fn parse(text: &str) -> Filter<3> {
        Filter::parse(text, &WORDS, |name| panic!("{name} is known"))
    }

    #[test]
    fn nothing_is_selected_by_default() {
        for text in ["", "0", " , ,", "all:0"] {
            assert!(!parse(text).is_on(), "{text:?}");
        }
    }

    #[test]
    fn a_number_selects_by_level() {
        for text in ["2", " 0x2 ", "ALL:2", "Init, all : 2"] {
            let filter = parse(text);
            assert!(filter.allows(1, Kernel, 2) && !filter.allows(1, Kernel, 3), "{text:?}");
        }
    }

    #[test]
    fn a_name_selects_its_topic_or_component() {
        let filter = parse("kernel:3,,CUDA:many");
        assert!(filter.allows(0, Kernel, 3) && filter.allows(1, Kernel, 3));
        assert!(filter.allows(1, Alloc, 1) && !filter.allows(1, Alloc, 2));
        assert!(!filter.allows(0, Alloc, 1));
    }

    #[test]
    fn excluded_names_need_their_own_name() {
        let filter = parse("all:4,4,omptarget:4,Kernel:4");
        assert!(!filter.allows(0, BinaryDump, 1) && !filter.allows(2, Kernel, 1));
        assert!(!parse("noisy:4").allows(2, BinaryDump, 1));
        let filter = parse("all,binarydump:3,noisy");
        assert!(filter.allows(0, BinaryDump, 3) && filter.allows(2, Kernel, 1));
    }

    #[test]
    fn unknown_names_are_reported_and_skipped() {
        let mut unknown = Vec::new();
        let filter = Filter::parse("kernal:2, Sync", &WORDS, |name| unknown.push(name));
        assert_eq!((unknown.as_slice(), filter), (&["kernal"][..], parse("Sync")));
    }
}
