//! The vISA decoder: a blob that it accepts has tables that agree with each other.

#![no_main]

use lighter_visa::{Blob, Index, TableDump};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let blob = match Blob::decode(bytes) {
        Ok(blob) => blob,
        Err(error) => return assert!(error.0.starts_with("damaged vISA debug data: ")),
    };
    let index = Index::new(&blob);
    let mut rows = 0;
    for object in &blob.objects {
        let (by_index, sizes) = (object.visa_to_gen(), object.sizes());
        assert!(object.gen_to_visa().is_sorted_by_key(|row| row.offset));
        let named = index.object(&object.name).expect("each object can be found");
        for row in object.gen_to_visa() {
            assert!(by_index[&row.visa].contains(&row.offset) && sizes.contains_key(&row.offset));
            let from_start = row.offset - object.base;
            if let Ok(position) = index.at(&object.name, from_start.into()) {
                assert_eq!(position.offset, named.base + from_start);
                let is_listed = |visa| position.object.index_map.iter().any(|row| row.visa == visa);
                assert!(position.index.is_none_or(is_listed));
            }
            rows += 1;
        }
    }
    assert!(rows <= bytes.len());
    assert!(TableDump(&blob.objects).to_string().matches("G2V: ").count() >= rows);
});
