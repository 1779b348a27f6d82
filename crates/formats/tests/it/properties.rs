use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use tabswarm_formats::{ArrayView, DType, ReadOptions, write_csv, write_npy};

use crate::*;

fn sound_files() -> Vec<Vec<u8>> {
    let member = npy(1, ">i2", true, "2, 3", &[7; 12]);
    vec![
        npz(&[("a.npy", &member)]),
        gzip(&member),
        member,
        safetensors(r#"{"a":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]}}"#, &[1; 4]),
        b"%%MatrixMarket matrix coordinate integer skew-symmetric\n3 3 2\n2 1 4\n3 1 -9\n".to_vec(),
        b"%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n3\n".to_vec(),
        utf16("\u{feff}Title\r\n\"a\";b\r\n1,5;2\r\n", u16::to_le_bytes),
    ]
}

fn assert_sound_or_refused(bytes: &[u8], options: ReadOptions) {
    for array in read(bytes, &ReadOptions { max_bytes: 1 << 20, ..options }).map_or(Vec::new(), |read| read.arrays) {
        assert_eq!(array.shape.iter().product::<usize>() * array.dtype.size_bytes(), array.bytes.len());
        assert!(array.columns.is_empty() || array.columns.len() == array.shape[1]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_array_survives_npy_and_csv(
        dtype in select(&DType::ALL[1..]), rows in 1..5usize, width in 1..5usize, pool in vec(any::<u8>(), 128)
    ) {
        let columns: Vec<_> = (0..width).map(|column| format!("c{column}")).collect();
        let bytes = &pool[..rows * width * dtype.size_bytes()];
        let view = ArrayView { shape: &[rows, width], dtype, bytes, columns: &columns };
        let (mut as_npy, mut as_csv) = (Vec::new(), Vec::new());
        write_npy(&mut as_npy, view).unwrap();
        write_csv(&mut as_csv, view).unwrap();
        let (from_npy, from_csv) = (array(as_npy, &plain()), array(as_csv, &typed(dtype)));
        prop_assert_eq!((&from_npy.shape[..], from_npy.dtype, &from_npy.bytes[..]), (view.shape, dtype, bytes));
        prop_assert_eq!(&from_csv.shape, view.shape);
        prop_assert!(from_csv.bytes == bytes || from_npy.values().any(f64::is_nan));
    }

    #[test]
    fn fortran_order_is_the_transpose(shape in (1..5usize, 1..5usize, 1..5usize)) {
        let (a, b, c) = shape;
        let stored: Vec<u8> = (0..a * b * c).map(|at| (at % a * b * c + at / a % b * c + at / (a * b)) as u8).collect();
        let read = array(npy(1, "|u1", true, &format!("{a}, {b}, {c}"), &stored), &plain());
        prop_assert!(read.bytes.iter().enumerate().all(|(index, &value)| usize::from(value) == index));
    }

    #[test]
    fn any_mix_of_habits_gives_the_same_table_or_asks(
        table in (2..5usize).prop_flat_map(|width| vec(vec((-2_000_000..2_000_000i32, 0..5i32), width), 1..6)),
        (delimiter, mark) in select(&[(",", "."), (", ", "."), (";", "."), (";", ","), ("\t", ","), ("\t", "."), ("  ", "."), ("|", ",")][..]),
        line_end in select(&["\n", "\r\n", "\r", "\n\n", "\n# note\n"][..]),
        top in select(&["", "\u{feff}", "Run 3 of 7\n\n", "Results\n"][..]),
        quote in select(&["", "\""][..]),
        has_header: bool,
    ) {
        let value = |&(digits, places): &(i32, i32)| f64::from(digits) / 10f64.powi(places);
        let line = |cells: Vec<String>| cells.iter().map(|cell| format!("{quote}{cell}{quote}")).collect::<Vec<_>>().join(delimiter) + line_end;
        let mut text = top.to_owned();
        if has_header {
            text += &line((0..table[0].len()).map(|column| format!("c{column}")).collect());
        }
        text.extend(table.iter().map(|row| line(row.iter().map(|cell| value(cell).to_string().replace('.', mark)).collect())));
        match read(&text, &plain()) {
            Ok(contents) => {
                prop_assert_eq!(&contents.arrays[0].shape, &[table.len(), table[0].len()], "{:?}", text);
                prop_assert_eq!(values(&contents.arrays[0]), table.iter().flatten().map(value).collect::<Vec<_>>());
            }
            // The title has as many words as a table of four columns has cells.
            Err(_) if top.starts_with("Run") && delimiter == "  " && table[0].len() == 4 && !has_header => {}
            Err(error) => prop_assert!(error.to_string().contains("`decimal`"), "{} in {:?}", error, text),
        }
    }

    #[test]
    fn a_damaged_file_never_panics(
        mut file in select(sound_files()),
        edits in vec((any::<usize>(), prop_oneof![any::<u8>(), b'0'..=b'9']), 1..4),
        dtype in proptest::option::of(select(&DType::ALL[..])),
    ) {
        for (at, byte) in edits {
            let at = at % file.len();
            file[at] = byte;
        }
        assert_sound_or_refused(&file, ReadOptions { dtype, ..plain() });
    }

    #[test]
    fn any_text_never_panics(
        words in vec(select(&["1", "0", "234", ".", ",", ",", ";", " ", "\t", "\n", "\n", "\r", "\"", "#", "x", "-", "\u{a0}", "\u{feff}"][..]), 0..30),
        header: Option<bool>,
        columns in select(vec![vec![], vec!["x"], vec!["2-"]]),
    ) {
        assert_sound_or_refused(words.concat().as_bytes(), ReadOptions { header, missing: Some(0.0), ..choosing(&columns) });
    }
}
