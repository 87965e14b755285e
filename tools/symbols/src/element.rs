//! From a list item and a distance in bytes to what the source calls that place: `grid%w(2,3)`.

use crate::descriptor::{Descriptor, Dimension};
use crate::item::Part;
use crate::types::{Array, DEEPEST, Kind, Member, Type};

/// What the base address of a list item belongs to. For `s.rows[1:2]` that is `s` if `rows` is an
/// array, and what `s.rows` leads to if it is a pointer.
#[derive(Clone)]
pub struct Base {
    /// As it is written.
    pub path: String,
    /// Its type. For a pointer or a descriptor, the address is that of what it leads to.
    pub of: Type,
    /// Whether the item reaches its members with `->`.
    has_arrow: bool,
}

/// A place within a [`Base`], or past its ends.
#[derive(Clone, Default)]
pub struct Element {
    /// With every subscript and member: `cells[3].flux[1]`.
    pub path: String,
    /// The same without the last subscripts: `cells[3].flux`.
    pub member: String,
    /// The names of the members alone.
    pub members: String,
    /// How many subscripts `path` has more than the base; `None` if some bounds are not known.
    pub rank: Option<usize>,
    /// For the outermost array: the distance from its start, and the size of its elements.
    pub in_array: Option<(isize, usize)>,
    /// Whether it is a pointer or a descriptor, and the size of the elements that it leads to.
    pub leads_to: Option<usize>,
    /// Whether it is of a built-in type.
    pub is_number: bool,
}

/// What memory is known to hold, beside its type.
#[derive(Clone, Copy, Default)]
pub struct Known<'a> {
    /// That of the base.
    pub descriptor: Option<&'a Descriptor>,
    /// The size of the whole base.
    pub size: Option<usize>,
}

fn member_named(of: &Type, name: &str, depth: usize) -> Option<Type> {
    let Kind::Structure(members) = of.kind() else { return None };
    members.into_iter().find_map(|member| match member.name.as_str() {
        "" => member_named(&member.of, name, depth.checked_sub(1)?),
        own => (own == name).then_some(member.of),
    })
}

/// The type of the elements, through all dimensions.
fn innermost(of: Type) -> Type {
    let inner =
        |of: &Type| if let Kind::Array(array) = of.kind() { Some(array.element) } else { None };
    std::iter::successors(Some(of.clone()), inner).take(DEEPEST).last().unwrap_or(of)
}

impl Base {
    /// `root` is the type of the first of `parts`. `None` if the others are not its members.
    pub fn of(parts: &[Part<'_>], root: Type) -> Option<Self> {
        let (mut base, mut of) = (None, root);
        for (index, part) in parts.iter().enumerate() {
            of = if index == 0 { of } else { member_named(&of, part.name, DEEPEST)? };
            let mut here = |path: &str, of: &Type| {
                base = Some(Self { path: path.into(), of: of.clone(), has_arrow: part.has_arrow });
            };
            if let Kind::Reference(inner) = of.kind() {
                of = inner;
                here(part.path, &of);
            } else if index == 0 {
                here(part.path, &of);
            }
            // Fortran follows a pointer unasked, and the bare name of C's stands for its target.
            let is_bare =
                part.subscripts.is_empty() && (index + 1 == parts.len() || of.is_fortran());
            let steps = (part.subscripts.len() + usize::from(part.has_arrow)).max(is_bare.into());
            let (mut path, mut done) = (part.path.to_string(), 0);
            while done < steps {
                let (inner, rank) = match of.kind() {
                    Kind::Pointer(inner) => {
                        here(&path, &of);
                        (inner?, 1)
                    }
                    Kind::Array(array) => {
                        array.has_descriptor.then(|| here(&path, &of));
                        (array.element, array.bounds.len().max(1))
                    }
                    _ => break,
                };
                path.extend(
                    part.subscripts.iter().skip(done).take(rank).map(|at| format!("[{at}]")),
                );
                (of, done) = (inner, done + rank);
            }
        }
        base
    }

    /// The size of what one subscript of it names.
    pub fn stride(&self) -> Option<usize> {
        match self.of.kind() {
            Kind::Pointer(inner) => inner?.size(),
            Kind::Array(array) => self.of.size()?.checked_div(array.bounds.first()?.count?),
            _ => None,
        }
        .filter(|&size| size > 0)
    }

    /// What lies so many bytes from the base address.
    pub fn element(&self, offset: isize, known: Known<'_>) -> Element {
        let path = self.path.clone();
        let element = Element { member: path.clone(), path, rank: Some(0), ..Element::default() };
        let mut walk = Walk { element, offset, is_fortran: self.of.is_fortran() };
        let mut next = match self.of.kind() {
            Kind::Pointer(inner) if walk.is_fortran => inner,
            Kind::Pointer(inner) => inner.and_then(|inner| walk.follow(inner, self.has_arrow)),
            Kind::Array(array) => walk.subscript(array, known),
            _ => Some(self.of.clone()),
        };
        for _ in 0..DEEPEST {
            next = next.and_then(|of| walk.enter(&of));
        }
        walk.element
    }
}

/// The way from a base down to one of its bytes. Each step returns the type that it has reached.
struct Walk {
    element: Element,
    /// From the start of what has been reached.
    offset: isize,
    is_fortran: bool,
}

impl Walk {
    fn enter(&mut self, of: &Type) -> Option<Type> {
        match of.kind() {
            Kind::Array(array) if !array.has_descriptor => {
                return self.subscript(array, Known::default());
            }
            Kind::Structure(members) => return self.select(members, of.size()?),
            Kind::Array(Array { element: inner, .. }) | Kind::Pointer(Some(inner)) => {
                self.element.leads_to = inner.size().filter(|&size| size > 0);
            }
            Kind::Number => self.element.is_number = true,
            _ => {}
        }
        None
    }

    fn note_array(&mut self, element: &Type) {
        let size = innermost(element.clone()).size().filter(|&size| size > 0);
        self.element.in_array = self.element.in_array.or(size.map(|size| (self.offset, size)));
    }

    fn follow(&mut self, target: Type, has_arrow: bool) -> Option<Type> {
        let size = target.size().map(usize::cast_signed);
        if has_arrow && size.is_some_and(|size| (0..size).contains(&self.offset)) {
            self.element.path += "->";
            return Some(target);
        }
        self.note_array(&target);
        self.write_subscripts(size.map(|stride| vec![Dimension { lower: 0, stride }]), target)
    }

    fn subscript(&mut self, array: Array, known: Known<'_>) -> Option<Type> {
        self.note_array(&array.element);
        let given = known.descriptor.filter(|given| given.dimensions.len() == array.bounds.len());
        let given = given.map(|given| given.dimensions.clone());
        let dimensions = given.or_else(|| self.declared(&array, known.size));
        self.write_subscripts(dimensions, array.element)
    }

    /// The slowest dimension needs no count, and the array's size gives away one other.
    fn declared(&self, array: &Array, size: Option<usize>) -> Option<Vec<Dimension>> {
        let mut stride = array.element.size()?;
        let counts = array.bounds.iter().filter_map(|bounds| bounds.count);
        let is_one_missing = counts.clone().count() + 1 == array.bounds.len();
        let rest = counts.clone().try_fold(stride, usize::checked_mul)?;
        let missing = size.filter(|_| is_one_missing).and_then(|size| size.checked_div(rest));
        let mut order: Vec<_> = (0..array.bounds.len()).collect();
        if !self.is_fortran {
            order.reverse();
        }
        let mut dimensions = vec![Dimension { lower: 0, stride: 0 }; order.len()];
        for (&index, is_last) in order.iter().zip((1..).map(|done| done == order.len())) {
            let bounds = array.bounds[index];
            dimensions[index] = Dimension { lower: bounds.lower?, stride: stride.cast_signed() };
            stride = stride.checked_mul(bounds.count.or(missing).or(is_last.then_some(1))?)?;
        }
        Some(dimensions)
    }

    fn write_subscripts(&mut self, dimensions: Option<Vec<Dimension>>, of: Type) -> Option<Type> {
        let Some(dimensions) = dimensions.filter(|all| all.iter().all(|one| one.stride != 0))
        else {
            self.element.rank = None;
            return None;
        };
        let mut slowest_first: Vec<_> = (0..dimensions.len()).collect();
        if self.is_fortran {
            slowest_first.reverse();
        }
        let mut subscripts = vec![String::new(); dimensions.len()];
        for index in slowest_first {
            let Dimension { lower, stride } = dimensions[index];
            subscripts[index] = self.offset.div_euclid(stride).wrapping_add(lower).to_string();
            self.offset = self.offset.rem_euclid(stride);
        }
        self.element.path += &match self.is_fortran {
            true => format!("({})", subscripts.join(",")),
            false => format!("[{}]", subscripts.join("][")),
        };
        self.element.rank = self.element.rank.map(|rank| rank + dimensions.len());
        Some(of)
    }

    fn select(&mut self, members: Vec<Member>, size: usize) -> Option<Type> {
        let offset = usize::try_from(self.offset).ok().filter(|&offset| offset < size)?;
        let holds = |member: &Member| {
            let within = offset.checked_sub(member.offset);
            within.is_some_and(|within| member.of.size().is_none_or(|size| within < size))
        };
        let member = members.into_iter().filter(holds).max_by_key(|member| member.offset);
        // Names such as `_M_elems` are a library's own.
        let is_reserved = |name: &str| matches!(name.as_bytes(), [b'_', b'_' | b'A'..=b'Z', ..]);
        let Some(member) = member.filter(|member| !is_reserved(&member.name)) else {
            self.element.path.truncate(self.element.path.trim_end_matches("->").len());
            return None;
        };
        if !member.name.is_empty() {
            let Element { path, members, .. } = &mut self.element;
            let separator = if self.is_fortran { "%" } else { "." };
            *path += if path.ends_with("->") { "" } else { separator };
            *path += &member.name;
            members.extend([separator, &member.name]);
            self.element.member = self.element.path.clone();
        }
        self.offset -= member.offset.cast_signed();
        Some(member.of)
    }
}
