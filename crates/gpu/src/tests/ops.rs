//! Upload, dispatch and readback, each by itself.

use std::rc::Rc;

use bytes::Bytes;
use tabswarm_data::ArrayData;
use tabswarm_protocol::{ErrorCode, PieceError};
use wgpu::BufferBindingType::Storage;

use super::with_gpu;
use crate::{
    memory::Buffer,
    ops::{dispatch, readback, upload},
    pipeline::PipelineSource,
    stream::CommandStream,
};

const WORDS: [u32; 4] = [1, 2, 3, 40];

fn array(bytes: &[u8]) -> ArrayData {
    ArrayData::new(Bytes::copy_from_slice(bytes))
}

async fn upload_words(stream: &CommandStream) -> Buffer {
    let buffer = stream.buffer(size_of_val(&WORDS) as u64).await.unwrap();
    upload::write_segments(stream, &buffer, &array(bytemuck::cast_slice(&WORDS)).segments).await;
    buffer
}

/// A new buffer with `formula` of each word `x` of `input`.
async fn apply(stream: &CommandStream, formula: &str, input: &Buffer) -> Buffer {
    let wgsl = format!(
        "@group(0) @binding(0) var<storage> input: array<u32>;
        @group(0) @binding(1) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(4)
        fn main(@builtin(local_invocation_index) i: u32) {{ let x = input[i]; out[i] = {formula}; }}"
    );
    let source = PipelineSource::of_buffers(wgsl, &[Storage { read_only: true }, Storage { read_only: false }]);
    let pipeline = stream.gpu.compiler.pipeline(&Rc::new(source)).await.unwrap();
    let output = stream.buffer(input.len_bytes).await.unwrap();
    let groups = dispatch::bind(stream, &pipeline, &[input, &output]);
    dispatch::once(stream, |encoder| pipeline.dispatch(encoder, &groups, [1; 3])).await.unwrap();
    output
}

async fn read_words(stream: &CommandStream, buffer: &Buffer) -> Result<Vec<u32>, PieceError> {
    let [bytes] = readback::whole(stream, [buffer]).await?;
    Ok(bytemuck::pod_collect_to_vec(&bytes))
}

#[test]
fn segments_of_any_lengths_arrive_in_order_and_are_followed_by_zeros() {
    const STEP: usize = crate::memory::COPY_STEP_BYTES;
    let bytes: Bytes = (0..4 * STEP).map(|at| 1 + (at % 251) as u8).collect();
    with_gpu(async |gpu| {
        for ends in [[48, 48 + STEP, 48 + 2 * STEP], [7, 7 + STEP, 9 + 3 * STEP], [32, 32 + 2 * STEP, 37 + 2 * STEP]] {
            let segments = [0..ends[0], ends[0]..ends[1], ends[1]..ends[2]].map(|span| bytes.slice(span));
            let mut expected = segments.concat();
            expected.resize(expected.len().next_multiple_of(16), 0);
            let stream = CommandStream::new(&gpu);
            let buffer = stream.buffer(expected.len() as u64).await.unwrap();
            upload::fill(&stream, &buffer, 0, u32::MAX).await;
            upload::write_segments(&stream, &buffer, &segments).await;
            assert!(readback::whole(&stream, [&buffer]).await.unwrap() == [expected], "{ends:?}");
        }
    });
}

#[test]
fn data_stays_on_the_device_from_one_dispatch_to_the_next_and_from_one_stream_to_the_next() {
    with_gpu(async |gpu| {
        let first = CommandStream::new(&gpu);
        let squares = apply(&first, "x * x", &upload_words(&first).await).await;
        first.finish().await.unwrap();

        // Under pressure the pool gives up all that it can, which is never a buffer that has a handle.
        gpu.memory.set_budget(0);
        assert_eq!(gpu.memory.live_bytes(), squares.raw.size());
        gpu.memory.set_budget(u64::MAX);

        let second = CommandStream::new(&gpu);
        let successors = apply(&second, "x + 1u", &squares).await;
        let doubles = apply(&second, "2u * x", &successors).await;
        assert_eq!(gpu.memory.live_bytes(), 3 * squares.raw.size(), "something was staged for a readback");
        assert_eq!(read_words(&second, &doubles).await.unwrap(), WORDS.map(|x| 2 * (x * x + 1)));
        assert_eq!(read_words(&second, &squares).await.unwrap(), WORDS.map(|x| x * x));
        second.finish().await.unwrap();
    });
}

#[test]
fn nothing_that_rests_on_a_buffer_from_before_an_undone_submit_is_believed() {
    with_gpu(async |gpu| {
        let first = CommandStream::new(&gpu);
        let kept = apply(&first, "x * x", &upload_words(&first).await).await;
        first.finish().await.unwrap();
        // Commands that are counted and never submitted stand for a submit that the device dropped.
        gpu.ledger.count(&mut gpu.device.create_command_encoder(&Default::default()));

        let is_refuted =
            |outcome| matches!(outcome, Err(PieceError::Device(error)) if error.message.contains("undone"));
        // The first readback finds the count short and starts it again, so only the buffer's age can fail the others.
        for _ in 0..2 {
            assert!(is_refuted(read_words(&CommandStream::new(&gpu), &kept).await));
        }
        let derived = CommandStream::new(&gpu);
        assert!(is_refuted(read_words(&derived, &apply(&derived, "x + 1u", &kept).await).await));

        let fresh = CommandStream::new(&gpu);
        assert_eq!(read_words(&fresh, &upload_words(&fresh).await).await.unwrap(), WORDS);
    });
}

#[test]
fn an_invalid_call_fails_its_stream_inside_a_scope_or_out_and_the_next_stream_works() {
    with_gpu(async |gpu| {
        for is_scoped in [true, false] {
            let stream = CommandStream::new(&gpu);
            let buffer = stream.buffer(16).await.unwrap();
            let write_past_the_end = || gpu.queue.write_buffer(&buffer.raw, 1 << 20, &[0; 4]);
            if is_scoped {
                stream.checked(|_, _| write_past_the_end())
            } else {
                write_past_the_end()
            }
            assert!(matches!(stream.finish().await, Err(PieceError::Device(_))));
        }
        let stream = CommandStream::new(&gpu);
        let buffer = upload::array(&stream, &array(b"seven b")).await.unwrap();
        assert_eq!(readback::whole(&stream, [&buffer]).await.unwrap(), [b"seven b"]);
        stream.finish().await.unwrap();
    });
}

#[test]
fn a_buffer_is_not_reused_ahead_of_the_commands_of_a_dropped_stream() {
    with_gpu(async |gpu| {
        let dropped = CommandStream::new(&gpu);
        let buffer = dropped.buffer(4).await.unwrap();
        dropped.encode(|encoder| encoder.clear_buffer(&buffer.raw, 0, None));
        drop((buffer, dropped));
        let stream = CommandStream::new(&gpu);
        let buffer = upload::array(&stream, &array(b"kept")).await.unwrap();
        assert_eq!(readback::whole(&stream, [&buffer]).await.unwrap(), [b"kept"]);
    });
}

#[test]
fn the_idle_array_that_was_used_longest_ago_gives_way_first() {
    with_gpu(async |gpu| {
        let stream = CommandStream::new(&gpu);
        let cached = async |bytes: &[u8]| upload::array(&stream, &array(bytes)).await.unwrap();
        let held = cached(b"held").await;
        let (used_again, oldest) = (Rc::downgrade(&cached(b"again").await), Rc::downgrade(&cached(b"oldest").await));
        cached(b"again").await;
        gpu.memory.set_budget(2 * held.raw.size());
        assert_eq!([used_again.strong_count(), oldest.strong_count()], [1, 0]);
        assert!(Rc::ptr_eq(&held, &cached(b"held").await));
    });
}

#[test]
fn a_shader_that_does_not_compile_is_refused_with_the_compilers_words() {
    with_gpu(async |gpu| {
        let source = PipelineSource::of_buffers("@compute @workgroup_size(1) fn main() { nonsense(); }".into(), &[]);
        let Err(PieceError::Refused(error)) = gpu.compiler.pipeline(&Rc::new(source)).await else {
            panic!("it compiled")
        };
        assert!(error.code == ErrorCode::InvalidShader && error.message.contains("nonsense"), "{error}");
    });
}
