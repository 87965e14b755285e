//! The list items of clauses, such as `grid.rows[1:n]` and `grid%rows(1:n, j)`, taken apart.

/// A variable or a member, with the subscripts that follow it.
#[derive(Debug, PartialEq, Eq)]
pub struct Part<'a> {
    /// The item up to the end of this name.
    pub path: &'a str,
    /// The name, without any namespace.
    pub name: &'a str,
    /// One for each dimension.
    pub subscripts: Vec<&'a str>,
    /// Whether `->` follows.
    pub has_arrow: bool,
}

/// `None` for what is not made of names and subscripts alone, such as `*p`.
pub fn parts(item: &str) -> Option<Vec<Part<'_>>> {
    let (mut parts, mut rest) = (Vec::new(), item);
    loop {
        let after = rest.trim_start_matches(|c: char| is_in_name(c) || c == ':');
        let name = rest[..rest.len() - after.len()].rsplit(':').next().filter(|n| !n.is_empty())?;
        let path = &item[..item.len() - after.len()];
        let mut subscripts = Vec::new();
        rest = after.trim_start();
        while let Some((inside, after)) = bracketed(rest) {
            subscripts.extend(split(inside, ','));
            rest = after.trim_start();
        }
        parts.push(Part { path, name, subscripts, has_arrow: rest.starts_with("->") });
        if rest.is_empty() {
            return Some(parts);
        }
        rest = rest.strip_prefix("->").or(rest.strip_prefix(['.', '%']))?.trim_start();
    }
}

/// Whether a name may hold this character.
pub fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// The characters that no brackets enclose, with their places. The outermost brackets count.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    text.char_indices().filter(move |&(_, c)| {
        depth -= i32::from(matches!(c, ')' | ']'));
        let is_outside = depth == 0;
        depth += i32::from(matches!(c, '(' | '['));
        is_outside
    })
}

/// What is inside the brackets that `text` starts with, and what follows them.
pub fn bracketed(text: &str) -> Option<(&str, &str)> {
    let (end, _) = text.starts_with(['(', '[']).then(|| outermost(text).nth(1))??;
    Some((&text[1..end], &text[end + 1..]))
}

/// The trimmed pieces between the separators that no brackets enclose.
pub fn split(text: &str, separator: char) -> Vec<&str> {
    let ends = outermost(text).filter(|&(_, c)| c == separator).map(|(at, _)| at);
    let mut start = 0;
    let piece = |end: usize| text[std::mem::replace(&mut start, end + 1)..end].trim();
    ends.chain([text.len()]).map(piece).collect()
}

/// A dimension of a section. What is left out is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Triplet<'a> {
    /// The first subscript.
    pub start: &'a str,
    /// The length in C, and the last subscript in Fortran.
    pub extent: &'a str,
    /// The stride.
    pub step: &'a str,
}

impl<'a> Triplet<'a> {
    /// `None` for a plain subscript.
    pub fn of(subscript: &'a str) -> Option<Self> {
        match split(subscript, ':')[..] {
            _ if outermost(subscript).any(|(_, c)| c == '?') => None,
            [start, extent] => Some(Self { start, extent, step: "" }),
            [start, extent, step] => Some(Self { start, extent, step }),
            _ => None,
        }
    }
}

/// An item without the kinds that flang adds to subscripts: `g(2_8)%u(int(i,kind=8))`.
pub fn without_kinds(item: &str) -> String {
    let (mut plain, mut rest) = (String::new(), item);
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()).max(first.len_utf8());
        let (word, after) = rest.split_at(length);
        let call = bracketed(after).filter(|_| matches!(word, "int" | "__builtin_int"));
        let converted = call.and_then(|(all, after)| Some((all.strip_suffix(",kind=8")?, after)));
        match converted {
            Some((value, _)) => plain += &without_kinds(value),
            None if first.is_ascii_digit() => plain += word.strip_suffix("_8").unwrap_or(word),
            None => plain += word,
        }
        rest = converted.map_or(after, |(_, after)| after);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_languages_come_apart_alike() {
        for item in ["ns::g[i + f(1, 2)]->w[1:n][k]", "g(i + f(1, 2)) % w(1:n, k)"] {
            let parts: Vec<_> =
                parts(item).unwrap().into_iter().map(|part| (part.name, part.subscripts)).collect();
            assert_eq!(parts, [("g", vec!["i + f(1, 2)"]), ("w", vec!["1:n", "k"])]);
        }
        assert_eq!([parts("*p"), parts("a[1"), parts("")], [None, None, None]);
    }

    #[test]
    fn only_colons_of_its_own_make_a_section() {
        assert_eq!(Triplet::of("::2"), Some(Triplet { start: "", extent: "", step: "2" }));
        assert_eq!([Triplet::of("k ? 1 : 2"), Triplet::of("v(1:2)")], [None, None]);
    }

    #[test]
    fn kinds_are_dropped() {
        assert_eq!(without_kinds("g_8(2_8)%u(__builtin_int(i,kind=8):9_8)"), "g_8(2)%u(i:9)");
    }
}
