//! Every loop ends, and honest ones are left alone.

use serde_json::json;
use tabswarm_kernel::{Bind, Shader};
use tabswarm_protocol::{ErrorCode, PieceError};

use super::{Job, kernel_fault, output, with_device};

/// `big` is a number that the compiler cannot know, and `x` starts from it.
fn job(body: &str, big: u32, workgroups: u32) -> Job {
    let shader = Shader::new(format!(
        "@group(0) @binding(0) var<uniform> big: u32;
        @group(0) @binding(1) var<storage, read_write> out: array<u32>;
        fn spin(from_here: u32) -> u32 {{ var x = from_here; loop {{ if x == 1u {{ return x; }} x *= 6u; }} }}
        @compute @workgroup_size(16) fn main(@builtin(workgroup_id) group: vec3u) {{
          var x = big;
          {body}
          out[group.x] = x;
        }}"
    ));
    Job::new(shader, [16 * workgroups, 1, 1], [("big", Bind::Value(json!(big))), ("out", output(workgroups.into()))])
}

#[test]
fn endless_kernels_fail_and_the_device_goes_on() {
    let endless = [
        "loop { x += 2u; if x == 1u { break; } }",
        "for (var i = 0u; i < big; i++) { x = x * 3u + i; }",
        "for (var i = 0u; i <= 0xffffffffu; i++) { x = x * 3u + i; }",
        "for (var i = 0u; i < 0xffffffffu; i += 2u) { x = x * 3u + i; }",
        "for (var i = 0u; i < big; i++) { for (var j = 0u; j < 5000u; j++) { x = x * 3u + j; } }",
        "for (var i = 0u; i < 20000u; i++) { for (var j = 0u; j < 20000u; j++) { x = x * 3u + j; } }",
        "for (var i = 0u; i < 8u; i += big % 2u) { x += i; }",
        "for (var i = 0u; i < 8u; i++) { i--; x += i; }",
        "for (var i = 0u; i < big; i++) { for (var j = 0u; j < big; j++) { x += spin(i * 2u); } }",
        "for (var i = 0u; i < big % 100000000u; i++) { x = x * 3u + i; }",
        "loop { if x > 5u { continue; } continuing { x += 2u; break if x == 1u; } }",
        "while x != 1u { x += 2u; workgroupBarrier(); }",
        "var y = big; while y != 1u { y += 2u; } if y > 3u { workgroupBarrier(); }",
        // Only late workgroups are endless, so that a large submit meets them.
        "if group.x > 9000u { x = spin(2u); }",
    ];
    with_device(async |device| {
        for body in endless {
            let error = match job(body, u32::MAX - 1, 10_000).run(&device, 10_000).await {
                Err(PieceError::Refused(error)) if device.info().is_software => error,
                outcome => kernel_fault(outcome.map(drop)),
            };
            assert_eq!(error.code, ErrorCode::KernelOverrun, "{body}");
            assert!(error.message.contains("a loop in the kernel did not end"), "{body}: {error}");
        }
        assert_eq!(job("x += group.x;", 5, 3).run(&device, 2).await.unwrap(), [5, 6, 7]);
    });
}

#[test]
fn a_loop_with_a_costly_body_runs_out_of_fuel_in_few_trips() {
    // The branch that is never taken is charged too, so this overruns before a software driver steps in.
    let costly = "if x == 1u { for (var j = 0u; j < 250u; j++) { x = x * 3u + j; } for (var j = 0u; j < 250u; j++) { x ^= x >> j; } }";
    let loops = [
        format!("for (var i = 0u; i < big; i++) {{ x += 2u; {costly} }}"),
        format!("for (var i = 0u; i < big; i++) {{ x += 2u * spin(1u); {costly} {costly} {costly} }}"),
        format!("for (var i = 0u; i < big; i++) {{ x += 2u; workgroupBarrier(); {costly} }}"),
    ];
    with_device(async |device| {
        for body in loops {
            assert_eq!(job(&body, 2000, 2).run(&device, 2).await.unwrap(), [6000; 2]);
            assert_eq!(kernel_fault(job(&body, 60_000, 2).run(&device, 2).await).code, ErrorCode::KernelOverrun);
        }
    });
}

#[test]
fn loops_that_leave_early_pay_only_for_the_trips_that_they_make() {
    // Each inner loop may make 2^32 trips, and makes three.
    let inner = [
        "for (var j = 0u; j < big; j++) { if j == 3u { break; } x++; }",
        "var j = 0u; while j < big % 4u { j++; x++; }",
        "var j = 0u; loop { j++; x++; if j < 9u { continue; } continuing { break if j == big % 4u; } }",
        "x += 3u * spin(big % 2u);",
    ];
    with_device(async |device| {
        for inner in inner {
            let job = job(&format!("for (var i = 0u; i < 5000u; i++) {{ {inner} }}"), u32::MAX, 2);
            assert_eq!(job.run(&device, 2).await.unwrap(), [14_999; 2], "{inner}");
        }
    });
}

#[test]
fn long_constant_loops_make_the_trips_that_they_state() {
    let loops = [
        ("for (var i = 0u; i < 10000u; i++) { x++; }", 10_000),
        ("for (var i = 3u; i <= 30003u; i += 3u) { x++; }", 10_001),
        ("for (var i = -9000; i < 9001; i += 2) { x++; }", 9001),
        ("for (var i = 9000u; i < 20u; i++) { x++; }", 0),
        ("for (var i = 0u; i < 9000u; i++) { if i % 3u == 0u { continue; } x++; }", 6000),
        ("for (var i = 0u; i < 9000u; i++) { switch i % 3u { case 0u { break; } default { x++; } } }", 6000),
        ("for (var i = 0u; i < 90u; i++) { for (var j = 0u; j < 100u; j++) { x++; } }", 9000),
        ("for (var i = 0u; i < 90u; i++) { for (var j = 0u; j < i; j++) { x++; } }", 4005),
        ("for (var i = -2; i < 90; i++) { for (var j = i + 1; j <= 80; j++) { x++; } }", 3403),
        ("for (var i = 1u; i < min(big, 50u); i++) { x += i; }", 3),
        ("for (var i = 0; i < 40; i++) { for (var j = 0; j < (i - 30) % 8; j++) { x++; } }", 29),
        ("for (var i = 0u; i < 40u; i++) { for (var j = i / 2u; j < ((i - 30u) & 15u); j++) { x++; } }", 78),
        ("var i = 5; for (; i < 900; i++) { if i == 40 { break; } } x += u32(i);", 40),
        ("var i = big; for (; i < 2u * big; i++) { x++; } x += i;", 9),
        // Three of these could not be paid for in full.
        ("for (var i = 0u; i < 4000000u; i++) { if i == 7u { break; } x++; }", 7),
    ];
    with_device(async |device| {
        for (inner, trips) in loops {
            assert_eq!(job(inner, 3, 2).run(&device, 2).await.unwrap(), [3 + trips; 2], "{inner}");
            let repeated = job(&format!("for (var n = 0u; n < big; n++) {{ {inner} }}"), 3, 2);
            assert_eq!(repeated.run(&device, 2).await.unwrap(), [3 + 3 * trips; 2], "{inner}");
        }
    });
}

#[test]
fn a_loop_of_a_million_trips_is_not_cut_short_in_silence() {
    with_device(async |device| {
        let expected = (0..1_000_000u32).fold(1_000_000u32, |x, trip| x.wrapping_mul(3).wrapping_add(trip));
        let outcome = job("for (var i = 0u; i < big; i++) { x = x * 3u + i; }", 1_000_000, 1).run(&device, 1).await;
        match outcome {
            Err(PieceError::Refused(error)) if device.info().is_software => assert!(error.message.contains("65,535")),
            outcome => assert_eq!(outcome.unwrap(), [expected]),
        }
    });
}
