use tabswarm_formats::{DType, FileError, ReadOptions};

use crate::*;

fn only(name: &str) -> ReadOptions {
    ReadOptions { array: Some(name.to_owned()), ..plain() }
}

#[test]
fn npy_is_read_in_every_version_and_order() {
    let big_endian_columns = [1i16, 4, 2, 5, 3, -6].map(i16::to_be_bytes).concat();
    for version in 1..=3 {
        let file = npy(version, ">i2", true, "2L, 3L", &big_endian_columns);
        for bytes in [gzip(&file), file] {
            let array = array(bytes, &plain());
            assert_eq!((array.dtype, &array.shape[..]), (DType::I16, &[2, 3][..]));
            assert_eq!(values(&array), [1.0, 2.0, 3.0, 4.0, 5.0, -6.0]);
        }
    }
    assert_eq!(values(&array(npy(1, "<f2", false, "", &[0, 0x3e]), &plain())), [1.5]);
    assert_eq!(array(npy(1, ">f8", true, "0, 3", &[]), &plain()).shape, [0, 3]);
}

#[test]
fn npy_that_is_not_real_numbers_is_refused_with_its_cause() {
    for (descr, cause) in
        [("<c8", "complex"), ("|O", "pickled"), ("<U3", "text"), ("<M8[s]", "dates"), ("<f16", "long")]
    {
        assert_refused(npy(1, descr, false, "1,", &[0; 16]), &plain(), &[cause]);
    }
    assert_refused(npy(4, "<f4", false, "1,", &[0; 4]), &plain(), &["version 4.0"]);
    assert_refused(npy(1, "<f4", false, "-1,", &[0; 4]), &plain(), &["shape"]);
    assert_refused(npy(1, "<f4", false, "1,", &[0; 5]), &plain(), &["more data"]);
    let too_big = npy(1, "<f8", true, "2, 2", &[0.0, 1e300, 0.0, 0.0].map(f64::to_le_bytes).concat());
    assert_refused(too_big, &typed(DType::F32), &["element [1, 0]", "1e300 does not fit f32"]);
}

#[test]
fn a_claim_over_the_limit_is_refused_from_the_header_alone() {
    let huge = npy(1, "<f8", false, "4294967296, 4294967296, 4294967296, 4294967296, 2", &[]);
    let tensor = r#"{"a":{"dtype":"U8","shape":[99999999999],"data_offsets":[0,99999999999]}}"#;
    let long_header = [b"\x93NUMPY\x02\0".as_slice(), &[255; 4]].concat();
    for bytes in [gzip(&huge), npz(&[("a.npy", &huge)]), safetensors(tensor, &[]), long_header, huge] {
        let error = read(bytes, &plain()).unwrap_err();
        assert!(matches!(&error, FileError::TooLarge(cause) if cause.contains("limit")), "{error}");
    }
    let member = npy(1, "|u1", false, "6,", &[0; 6]);
    let pair = npz(&[("a.npy", &member), ("b.npy", &member)]);
    assert_refused(pair, &ReadOptions { max_bytes: 10, ..plain() }, &["array \"b\"", "limit of 10"]);
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let member = npy(1, "<u2", false, "3,", &[1, 0, 2, 0, 3, 0]);
    let tensors = safetensors(r#"{"a":{"dtype":"U8","shape":[3],"data_offsets":[0,3]}}"#, &[1, 2, 3]);
    for file in [gzip(&member), gzip("1,2\n3,4\n"), npz(&[("a.npy", &member)]), tensors, member] {
        assert!(read(&file, &plain()).is_ok());
        // Any shorter and it has no signature left.
        for len in 9..file.len() {
            assert_refused(&file[..len], &plain(), &["truncated"]);
        }
    }
}

#[test]
fn a_wrong_checksum_is_noticed() {
    let mut file = gzip(npy(1, "|u1", false, "1,", &[7]));
    let checksum = file.len() - 8;
    file[checksum] ^= 1;
    assert_refused(file, &plain(), &["damaged"]);
}

#[test]
fn one_array_can_be_taken_from_beside_unreadable_ones() {
    let file =
        npz(&[("names.npy", &npy(1, "<U1", false, "1,", &[0; 4])), ("x.npy", &npy(1, "|u1", false, "1,", &[7]))]);
    assert_refused(&file, &plain(), &["array \"names\"", "text"]);
    assert_eq!(values(&array(&file, &only("x"))), [7.0]);
    assert_refused(&file, &only("y"), &["no array \"y\"", "\"names\", \"x\""]);
}

#[test]
fn safetensors_widens_its_small_floats() {
    let header = r#"{"__metadata__":{"a":"b"},
        "e5":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[5,6]},
        "bf":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]},
        "e4":{"dtype":"F8_E4M3","shape":[3],"data_offsets":[2,5]}}"#;
    let file = safetensors(header, &[0xc0, 0x3f, 0x7e, 0x01, 0xb8, 0x7b]);
    let contents = read(&file, &plain()).unwrap();
    let found: Vec<_> = contents.arrays.iter().flat_map(values).collect();
    assert_eq!(found, [1.5, 448.0, 1.0 / 512.0, -1.0, 57344.0]);
    assert!(contents.into_only().unwrap_err().to_string().contains("\"bf\", \"e4\", \"e5\""));
    assert_eq!(values(&array(&file, &only("e5"))), [57344.0]);
    let overlapping = safetensors(&header.replace("[5,6]", "[4,5]"), &[0; 5]);
    assert_refused(overlapping, &plain(), &["tensor \"e5\"", "offsets"]);
}

#[test]
fn other_kinds_of_file_are_named() {
    assert_refused(npz(&[("xl/workbook.xml", b"")]), &plain(), &["workbook", "CSV"]);
    assert_refused(b"\x89HDF\r\n\x1a\n", &plain(), &["HDF5"]);
    assert_refused(gzip([&[b'a'; 257][..], b"ustar"].concat()), &plain(), &["tar"]);
    assert_refused((0..=255).collect::<Vec<u8>>(), &plain(), &["not .npy"]);
}
