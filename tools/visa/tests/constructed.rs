//! What no sample shows: layouts B and C, rare fields, and inconsistent data.

use lighter_visa::*;

/// Encodes `(width, value)` pairs.
fn fields(fields: &[(usize, u32)]) -> Vec<u8> {
    fields.iter().flat_map(|&(width, value)| value.to_le_bytes().into_iter().take(width)).collect()
}

/// An object with a one-letter name, one spilled variable and one register saved in another.
fn object(layout: Layout, name: u8, base: u32, rows: &[(u32, u32)]) -> Vec<u8> {
    let mut bytes = fields(&[(2, 1), (1, name.into()), (4, base), (4, 0), (4, rows.len() as u32)]);
    bytes.extend(rows.iter().flat_map(|&(visa, offset)| fields(&[(4, visa), (4, offset)])));
    bytes.extend(fields(&[(4, 1), (2, 1), (1, b'v'.into()), (2, 1)]));
    bytes.extend(fields(&[(2, 3), (2, 9), (1, 0), (1, 3), (4, 0x7fff_fff0)]));
    bytes.extend(fields(&[(2, 0), (2, 96), (3, 0)]));
    if layout == Layout::C {
        bytes.extend(fields(&[(2, if base == 0 { 0xffff } else { 32 }), (2, 48)]));
    }
    bytes.extend(fields(&[(2, 0), (if layout == Layout::A { 2 } else { 4 }, 1)]));
    bytes.extend(fields(&[(4, 16), (2, 1), (2, 64), (2, 32), (1, 1), (2, 7), (2, 4)]));
    bytes
}

fn blob(objects: &[Vec<u8>]) -> Vec<u8> {
    [MAGIC, &fields(&[(2, objects.len() as u32)]), &objects.concat()].concat()
}

fn error(bytes: &[u8]) -> String {
    Blob::decode(bytes).unwrap_err().to_string().replace("damaged vISA debug data: ", "")
}

#[test]
fn each_layout_is_recognised_and_decoded() {
    for layout in [Layout::A, Layout::B, Layout::C] {
        let rows = [(1, 0), (2, 64)];
        let objects = [object(layout, b'k', 0, &rows), object(layout, b'f', 64, &rows)];
        assert_eq!(Blob::decode(&blob(&objects[..1])).unwrap().layout, layout);
        let blob = Blob::decode(&blob(&objects)).unwrap();
        assert_eq!(blob.layout, layout);

        let [kernel, function] = &blob.objects[..] else { panic!("{blob:?}") };
        let (declared, place) = (RegisterFile::Address, Place::Frame(-16));
        assert_eq!(function.variables[0].ranges, [LiveRange { start: 3, end: 9, declared, place }]);
        let place = Place::Register { file: RegisterFile::General, number: 7, sub: 4 };
        let saves = vec![Save { source: 64, size: 32, place }];
        assert_eq!(function.frame.caller_saves, [SavePoint { offset: 16, saves }]);
        assert_eq!(kernel.frame.mask, None);
        let mask = (layout == Layout::C).then_some(MaskSlot { slot: 32, offset: 48 });
        assert_eq!(function.frame.mask, mask);
    }
}

#[test]
fn of_rows_at_one_offset_the_first_gives_the_size_and_the_last_has_the_code() {
    let rows = [(1, 0), (2, 8), (3, 8), (1, 24), (4, 32)];
    let blob = Blob::decode(&blob(&[object(Layout::A, b'k', 0, &rows)])).unwrap();
    assert_eq!(blob.objects[0].sizes(), [(0, 8), (8, 0), (24, 8), (32, 16)].into());
    assert_eq!(blob.objects[0].visa_to_gen()[&1], [0, 24]);
    assert_eq!(Index::new(&blob).at("k", 8).unwrap().index, Some(3));
}

#[test]
fn an_empty_map_gives_empty_tables() {
    let blob = Blob::decode(&blob(&[object(Layout::B, b'k', 0, &[])])).unwrap();
    let dump = TableDump(&blob.objects).to_string();
    assert_eq!(dump.matches("Dump (\n  )___\n").count(), 3);
    assert!(Index::new(&blob).at("k", 0).is_err());
}

#[test]
fn inconsistent_data_names_the_field_and_the_offset() {
    let falling = blob(&[object(Layout::A, b'k', 0, &[(1, 16), (2, 8)])]);
    assert_eq!(error(&falling), "Gen offset at offset 0x21 falls from 0x10 to 0x8");
    let distant = blob(&[object(Layout::A, b'k', u32::MAX, &[(1, 16)])]);
    assert_eq!(error(&distant), "Gen offset at offset 0x19 lies past 4 GiB");

    let good = blob(&[object(Layout::A, b'k', 0, &[])]);
    let mut boastful = good.clone();
    boastful[0x11..0x15].fill(0xff);
    assert_eq!(error(&boastful), "index map count at offset 0x11 is 4294967295; at most 5 fit");
    let long = [&good[..], b"???"].concat();
    assert_eq!(
        error(&long),
        "the end of the last object at offset 0x42 is followed by 3 more bytes"
    );
}
