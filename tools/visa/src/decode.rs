//! From bytes to a [`Blob`]. Fields are little-endian and unpadded; a list is a count and items.

use lighter_image::{ImageError, Reader};

use crate::{
    Blob, Frame, Layout, LiveRange, MAGIC, MaskSlot, Object, Place, RegisterFile, Row, Save,
    SavePoint, Subroutine, Variable,
};

type Result<T> = std::result::Result<T, ImageError>;

const REGISTER_FILES: [RegisterFile; 3] =
    [RegisterFile::Address, RegisterFile::Flag, RegisterFile::General];
const NO_MASK_SLOT: u16 = 0xffff;

impl Blob {
    /// Decodes a blob. Nothing in it names its layout, so it has the one that ends on the last
    /// byte. If none does, the error is that of the layout that read furthest.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let attempt = |layout| {
            let mut decoder = Decoder { reader: Reader::new(bytes, 0), layout };
            decoder.blob().map_err(|error| (decoder.reader.offset(), error))
        };
        let retry = |layout, earlier: (u64, ImageError)| {
            attempt(layout).map_err(|later| if later.0 > earlier.0 { later } else { earlier })
        };
        attempt(Layout::A)
            .or_else(|failure| retry(Layout::B, failure))
            .or_else(|failure| retry(Layout::C, failure))
            .map_err(|(_, error)| ImageError(format!("damaged vISA debug data: {error}")))
    }
}

struct Decoder<'a> {
    reader: Reader<'a>,
    layout: Layout,
}

impl Decoder<'_> {
    fn blob(&mut self) -> Result<Blob> {
        if self.reader.bytes("magic number", 4)? != MAGIC {
            return Err(ImageError::at("magic number", 0, "is not 0xdeadd010"));
        }
        let objects = self.list("object count", 2, 29, Self::object)?;
        match self.reader.rest().len() {
            0 => Ok(Blob { layout: self.layout, objects }),
            extra => {
                let problem = format!("is followed by {extra} more bytes");
                Err(ImageError::at("the end of the last object", self.reader.offset(), problem))
            }
        }
    }

    /// A count of `width` bytes, and that many items of at least `item_size` bytes.
    fn list<T>(
        &mut self,
        field: &str,
        width: u64,
        item_size: u64,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let room = self.reader.rest().len().saturating_sub(width as usize);
        let count = self.reader.count(field, width, item_size, room)?;
        (0..count).map(|_| item(self)).collect()
    }

    fn name(&mut self, field: &str) -> Result<String> {
        let size = self.reader.number(field, 2)?;
        Ok(String::from_utf8_lossy(self.reader.bytes(field, size)?).into_owned())
    }

    /// A byte that is at most `highest`.
    fn choice(&mut self, field: &str, highest: u8) -> Result<usize> {
        let at = self.reader.offset();
        match self.reader.u8(field)? {
            value if value <= highest => Ok(value.into()),
            value => Err(ImageError::at(field, at, format!("is {value}, not 0 to {highest}"))),
        }
    }

    fn object(&mut self) -> Result<Object> {
        let name = self.name("object name")?;
        let base = self.reader.u32("object base")?;
        Ok(Object {
            name,
            base,
            offset_map: self.list("offset map count", 4, 8, Self::row)?,
            index_map: self.index_map(base)?,
            variables: self.list("variable count", 4, 4, Self::variable)?,
            subroutines: self.list("subroutine count", 2, 12, Self::subroutine)?,
            frame: self.frame()?,
        })
    }

    fn row(&mut self) -> Result<Row> {
        Ok(Row { visa: self.reader.u32("vISA index")?, offset: self.reader.u32("Gen offset")? })
    }

    fn index_map(&mut self, base: u32) -> Result<Vec<Row>> {
        let mut previous = 0;
        self.list("index map count", 4, 8, |decoder| {
            let row = decoder.row()?;
            let problem = match row.offset {
                offset if offset < previous => format!("falls from {previous:#x} to {offset:#x}"),
                offset if base.checked_add(offset).is_none() => "lies past 4 GiB".into(),
                offset => {
                    previous = offset;
                    return Ok(row);
                }
            };
            Err(ImageError::at("Gen offset", decoder.reader.offset() - 4, problem))
        })
    }

    fn variable(&mut self) -> Result<Variable> {
        Ok(Variable { name: self.name("variable name")?, ranges: self.ranges(2)? })
    }

    fn subroutine(&mut self) -> Result<Subroutine> {
        Ok(Subroutine {
            name: self.name("subroutine name")?,
            first: self.reader.u32("subroutine's first index")?,
            last: self.reader.u32("subroutine's last index")?,
            return_address: self.ranges(2)?,
        })
    }

    /// Live ranges whose bounds have `width` bytes.
    fn ranges(&mut self, width: u64) -> Result<Vec<LiveRange>> {
        self.list("live range count", 2, 2 * width + 6, |decoder| {
            let start = decoder.reader.number("live range start", width)? as u32;
            let end = decoder.reader.number("live range end", width)? as u32;
            let declared = REGISTER_FILES[decoder.choice("declared register kind", 2)?];
            let place = match REGISTER_FILES.get(decoder.choice("actual register kind", 3)?) {
                Some(&file) => decoder.register(file)?,
                None => decoder.memory()?,
            };
            Ok(LiveRange { start, end, declared, place })
        })
    }

    fn register(&mut self, file: RegisterFile) -> Result<Place> {
        let number = self.reader.u16("register number")?;
        Ok(Place::Register { file, number, sub: self.reader.u16("sub-register")? })
    }

    fn memory(&mut self) -> Result<Place> {
        let word = self.reader.u32("memory offset")?;
        let offset = (word << 1).cast_signed() >> 1;
        Ok(if word >> 31 == 1 { Place::Absolute(offset) } else { Place::Frame(offset) })
    }

    fn frame(&mut self) -> Result<Frame> {
        let caller_count_width = if self.layout == Layout::A { 2 } else { 4 };
        Ok(Frame {
            size: self.reader.u16("frame size")?,
            frame_pointer: self.kept("frame pointer flag")?,
            caller_frame_pointer: self.kept("caller's frame pointer flag")?,
            return_address: self.kept("return address flag")?,
            mask: if self.layout == Layout::C { self.mask()? } else { None },
            callee_saves: self.list("callee save count", 2, 6, Self::save_point)?,
            caller_saves: self.list(
                "caller save count",
                caller_count_width,
                6,
                Self::save_point,
            )?,
        })
    }

    fn kept(&mut self, flag: &str) -> Result<Option<Vec<LiveRange>>> {
        (self.choice(flag, 1)? == 1).then(|| self.ranges(4)).transpose()
    }

    fn mask(&mut self) -> Result<Option<MaskSlot>> {
        let slot = self.reader.u16("mask slot")?;
        let offset = self.reader.u16("mask's Gen offset")?;
        Ok((slot != NO_MASK_SLOT).then_some(MaskSlot { slot, offset }))
    }

    fn save_point(&mut self) -> Result<SavePoint> {
        let offset = self.reader.u32("save's Gen offset")?;
        Ok(SavePoint { offset, saves: self.list("saved register count", 2, 9, Self::save)? })
    }

    fn save(&mut self) -> Result<Save> {
        let source = self.reader.u16("saved register")?;
        let size = self.reader.u16("saved size")?;
        let place = match self.choice("saved-in-register flag", 1)? {
            0 => self.memory()?,
            _ => self.register(RegisterFile::General)?,
        };
        Ok(Save { source, size, place })
    }
}
