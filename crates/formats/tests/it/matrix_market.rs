use std::io::Cursor;

use tabswarm_formats::DType;

use crate::*;

fn file(kind: &str, body: &str) -> String {
    format!("%%MatrixMarket matrix {kind}\n% a comment\n{body}")
}

#[test]
fn every_layout_and_symmetry_expands() {
    let cases = [
        ("array real general", "2 2\n1\n2\n3\n4\n", [1.0, 3.0, 2.0, 4.0]),
        ("array integer symmetric", "2 2\n1\n2\n3\n", [1.0, 2.0, 2.0, 3.0]),
        ("array real skew-symmetric", "2 2\n5\n", [0.0, -5.0, 5.0, 0.0]),
        ("coordinate real general", "2 2 3\n1 2 .5\n\n2 1 1D+1\n1 2 1", [0.0, 1.5, 10.0, 0.0]),
        ("coordinate pattern symmetric", "2 2 2\n2 1\n2 2\n", [0.0, 1.0, 1.0, 1.0]),
        ("coordinate real hermitian", "2 2 1\n1 2 7\n", [0.0, 7.0, 7.0, 0.0]),
        ("COORDINATE Integer Skew-Symmetric", "2 2 1\n2 1 3\n", [0.0, -3.0, 3.0, 0.0]),
    ];
    for (kind, body, expected) in cases {
        let text = file(kind, body);
        let windows = utf16(&format!("\u{feff}{}", text.replace('\n', " \r\n")), u16::to_le_bytes);
        for bytes in [gzip(&text), windows, text.replace('\n', "\r").into_bytes(), text.into_bytes()] {
            assert_eq!(values(&array(bytes, &typed(DType::F32))), expected, "{kind}");
        }
    }
}

#[test]
fn faults_are_refused_with_their_line() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("coordinate complex general", "1 1 1\n1 1 1 1\n", &["line 1", "complex"]),
        ("coordinate real", "1 1 0\n", &["five words"]),
        ("coordinate real general", "2 2 2\n1 1 1\n", &["truncated", "1 of its 2"]),
        ("coordinate real general", "2 2 1\n1 1 1\n2 2 2\n", &["line 5", "more entries"]),
        ("coordinate real general", "2 2 1\n0 1 1\n", &["line 4", "not a row from 1 to 2"]),
        ("coordinate real general", "2 2 1\n1 3 1\n", &["not a column"]),
        ("coordinate real general", "2 2 1\n1 1 1,5\n", &["\"1,5\" is not a number"]),
        ("coordinate real general", "2 2 1\n1 1\n", &["a value"]),
        ("coordinate integer general", "2 2 1\n1 1 1.5\n", &["whole numbers"]),
        ("coordinate real symmetric", "2 2 2\n1 2 1\n2 1 1\n", &["line 5", "both triangles"]),
        ("coordinate real symmetric", "2 3 0\n", &["square"]),
        ("array real general", "2 2\n1 2\n3 4\n", &["one value a line"]),
        ("coordinate real general", "1000000 1000000 1\n", &["dense 1000000 x 1000000", "size limit"]),
    ];
    for (kind, body, words) in cases {
        assert_refused(file(kind, body), &plain(), words);
    }
    assert_refused("%%MatrixMarket vector array real general\n1\n1\n", &plain(), &["vector"]);
    let negative = file("array real general", "2 1\n1\n-1\n");
    assert_refused(negative, &typed(DType::U32), &["element [1, 0]", "does not fit u32"]);
}

#[test]
fn a_file_without_its_banner_is_not_taken_for_a_table() {
    let error = tabswarm_formats::read(Cursor::new("2 2 1\n1 1 5\n"), "a.MTX", &plain()).unwrap_err();
    assert!(error.to_string().contains("banner"), "{error}");
}
