use proptest::prelude::*;
use serde_json::{Value, json};
use tabswarm_data::Lanes;
use tabswarm_kernel::{Type, reflect};
use tabswarm_protocol::{
    ErrorCode::InvalidBinding,
    Scalar::{F16, F32, I32, U32},
};

use crate::{assert_fails, output, prepared, shader};

const MIXED: &str =
    "enable f16; struct Inner { a: vec3f, b: i32 } struct Mixed { half: f16, inner: array<Inner, 2>, turn: mat2x3f }";

fn type_of(structs: &str, ty: &str) -> Type {
    let shader = shader(&[structs, &format!("var<storage> value: {ty}")], "let used = &value;");
    reflect(&shader).unwrap().entry_points.remove(0).bindings.remove(0).layout.unwrap()
}

fn mixed() -> Value {
    let inner = json!([{ "a": [1.0, 2.0, 3.0], "b": -4 }, { "a": [5.0, "-Infinity", "NaN"], "b": 8 }]);
    json!({ "half": 0.5, "inner": inner, "turn": [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]] })
}

#[test]
fn values_follow_wgsl_layout_and_decode_again() {
    let ty = type_of(MIXED, "Mixed");
    let bytes = ty.encode("value", &mixed()).unwrap();
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let f = f32::to_bits;
    let expected = [
        [0x3800, 0, 0, 0],
        [f(1.0), f(2.0), f(3.0), -4i32 as u32],
        [f(5.0), f(f32::NEG_INFINITY), f(f32::NAN), 8],
        [f(1.0), f(2.0), f(3.0), 0],
        [f(4.0), f(5.0), f(6.0), 0],
    ];
    assert_eq!(words, expected.as_flattened());
    assert_eq!(ty.decode_all(&bytes.repeat(2)), [mixed(), mixed()]);

    let mut flat = mixed();
    flat["turn"] = json!([1, 2, 3, 4, 5, 6]);
    assert_eq!(ty.encode("value", &flat).unwrap(), bytes);
}

#[test]
fn a_runtime_sized_array_takes_the_length_of_its_value() {
    let ty = type_of("struct Points { count: u32, at: array<vec3f> }", "Points");
    assert_eq!(ty.encode("value", &json!({ "count": 2, "at": [[1, 2, 3], [4, 5, 6]] })).unwrap().len(), 48);
    assert_fails(ty.encode("value", &json!({ "count": 0, "at": [] })), InvalidBinding, "at least one element");
}

#[test]
fn a_wrong_or_missing_field_is_named() {
    let ty = type_of(MIXED, "Mixed");
    let cases = [
        ("/inner/1/b", json!(1.5), "`value.inner[1].b` must fit i32, and 1.5 does not"),
        ("/inner/0/b", json!(1u64 << 31), "`value.inner[0].b` must fit i32"),
        ("/half", json!(1e5), "`value.half` must fit f16"),
        ("/inner/0/a/2", json!("3"), "`value.inner[0].a[2]` must fit f32, and a string does not"),
        (
            "/inner/0/a",
            json!([1, 2]),
            "`value.inner[0].a` is a vec3<f32>, so it needs an array of 3; it got an array of 2",
        ),
        ("/turn", json!(7), "`value.turn` is a mat2x3<f32>, so it needs an array of 2 columns of 3"),
        ("/inner/1", json!({ "a": [1, 2, 3] }), "`value.inner[1].b` is missing"),
        ("/inner/1", json!({ "a": [1, 2, 3], "B": 1 }), "`value.inner[1].B` is not in Inner, which has: a, b"),
        ("", json!([1]), "`value` is a Mixed, so it needs an object with half, inner, turn"),
    ];
    for (pointer, wrong, words) in cases {
        let mut value = mixed();
        *value.pointer_mut(pointer).unwrap() = wrong;
        assert_fails(ty.encode("value", &value), InvalidBinding, words);
    }
}

#[test]
fn lanes_say_where_an_outputs_floats_are() {
    let structs = "enable f16; struct Cell { half: f16, at: vec2f } struct Grid { tag: i32, cells: array<Cell> }";
    let shader = shader(&[structs, "var<storage, read_write> out: Grid"], "out.tag = 1;");
    let lanes = prepared(shader, [("out", output(3, None))]).unwrap().outputs.remove(0).plan.lanes;
    assert_eq!(lanes, Lanes { head: vec![I32, U32], repeat: vec![F16, F16, U32, F32, F32] });
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn whatever_decodes_encodes_to_the_same_value(bytes in prop::collection::vec(any::<u8>(), 80)) {
        let ty = type_of(MIXED, "Mixed");
        let value = ty.decode_all(&bytes).remove(0);
        prop_assert_eq!(ty.decode_all(&ty.encode("value", &value).unwrap()), [value]);
    }
}
