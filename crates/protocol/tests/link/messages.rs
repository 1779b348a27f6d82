//! One message of each kind.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tabswarm_protocol::*;

pub fn examples() -> Vec<Message> {
    let (job, lease, hash) = (JobNumber(7), LeaseId { epoch: 1, number: 300 }, Hash([9; 32]));
    let array = ArrayRef::whole(vec![ChunkRef { hash, len_bytes: 1024 }]);
    let error = SwarmError::new(ErrorCode::InvalidShader, "no").at(3, 4);
    let device = Some(DeviceInfo {
        adapter: "gpu".into(),
        vendor: "maker".into(),
        is_software: false,
        gflops: 1.5,
        features: Features { f16: true, subgroups: false, ..Features::default() },
        limits: Limits::WEBGPU_DEFAULT,
    });
    let task = |work| {
        let task = Arc::new(Task { work, arrays: vec![array.clone()], needs: Needs::default() });
        Message::Task { job, name: "job".into(), task }
    };
    vec![
        Message::Chunk(Bytes::from_static(b"abcd")),
        Message::Credit(Some(1)),
        Message::Hello {
            is_open_to_peers: false,
            is_metered: false,
            name: "ann".into(),
            device: device.clone(),
            is_paused: false,
            memory_bytes: 1 << 30,
            cached: vec![hash],
            max_pieces: 6,
            affinity: Some("lab".into()),
        },
        Message::Device(device),
        Message::Paused(true),
        Message::Stored(hash),
        Message::Evicted(vec![hash]),
        Message::Done { lease, result: array.clone(), busy: Duration::from_millis(1500) },
        Message::Failed { lease, error: PieceError::Kernel(error.clone()) },
        Message::Pong,
        Message::AwaitApproval,
        Message::Welcome { name: "club".into() },
        Message::Dismiss(error),
        Message::Rejected,
        task(Work::Matmul(MatmulTask { m: 300, k: 64, n: 1, is_f16: false })),
        task(Work::Shader(shader())),
        Message::Assign {
            is_private: false,
            lease,
            job,
            units: 2..1000,
            parts: vec![array.clone()],
            manner: Manner { is_portable: true, is_inspected: false },
        },
        Message::Pull(lease),
        Message::Cancel(lease),
        Message::Forget(job),
        Message::Ping,
        Message::Keep { id: 5, chunks: array.chunks.clone() },
        Message::Kept { id: 5, has_room: true },
        Message::Release(5),
        Message::Meet(PeerId([7; 32])),
        Message::Met { peer: PeerId([7; 32]), is_linked: true },
        Message::Forward { to: PeerId([7; 32]), hash },
    ]
}

fn shader() -> ShaderTask {
    let texture = TextureSpec { size: [16, 16, 1], mip_levels: 1, format: "r32uint".into() };
    let split = Source::Split { share: Share::Item(4), len_bytes: 1024 };
    let output =
        |kind| Role::Output(OutputSpec { len_bytes: 1024, share: Some(Share::Item(4)), initial: Some(split), kind });
    let roles = [
        Role::Input(Source::Whole { array: 0 }),
        Role::Texture { array: 0, spec: texture.clone() },
        Role::Sampler(SamplerSpec::default()),
        Role::Counter,
        output(OutputKind::Plain { word_bytes: 4 }),
        output(OutputKind::Texture(texture)),
        output(OutputKind::Reduce { op: ReduceOp::Sum64, scalar: Scalar::U32 }),
        output(OutputKind::Append { record_bytes: 8, count_bytes: 8, counter: "d".into() }),
    ];
    ShaderTask {
        wgsl: "fn main() {}".into(),
        entry: "main".into(),
        constants: vec![("scale".into(), 0.5)],
        grid: Grid { items: [256, 1, 1], workgroup_size: [64, 1, 1] },
        bindings: roles.into_iter().zip('a'..).map(|(role, name)| Binding { name: name.into(), role }).collect(),
        watched: vec!["e".into()],
        folded: vec![0x3f80_0000],
        counts_items: true,
        is_one_piece: false,
        staying: Vec::new(),
    }
}
