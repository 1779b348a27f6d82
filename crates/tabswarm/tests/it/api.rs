use tabswarm::{
    Array, DeviceOptions, ErrorCode, JobOptions, Matrix, Operand, Reduction, Run, Swarm, SwarmOptions, Update, Verdict,
};

use crate::{assert_three_outputs, three_outputs, with_server};

#[test]
fn jobs_arrays_and_training_run_from_rust() {
    with_server(async |server| {
        let swarm = Swarm::create(SwarmOptions::new(server)).await.unwrap();
        let done = swarm.run(three_outputs()).result().await.unwrap();
        assert_three_outputs(&done.outputs);
        assert_eq!(done.report.verification.verdict, Verdict::Exact);

        let mut arrays = Vec::new();
        for values in [[i32::MAX, -7, 1], [i32::MAX, 0, 2]] {
            arrays.push(swarm.store(Array::new(&values), &[]).await.unwrap());
        }
        let mean = swarm.reduce(&arrays, Reduction::Mean, None).await.unwrap();
        assert_eq!(mean.read().await.unwrap().to_vec::<i32>(), [i32::MAX, -4, 1]);
        mean.release();
        assert_eq!(mean.read().await.unwrap_err().code, ErrorCode::ArrayGone);

        let b = Operand::Stored(swarm.store(Array::new(&[3f32, 4.0]), &[]).await.unwrap(), [2, 1]);
        let product = swarm.matmul(Matrix::new(&[1.0, 2.0], [1, 2]), b, JobOptions::default()).result().await.unwrap();
        assert_eq!(product.outputs["product"].to_vec::<f32>(), [11.0]);

        // Half the squared distance to each sample: one step at rate 1 lands on their mean.
        let wgsl = "
            @group(0) @binding(0) var<storage> samples: array<f32>;
            @group(0) @binding(1) var<storage> parameters: array<f32>;
            @group(0) @binding(2) var<storage, read_write> gradient: array<atomic<u32>>;
            @compute @workgroup_size(1)
            fn main(@builtin(global_invocation_id) id: vec3u) {
                loop {
                    let old = atomicLoad(&gradient[0]);
                    let sum = bitcast<f32>(old) + parameters[0] - samples[id.x];
                    if atomicCompareExchangeWeak(&gradient[0], old, bitcast<u32>(sum)).exchanged { break; }
                }
            }";
        let mut trainer = swarm.data_parallel(&[10.0], &[]).await.unwrap();
        let batch = Run::new(wgsl, [4, 1, 1]).split("samples", &[1f32, 2.0, 3.0, 6.0], 1);
        trainer.step(batch, Update::Descent(1.0)).await.unwrap();
        assert_eq!(trainer.parameters().read().await.unwrap().to_vec::<f32>(), [3.0]);
        swarm.close().await;
    });
}

#[test]
fn the_queue_holds_over_ten_thousand_jobs_and_says_when_it_is_full() {
    with_server(async |server| {
        let mut options = SwarmOptions::new(server);
        (options.device, options.is_local_working) = (None, false);
        let swarm = Swarm::create(options).await.unwrap();
        let one = || Matrix::new(&[1.0], [1, 1]);
        let jobs: Vec<_> =
            (0..=tabswarm_core::MAX_JOBS).map(|_| swarm.matmul(one(), one(), JobOptions::default())).collect();
        let refusal = jobs[tabswarm_core::MAX_JOBS].result().await.unwrap_err();
        assert_eq!(refusal.code, ErrorCode::LimitExceeded);
        assert!(refusal.message.contains("queue is full"), "{refusal}");
        swarm.close().await;
        assert_eq!(jobs[10_000].result().await.unwrap_err().code, ErrorCode::Closed);
    });
}

#[test]
fn a_kept_array_that_the_gpu_has_no_more_room_for_is_made_again() {
    const WORDS: u32 = 1 << 16;
    let wgsl = "@group(0) @binding(0) var<storage> now: array<u32>;
        @group(0) @binding(1) var<storage, read_write> next: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { next[id.x] = now[id.x] + id.x; }";
    with_server(async |server| {
        let mut options = SwarmOptions::new(server);
        options.device = Some(DeviceOptions { memory_bytes: 2 << 20, ..DeviceOptions::default() });
        let swarm = Swarm::create(options).await.unwrap();
        let step = |run: Run| swarm.run(run.output("next", WORDS.into()).keep("next")).kept("next").unwrap();
        let blank = || Run::new(wgsl, [WORDS, 1, 1]);
        let start = |value: u32| step(blank().input("now", &vec![value; WORDS as usize]));
        let chained = (1..60).fold(start(0), |now, _| step(blank().stored("now", &now)));
        swarm.synchronize().await;
        let others: Vec<_> = (0..12).map(start).collect();
        swarm.synchronize().await;
        assert_eq!(chained.read().await.unwrap().to_vec::<u32>(), Vec::from_iter((0..WORDS).map(|at| 60 * at)));
        for (other, value) in others.iter().zip(0..) {
            assert_eq!(other.read().await.unwrap().to_vec::<u32>(), Vec::from_iter(value..value + WORDS));
        }
        swarm.close().await;
    });
}
