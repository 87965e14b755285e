//! Host and device addresses, as types that do not mix.

use core::fmt;

/// `{:#018x}`, at a fraction of the cost: info lines are mostly addresses.
fn hex(addr: usize) -> [u8; 18] {
    core::array::from_fn(|at| match at {
        0 | 1 => b"0x"[at],
        _ => b"0123456789abcdef"[(addr as u64 >> (68 - 4 * at)) as usize & 15],
    })
}

macro_rules! address_space {
    ($space:literal, $addr:ident, $range:ident) => {
        #[doc = concat!("An address in ", $space, " memory.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $addr(pub usize);

        impl $addr {
            /// The address `bytes` further on. It wraps, so a "negative" distance goes back.
            #[inline]
            pub const fn offset(self, bytes: usize) -> Self {
                Self(self.0.wrapping_add(bytes))
            }

            /// The wrapping distance from `origin`.
            #[inline]
            pub const fn since(self, origin: Self) -> usize {
                self.0.wrapping_sub(origin.0)
            }

            /// The `size` bytes that start here.
            #[inline]
            pub const fn range(self, size: usize) -> $range {
                $range { begin: self, end: self.offset(size) }
            }
        }

        impl fmt::Display for $addr {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(str::from_utf8(&hex(self.0)).unwrap_or_default())
            }
        }

        #[doc = concat!("Bytes of ", $space, " memory.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $range {
            /// The first byte.
            pub begin: $addr,
            /// One past the last byte.
            pub end: $addr,
        }

        impl $range {
            /// The number of bytes.
            #[inline]
            pub const fn size(self) -> usize {
                self.end.since(self.begin)
            }

            /// The last byte, if there is one.
            #[inline]
            pub const fn last(self) -> $addr {
                self.end.offset(usize::MAX)
            }

            /// Whether there are no bytes.
            #[inline]
            pub const fn is_empty(self) -> bool {
                self.size() == 0
            }

            /// Whether all of `other` lies inside.
            #[inline]
            pub fn contains(self, other: Self) -> bool {
                self.begin <= other.begin && other.end <= self.end
            }

            /// The bytes that are in both; empty if there are none.
            #[inline]
            pub fn intersection(self, other: Self) -> Self {
                let begin = self.begin.max(other.begin);
                Self { begin, end: self.end.min(other.end).max(begin) }
            }
        }
    };
}

address_space!("host", HostAddr, HostRange);
address_space!("device", DeviceAddr, DeviceRange);

impl HostAddr {
    /// The byte here. No mapping has the very last one, for which this is empty.
    #[inline]
    pub(crate) const fn byte(self) -> HostRange {
        HostRange { begin: self, end: Self(self.0.saturating_add(1)) }
    }
}

#[cfg(test)]
mod tests {
    use alloc::format;

    #[test]
    fn an_address_has_sixteen_digits() {
        for addr in [0, 0x89ab_cdef, usize::MAX / 15 * 7 + 1, usize::MAX] {
            assert_eq!(format!("{}", super::HostAddr(addr)), format!("{addr:#018x}"));
        }
    }
}
