//! Every tiling against the CPU, on whatever adapter is here. A software adapter is offered only one in normal use.

use bytes::Bytes;
use futures::StreamExt;
use half::f16;
use proptest::prelude::*;
use tabswarm_data::ArrayData;
use tabswarm_platform::block_on;
use tabswarm_protocol::{DeviceInfo, Features, Limits, Task};

use super::{plan::FAMILY, *};
use crate::{
    Tuned, Tuning,
    gpu::Gpu,
    sizer::SubmitSizer,
    tests::{open_in_full, open_with_default_limits},
};

/// Small integers, so that every order of summation gives the same bits.
fn integers(count: u32, seed: u32) -> Vec<f32> {
    (0..count).map(|index| ((index ^ seed).wrapping_mul(0x9e37_79b9).rotate_left(13) % 15) as f32 - 7.0).collect()
}

async fn assert_right(gpu: &Rc<Gpu>, plan: Plan) {
    let Shape { m, k, n, is_f16 } = plan.shape;
    let (mut a, mut b) = (integers(m * k, 1), integers(k * n, 2));
    // Reads past the end of a row of A, or of all B, land on these. They must spoil only their own row and column.
    if m > 1 && n > 1 {
        (a[k as usize], b[(k * n - 1) as usize]) = (f32::INFINITY, f32::INFINITY);
    }
    let stream = CommandStream::new(gpu);
    let upload = async |values: &[f32]| {
        let halves = || values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect();
        let bytes: Vec<u8> = if is_f16 { halves() } else { bytemuck::cast_slice(values).to_vec() };
        upload::array(&stream, &ArrayData::new(Bytes::from(bytes))).await.unwrap()
    };
    let (on_gpu_a, on_gpu_b) = (upload(&a).await, upload(&b).await);
    let launch = Launch::prepare(&stream, plan).await.unwrap();
    launch.dispatch(&stream, &Rc::new(SubmitSizer::new(1)), [&on_gpu_a, &on_gpu_b], 1).await.unwrap();
    let [product, finished] = readback::whole(&stream, [&launch.product, &launch.finished]).await.unwrap();
    assert_eq!(finished, plan.workgroups().to_le_bytes(), "{plan:?}");

    let [k, n] = [k as usize, n as usize];
    for (index, found) in bytemuck::pod_collect_to_vec::<u8, f32>(&product).into_iter().enumerate() {
        let expected: f32 = (0..k).map(|i| a[index / n * k + i] * b[i * n + index % n]).sum();
        let is_right = if expected.is_finite() { found == expected } else { !found.is_finite() };
        assert!(is_right, "element {index} is {found}, not {expected}, under {plan:?}");
    }
}

#[test]
fn every_tiling_is_exact_on_a_ragged_shape_in_slices() {
    assert_right_in_ragged_slices(FAMILY.into_iter().map(|(tiling, _)| tiling));
}

#[test]
#[ignore = "needs an adapter with subgroups"]
fn every_tiling_with_subgroups_is_exact_on_a_ragged_shape_in_slices() {
    assert_right_in_ragged_slices(FAMILY.into_iter().filter_map(|(tiling, _)| tiling.with_subgroups()));
}

fn assert_right_in_ragged_slices(tilings: impl Iterator<Item = Tiling>) {
    block_on(async {
        let gpu = open_in_full().await;
        for tiling in tilings {
            let shape = Shape {
                m: tiling.tile[0] + 3,
                k: tiling.k_step().max(32) * 2 + 5,
                n: tiling.tile[1] + 1,
                is_f16: false,
            };
            assert_right(&gpu, Plan::new(shape, tiling, 2)).await;
        }
    });
}

#[test]
fn each_method_is_exact_on_aligned_shapes_single_columns_and_f16() {
    block_on(async {
        let gpu = open_with_default_limits().await;
        for tiling in [FAMILY[7].0, FAMILY[12].0] {
            for (m, k, n, is_f16) in
                [(70, 64, 68, false), (70, 64, 68, true), (9, 37, 7, true), (70, 36, 1, false), (1, 1, 1, false)]
            {
                assert_right(&gpu, Plan::new(Shape { m, k, n, is_f16 }, tiling, 1)).await;
            }
        }
    });
}

#[test]
fn a_search_replaces_the_guess_with_a_plan_that_it_timed_and_checked() {
    block_on(async {
        let gpu = open_with_default_limits().await;
        for is_f16 in [false, true] {
            let shape = Shape { m: 70, k: 64, n: 68, is_f16 };
            let plans = [Plan::new(shape, FAMILY[7].0, 2), Plan::new(shape, FAMILY[12].0, 2)];
            search::search(&gpu, &plans).await;
            assert!(plans.contains(&search::best_plan(&gpu, shape)));
        }
    });
}

#[test]
fn a_later_device_takes_up_what_a_search_found_unless_it_makes_no_sense() {
    block_on(async {
        let open = async |known: Vec<Tuned>| {
            let (gpu, (tuning, found)) = (open_with_default_limits().await, Tuning::watched(known));
            gpu.states.of_device::<RefCell<Tuning>>().replace(tuning);
            (gpu, found)
        };
        let shape = Shape { m: 70, k: 64, n: 68, is_f16: false };
        let (plan, (first, mut found)) = (Plan::new(shape, FAMILY[7].0, 2), open(Vec::new()).await);
        search::search(&first, &[plan]).await;
        let (question, answer) = found.next().await.unwrap();
        assert_eq!(search::best_plan(&open(vec![(question.clone(), answer)]).await.0, shape), plan);
        let (other, _) = open(vec![(question, "2 x a tiling of another release".into())]).await;
        assert_eq!(search::best_plan(&other, shape), candidates(shape, &other.info())[0]);
    });
}

#[test]
fn a_trial_fails_a_tiling_that_computes_wrongly() {
    block_on(async {
        // Six lanes cannot be folded in halves, so this one drops part of each sum.
        let broken = Tiling { method: plan::Method::Direct { k_lanes: 6, uses_subgroups: false }, ..FAMILY[12].0 };
        let plan = Plan::new(Shape { m: 8, k: 24, n: 4, is_f16: false }, broken, 1);
        let Err(PieceError::Device(error)) = search::trial(&open_with_default_limits().await, plan).await else {
            panic!("it passed")
        };
        assert!(error.message.contains("computes wrongly"), "{error}");
    });
}

proptest! {
    #[test]
    fn the_candidates_of_any_piece_fit_default_limits(
        sides in [0.0..24.0f64, 0.0..24.0, 0.0..24.0],
        gflops in 20.0..1e5,
        subgroups: bool,
    ) {
        let [m, k, n] = sides.map(|bits| bits.exp2() as u32);
        let matmul = MatmulTask { m, k, n, is_f16: false };
        let task = Task { work: tabswarm_protocol::Work::Matmul(matmul), arrays: vec![], needs: Default::default() };
        let tile = matmul.tile(task.fit(0..task.units()));
        let shape = Shape { m: tile.height() as u32, k, n: tile.width() as u32, is_f16: false };
        let (features, limits) = (Features { subgroups, f16: false, ..Features::default() }, Limits::WEBGPU_DEFAULT);
        let device = DeviceInfo { adapter: "".into(), vendor: "".into(), is_software: false, gflops, features, limits };
        let plans = candidates(shape, &device);
        prop_assert!(!plans[0].tiling.uses_subgroups());
        for plan in plans {
            prop_assert!(subgroups || !plan.tiling.uses_subgroups());
            prop_assert!(shape.product_bytes() * u64::from(plan.slices()) <= limits.storage_binding_bytes);
            prop_assert!(plan.slices() == 1 || plan.sum_workgroups() <= 65_535);
            prop_assert!(plan.slice_k % plan.tiling.k_step() == 0 && plan.slice_k <= 8192);
        }
    }
}
