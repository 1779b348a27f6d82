use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use futures::{future::join_all, join, stream};
use tabswarm_data::ArrayData;
use tabswarm_platform::{block_on, now, sleep};
use tabswarm_protocol::{ErrorCode, Manner, PieceError};

use super::{ledger_count, matmul::Product, open_in_full, with_device, with_gpu};
use crate::{Cancel, Device, DeviceOptions, adapters, pipeline::PipelineSource};

/// Zeros under the id of `array`, so a piece that is given them is right only if the device has the array already.
fn decoy_of(array: &ArrayData) -> ArrayData {
    ArrayData { segments: vec![vec![0; array.len_bytes() as usize].into()], ..array.clone() }
}

fn refusal<T: std::fmt::Debug>(outcome: Result<T, PieceError>) -> ErrorCode {
    match outcome {
        Err(PieceError::Refused(error)) => error.code,
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn a_listed_adapter_opens_twice_with_its_own_limits_and_the_budget_asked_for() {
    block_on(async {
        let adapter = adapters().await.into_iter().next();
        let open = |memory_bytes| {
            Device::open(DeviceOptions {
                adapter: adapter.clone(),
                memory_bytes,
                share: 1.0,
                ..DeviceOptions::default()
            })
        };
        let (large, small) = (open(1 << 30).await.unwrap(), open(64 << 10).await.unwrap());
        assert_eq!(large.info().adapter, adapter.unwrap().name);
        assert!(large.info().gflops > 0.0 && large.info().gflops < 1e6, "{:?}", large.info());
        assert!(large.info().limits.workgroup_invocations > 256);
        let product = Product::new(20, 20, 20, 0);
        join!(product.assert_right(&large, 0..1), product.assert_right(&small, 0..1));
        assert_eq!(refusal(Product::new(128, 4, 256, 0).run(&small, 0..1).await), ErrorCode::LimitExceeded);
    });
}

#[test]
fn lavapipe_is_never_given_a_fourth_uniform_buffer_to_compile() {
    block_on(async {
        let gpu = open_in_full().await;
        let source = |count| {
            let wgsl = "@compute @workgroup_size(1) fn main() {}".into();
            Rc::new(PipelineSource::of_buffers(wgsl, &vec![wgpu::BufferBindingType::Uniform; count]))
        };
        assert!(gpu.compiler.pipeline(&source(3)).await.is_ok());
        assert_eq!(gpu.compiler.pipeline(&source(4)).await.is_err(), gpu.adapter.name.contains("llvmpipe"));
        assert_eq!(gpu.info().limits.uniform_buffers, 12);
    });
}

#[test]
fn overlapping_pieces_upload_a_shared_array_once() {
    with_device(async |device| {
        let product = Product::new(4 * 128, 32, 64, 0);
        let piece = async |band| {
            let mut parts = product.parts(band..band + 1);
            if band > 0 {
                parts[1] = decoy_of(&parts[1]);
            }
            product.is_right_from(&device, band..band + 1, parts).await
        };
        assert_eq!(join_all((0..4).map(piece)).await, [true; 4]);
    });
}

#[test]
fn an_array_that_was_preloaded_in_any_order_is_not_uploaded_again_unless_a_part_was_missing_or_misplaced() {
    with_device(async |device| {
        for (seed, segment_bytes, left_out, is_kept) in [(0, 1000, 0, true), (1, 1000, 1, false), (2, 1002, 0, false)] {
            let product = Product::new(33, 31, 5, seed << 8);
            let [a, b] = &product.parts(0..1)[..] else { panic!("a tile has two parts") };
            let bytes = a.joined();
            let place = |(index, segment)| ((index * segment_bytes) as u64, Bytes::copy_from_slice(segment));
            let segments = bytes.chunks(segment_bytes).enumerate().rev().skip(left_out).map(place);
            device.preload(a.id, a.len_bytes(), stream::iter(segments)).await;
            assert_eq!(product.is_right_from(&device, 0..1, vec![decoy_of(a), b.clone()]).await, is_kept);
        }
    });
}

#[test]
fn small_pieces_that_are_ready_together_share_a_submit() {
    with_gpu(async |gpu| {
        let device = Device::measure(gpu.clone()).await.unwrap();
        // Tasks never seen before, as a queue of small jobs brings. The first round compiles and fills the pool.
        let round = async || {
            let before = ledger_count(&gpu);
            let products: Vec<_> = (0..8).map(|seed| Product::new(3, 4, 5, seed << 8)).collect();
            join_all(products.iter().map(|product| product.assert_right(&device, 0..1))).await;
            ledger_count(&gpu).wrapping_sub(before)
        };
        round().await;
        let submits = round().await;
        assert!(submits <= 3, "{submits}");
    });
}

#[test]
fn live_memory_is_flat_over_thousands_of_pieces() {
    with_gpu(async |gpu| {
        let device = Device::measure(gpu.clone()).await.unwrap();
        let (mut live_bytes, mut input_bytes) = (Vec::new(), 0);
        for round in 0..4 {
            for index in 0..500 {
                let product = Product::new(1 + index % 20, 32, 4, u64::from(round * 500 + index) << 8);
                input_bytes += product.parts(0..1).iter().map(ArrayData::len_bytes).sum::<u64>();
                product.run(&device, 0..1).await.unwrap();
            }
            live_bytes.push(gpu.memory.live_bytes());
        }
        assert!(input_bytes > 4 * live_bytes[3]);
        assert!(live_bytes[3] <= live_bytes[1] + live_bytes[1] / 20, "{live_bytes:?}");
    });
}

#[test]
fn pieces_take_turns_under_a_small_budget_and_one_too_large_is_refused() {
    // A piece needs 16 + 16 KiB of operands, and 64 KiB twice for its result.
    let memory_bytes = 200 << 10;
    with_gpu(async |gpu| {
        let device = Device::measure(gpu.clone()).await.unwrap();
        device.set_memory_budget(memory_bytes);
        let product = Product::new(6 * 128, 32, 128, 0);
        let piece = async |band| {
            product.assert_right(&device, band..band + 1).await;
            assert!(gpu.memory.live_bytes() <= memory_bytes);
        };
        join_all((0..6).map(piece)).await;
        assert_eq!(refusal(product.run(&device, 0..3).await), ErrorCode::LimitExceeded);
        piece(0).await;
        device.set_memory_budget(0);
        assert_eq!(gpu.memory.live_bytes(), 0);
    });
}

#[test]
fn a_piece_that_does_not_match_its_task_is_refused() {
    with_device(async |device| {
        let product = Product::new(256, 4, 4, 0);
        for (units, parts) in [(0..2, product.parts(0..1)), (1..1, vec![]), (2..3, vec![]), (0..1, vec![])] {
            let outcome = device.run(&product.task, units, Manner::default(), Vec::new(), parts, Cancel::new()).await;
            assert_eq!(refusal(outcome), ErrorCode::ProtocolViolation);
        }
        product.assert_right(&device, 0..2).await;
    });
}

/// A loaded machine can only lengthen the rests, so only this side of the duty cycle is tested.
#[test]
fn the_gpu_works_no_more_than_its_share() {
    with_device(async |device| {
        let product = Product::new(128, 256, 256, 0);
        let parts = product.parts(0..1);
        let run = async || {
            device
                .run(&product.task, 0..1, Manner::default(), Vec::new(), parts.clone(), Cancel::new())
                .await
                .unwrap()
                .busy
        };
        run().await;
        device.set_share(0.25);
        let (started, mut busy, mut last) = (now(), Duration::ZERO, Duration::ZERO);
        while busy < Duration::from_millis(150) {
            busy += last;
            last = run().await;
        }
        // The last piece has not rested yet, and one rest may be shortened by the timer's slack.
        assert!(now() - started + Duration::from_millis(25) >= busy * 4, "{busy:?} in {:?}", now() - started);
    });
}

#[test]
fn cancelling_or_closing_ends_a_resting_piece() {
    with_gpu(async |gpu| {
        let device = Device::measure(gpu.clone()).await.unwrap();
        let product = Product::new(128, 64, 64, 0);
        product.assert_right(&device, 0..1).await;
        let stopped_by = async |stop: &dyn Fn(&Cancel)| {
            let cancel = Cancel::new();
            device.set_share(0.01);
            let pieces = async {
                loop {
                    device
                        .run(&product.task, 0..1, Manner::default(), Vec::new(), product.parts(0..1), cancel.clone())
                        .await?;
                }
            };
            let stop = async {
                sleep(Duration::from_millis(50)).await;
                stop(&cancel);
            };
            let (outcome, ()): (Result<(), _>, _) = join!(pieces, stop);
            device.set_share(1.0);
            outcome
        };
        assert_eq!(stopped_by(&Cancel::cancel).await, Err(PieceError::Cancelled));
        product.assert_right(&device, 0..1).await;
        assert_eq!(device.loss(), None);
        assert_eq!(stopped_by(&|_| device.close()).await, Err(PieceError::Cancelled));
        assert_eq!(device.lost().await.code, ErrorCode::Closed);
        assert_eq!(gpu.memory.live_bytes(), 0);
    });
}
