use tabswarm::{Run, Swarm, SwarmError, SwarmOptions};

const WGSL: &str = "
    @group(0) @binding(0) var<storage, read_write> squares: array<u32>;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        squares[id.x] = id.x * id.x;
    }";

fn main() -> Result<(), SwarmError> {
    let server = std::env::args().nth(1).unwrap_or_else(|| "http://localhost:3536".into());
    futures::executor::block_on(async {
        let swarm = Swarm::create(SwarmOptions::new(server)).await?;
        println!("Lend a GPU at {}", swarm.join_url());

        let done = swarm.run(Run::new(WGSL, [4096, 1, 1]).output("squares", 4096)).result().await?;
        let squares: Vec<u32> = done.outputs["squares"].to_vec();
        println!("4095 squared is {} ({:?})", squares[4095], done.report.verification.verdict);
        swarm.close().await;
        Ok(())
    })
}
