//! Grids, parts and atomics at their edges.

use std::sync::Arc;

use tabswarm_data::ArrayData;
use tabswarm_kernel::{AppendOptions, Bind, Data, Extent, OutputOptions, Shader, SplitOptions, Start};
use tabswarm_protocol::{ErrorCode, Hash, Manner, Needs, PieceError, ReduceOp, Task};

use super::{Job, data, kernel_fault, merged, output, with_device, words};
use crate::{Cancel, Device};

const INPUT: &str = "@group(0) @binding(0) var<storage> input: array<u32>;";
const OUT: &str = "@group(0) @binding(1) var<storage, read_write> out: array<u32>;";
const ATOMIC_OUT: &str = "@group(0) @binding(1) var<storage, read_write> out: array<atomic<u32>>;";

fn kernel(declarations: &[&str], body: &str) -> Shader {
    let main = "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u)";
    Shader::new(format!("{}\n{main} {{ {body} }}", declarations.join("\n")))
}

fn own_elements(len: u64) -> Bind {
    Bind::Output(Start::Len(len), OutputOptions { per_item: Some(1), ..Default::default() })
}

#[test]
fn surplus_invocations_of_an_unguarded_kernel_change_nothing() {
    with_device(async |device| {
        let input: Vec<u32> = (1..=100).collect();
        for bind in [Bind::Whole(data(&input)), Bind::Split(data(&input), SplitOptions::per_item(1))] {
            let double = kernel(&[INPUT, OUT], "out[id.x] = 2u * input[id.x] + 1u;");
            let job = Job::new(double, [100, 1, 1], [("input", bind.clone()), ("out", own_elements(100))]);
            assert_eq!(job.run(&device, 1).await.unwrap(), input.iter().map(|value| 2 * value + 1).collect::<Vec<_>>());

            let sum = kernel(&[INPUT, ATOMIC_OUT], "atomicAdd(&out[0], input[id.x]); atomicAdd(&out[1], 1u);");
            let job = Job::new(sum, [100, 1, 1], [("input", bind), ("out", merged(2, ReduceOp::Sum))]);
            assert_eq!(job.run(&device, 1).await.unwrap(), [5050, 100]);
        }
    });
}

#[test]
fn a_piece_past_the_end_of_a_split_array_runs_with_an_empty_part() {
    with_device(async |device| {
        let wide = "@group(0) @binding(0) var<storage> input: array<array<u32, 100>>;";
        let bindings = [("input", Bind::Split(data(&[7; 300]), SplitOptions::per_item(1))), ("out", own_elements(3))];
        let job = Job::new(
            kernel(&[wide, OUT], "let last = input[id.x][99]; if id.x < 3u { out[id.x] = last; }"),
            [200, 1, 1],
            bindings,
        );
        assert_eq!(job.run(&device, 1).await.unwrap(), [7; 3]);
    });
}

#[test]
fn an_access_outside_the_part_names_the_array_and_the_index() {
    with_device(async |device| {
        let cases = [
            ("out[id.x] = input[id.x + 1u];", "`input[64]`, but the items of that piece own only elements 0..64"),
            (
                "out[max(id.x, 1u) - 1u] = input[id.x];",
                "`out[63]`, but the items of that piece own only elements 64..128",
            ),
        ];
        for (body, message) in cases {
            let bindings =
                [("input", Bind::Split(data(&[1; 128]), SplitOptions::per_item(1))), ("out", own_elements(128))];
            let error =
                kernel_fault(Job::new(kernel(&[INPUT, OUT], body), [128, 1, 1], bindings).run(&device, 1).await);
            assert_eq!(error.code, ErrorCode::OutOfPart);
            assert!(error.message.contains(message), "{error}");
        }
    });
}

#[test]
fn exact_sums_survive_wraps_within_a_piece() {
    with_device(async |device| {
        let job = Job::new(
            kernel(&[ATOMIC_OUT], "atomicAdd(&out[1], 0xfffffff0u + id.x % 16u);"),
            [64_000, 1, 1],
            [("out", merged(2, ReduceOp::Sum64))],
        );
        let sum: u64 = (0..64_000).map(|item| 0xffff_fff0 + item % 16).sum();
        assert_eq!(job.run(&device, 300).await.unwrap(), [0, 0, sum as u32, (sum >> 32) as u32]);

        let signed = "@group(0) @binding(1) var<storage, read_write> out: atomic<i32>;";
        let body = "atomicAdd(&out, -2000000000); atomicSub(&out, i32(id.x) - 100); atomicSub(&out, i32(-2147483648));";
        let job = Job::new(kernel(&[signed], body), [6400, 1, 1], [("out", merged(1, ReduceOp::Sum64))]);
        let sum: i64 = (0..6400).map(|item| -2_000_000_000 - (item - 100) + (1 << 31)).sum();
        assert_eq!(job.run(&device, 30).await.unwrap(), [sum as u32, (sum >> 32) as u32]);
    });
}

#[test]
fn a_piece_at_the_far_end_of_the_largest_grid_knows_where_it_is() {
    with_device(async |device| {
        let shader = Shader::new(format!(
            "{ATOMIC_OUT} @compute @workgroup_size(1)
            fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) count: vec3u) {{
              for (var axis = 0u; axis < 3u; axis++) {{
                atomicAdd(&out[axis], id[axis]);
                atomicAdd(&out[3u + axis], count[axis]);
              }}
            }}"
        ));
        // The first piece needs a dispatch of several rows, and the others cross rows and planes of the grid.
        let grids = [([u32::MAX, 1 << 10, 1 << 11], 70_001), ([3, u32::MAX, 1 << 19], 50), ([2, 3, u32::MAX], 50)];
        for (items, count) in grids {
            let job = Job::new(shader.clone(), items, [("out", merged(6, ReduceOp::Sum))]);
            let plane_end = job.task.units() - u64::from(items[0]) * u64::from(items[1]);
            let units = plane_end - count + 3..plane_end + 3;
            let mut expected = [0u32; 6];
            for id in units.clone().map(|unit| job.prepared.task.grid.workgroup_id(unit)) {
                let seen = id.map(|side| side as u32).into_iter().chain(items);
                expected.iter_mut().zip(seen).for_each(|(sum, seen)| *sum = sum.wrapping_add(seen));
            }
            assert_eq!(words(&job.run_pieces(&device, [units]).await.unwrap()["out"]), expected, "{items:?}");
        }
    });
}

#[test]
fn an_append_that_overflows_fits_in_smaller_pieces_and_comes_ordered() {
    with_device(async |device| {
        let counter = "@group(0) @binding(0) var<storage, read_write> count: atomic<u32>;";
        let shader = kernel(&[counter, OUT], "if id.x % 8u == 0u { out[atomicAdd(&count, 1u)] = id.x; }");
        let append =
            AppendOptions { counter: "count".into(), order_by: vec!["-".into()], limit: Some(3), ..Default::default() };
        let job = Job::new(shader, [640, 1, 1], [("out", Bind::Append(16, append))]);
        let Err(PieceError::Overflow(error)) = job.run(&device, 3).await else { panic!("no overflow") };
        assert!(error.message.contains("`out` has 16 slots, but 3 workgroup(s) appended 24 records"), "{error}");
        assert_eq!(job.run(&device, 2).await.unwrap(), [632, 624, 616]);
    });
}

#[test]
fn an_append_that_passes_its_own_limit_overflows_and_gives_no_record_of_zeros() {
    with_device(async |device| {
        let counter = "@group(0) @binding(0) var<storage, read_write> count: atomic<u32>;";
        let keep = "fn keep(slot: u32, value: u32) { if slot >= 2u { return; } out[slot] = value; }";
        for write in [
            "if slot < 2u { out[slot] = id.x; }",
            "keep(slot, id.x);",
            "out[min(slot, 1u)] = id.x;",
            "out[slot & 1u] = id.x;",
            "if slot + 14u < arrayLength(&out) { out[slot] = id.x; }",
            "if slot / 2u == 0u { out[slot] = id.x; }",
            "if !bool(slot >> 1u) { out[slot] = id.x; }",
            "switch slot { case 0u, 1u { out[slot] = id.x; } default {} }",
        ] {
            let body = format!("if id.x % 64u == 9u {{ let slot = atomicAdd(&count, 1u); {write} }}");
            let append = Bind::Append(16, AppendOptions { counter: "count".into(), ..Default::default() });
            let job = Job::new(kernel(&[counter, OUT, keep], &body), [256, 1, 1], [("out", append)]);
            let outcome = job.run(&device, 4).await;
            assert!(matches!(outcome, Err(PieceError::Overflow(_))), "{write} gave {outcome:?}");
            assert_eq!(job.run(&device, 2).await.unwrap(), [9, 73, 137, 201]);
        }
    });
}

#[test]
fn a_kernel_that_cannot_be_split_runs_as_one_piece() {
    with_device(async |device| {
        let shader = kernel(&[ATOMIC_OUT], "atomicStore(&out[1u + atomicAdd(&out[0], 1u)], 9u);");
        let bindings = [("out".to_owned(), output(129))].into();
        let job = Job::of(
            tabswarm_kernel::prepare(
                shader,
                Extent::Workgroups([2, 1, 1]),
                bindings,
                tabswarm_kernel::Cutting::OnePiece,
            )
            .unwrap(),
        );
        assert_eq!(job.run(&device, 2).await.unwrap(), [&[128][..], &[9; 128]].concat());
    });
}

#[test]
fn a_split_input_of_512_mb_runs_on_128_mib_bindings() {
    const ITEMS: u32 = 125_000;
    const PER_ITEM: u32 = 1024;
    with_device(async |device| {
        assert_eq!(device.info().limits.storage_binding_bytes, 128 << 20);
        let body = "if id.x < 125000u { atomicAdd(&out[0], input[id.x * 1024u + id.x % 1024u] * (id.x % 3u)); }";
        let input = Bind::Split(Data::OnDemand { len: (ITEMS * PER_ITEM).into() }, SplitOptions::per_item(PER_ITEM));
        let bindings = [("input", input), ("out", merged(1, ReduceOp::Sum64))];
        let job = Job::new(kernel(&[INPUT, ATOMIC_OUT], body), [ITEMS, 1, 1], bindings);

        let (mut next, mut sum) = (0, 0);
        while next < job.task.units() {
            let units = job.task.fit(next..job.task.units());
            let span = job.task.part_spans(units.clone()).remove(0);
            // The one element that each item reads holds its own global index.
            let mut part = vec![0; (span.end - span.start) as usize];
            for (item, bytes) in (units.start as u32 * 64..).zip(part.chunks_mut(4 * PER_ITEM as usize)) {
                let element = item % PER_ITEM;
                bytes[4 * element as usize..][..4].copy_from_slice(&(item * PER_ITEM + element).to_le_bytes());
            }
            sum += run_with_part(&device, &job, units.clone(), part).await;
            next = units.end;
        }
        assert_eq!(sum, (0..u64::from(ITEMS)).map(|item| (item * 1024 + item % 1024) * (item % 3)).sum::<u64>());
    });
}

/// The piece's one exact sum, which ends its result.
async fn run_with_part(device: &Device, job: &Job, units: std::ops::Range<u64>, part: Vec<u8>) -> u64 {
    let part = ArrayData {
        id: Hash::of(&units.start.to_le_bytes()),
        name: None,
        on_device_bytes: 0,
        segments: vec![part.into()],
    };
    let result =
        device.run(&job.task, units, Manner::default(), Vec::new(), vec![part], Cancel::new()).await.unwrap().result;
    u64::from_le_bytes(*result.last_chunk().unwrap())
}

#[test]
fn a_task_that_understates_its_needs_is_refused() {
    with_device(async |device| {
        let mut job = Job::new(kernel(&[OUT], "out[id.x] = 1u;"), [64, 1, 1], [("out", output(1 << 31))]);
        let outcome = job.run_piece(&device, 0..1).await;
        assert!(matches!(outcome, Err(PieceError::Refused(error)) if error.code == ErrorCode::NoCapablePeer));

        job.task = Arc::new(Task { needs: Needs::default(), ..(*job.task).clone() });
        let outcome = job.run_piece(&device, 0..1).await;
        assert!(matches!(outcome, Err(PieceError::Refused(error)) if error.code == ErrorCode::ProtocolViolation));
    });
}
