use tabswarm_data::{Lanes, OutputPlan, Outputs, Tolerance};
use tabswarm_protocol::Scalar;

use crate::{PLAIN, appended, at_once, no_pause, one_output, records, written};

fn tolerant(repeat: &[Scalar]) -> OutputPlan {
    let lanes = Lanes { head: Vec::new(), repeat: repeat.to_vec() };
    OutputPlan { lanes, tolerance: Some(Tolerance::default()), ..OutputPlan::default() }
}

fn agree(outputs: &Outputs, trusted: &[u8], claimed: &[u8]) -> bool {
    at_once(outputs.agree(0..1, trusted, claimed, &no_pause))
}

fn floats_agree(trusted: &[f32], claimed: &[f32]) -> bool {
    agree(&one_output(PLAIN, trusted.len(), None, tolerant(&[Scalar::F32])), &written(trusted), &written(claimed))
}

fn with(mut values: Vec<f32>, changes: &[(usize, f32)]) -> Vec<f32> {
    changes.iter().for_each(|&(index, value)| values[index] = value);
    values
}

#[test]
fn results_a_few_ulp_apart_agree_only_under_a_tolerance() {
    let trusted: Vec<f32> = (1..200).map(|index| (index as f32).sqrt() * 1e4).collect();
    let claimed: Vec<f32> = trusted.iter().map(|value| f32::from_bits(value.to_bits() + 3)).collect();
    assert!(floats_agree(&trusted, &claimed));
    assert!(!agree(&one_output(PLAIN, 199, None, OutputPlan::default()), &written(&trusted), &written(&claimed)));
}

#[test]
fn wrong_missing_and_extra_words_all_count_as_outliers() {
    let trusted = with(vec![1.0; 102], &[(100, 0.0), (101, 0.0)]);
    for outliers in [[(3, 2.0), (4, 2.0)], [(3, 0.0), (4, 0.0)], [(100, 1.0), (101, 1.0)]] {
        assert!(floats_agree(&trusted, &with(trusted.clone(), &outliers[..1])));
        assert!(!floats_agree(&trusted, &with(trusted.clone(), &outliers)));
    }
}

#[test]
fn a_lone_value_is_never_an_allowed_outlier() {
    assert!(!floats_agree(&[1.0], &[2.0]));
}

#[test]
fn a_nan_never_passes_for_a_number() {
    let (numbers, one_nan) = (vec![1.0; 1000], with(vec![1.0; 1000], &[(5, f32::NAN)]));
    assert!(!floats_agree(&numbers, &one_nan));
    assert!(!floats_agree(&one_nan, &numbers));
    assert!(floats_agree(&one_nan, &with(numbers, &[(5, -f32::NAN)])));
    assert!(!floats_agree(&[f32::INFINITY], &[1.0]));
}

#[test]
fn each_field_of_a_struct_is_read_as_its_own_type() {
    let outputs = one_output(PLAIN, 9, None, tolerant(&[Scalar::U32, Scalar::U32, Scalar::F32]));
    let element = |count: u32, mean: f32| written(&[0, 0, 0, 0, count, mean.to_bits(), 0, 0, 0]);
    assert!(agree(&outputs, &element(7, 1e-5), &element(7, -1e-5)));
    assert!(!agree(&outputs, &element(7, 1.0), &element(8, 1.0)));
}

#[test]
fn records_pair_off_by_their_integers() {
    let outputs = one_output(appended(), 16, None, tolerant(&[Scalar::U32, Scalar::F32]));
    let trusted = records(&[(100_000, 0.5), (2, 0.25)]);
    assert!(agree(&outputs, &trusted, &records(&[(2, 0.250_001), (100_000, 0.499_999)])));
    assert!(!agree(&outputs, &trusted, &records(&[(2, 0.25), (100_001, 0.5)])));
    assert!(!agree(&outputs, &trusted, &records(&[(2, 0.25)])));
}
