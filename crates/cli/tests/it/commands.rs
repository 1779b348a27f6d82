use serde_json::json;

use crate::*;

#[test]
fn inspect_gives_each_array_and_its_sum() {
    let project = Project::new();
    project.write("points.csv", "Title\nx;y\n1,5;2\n3;nan\n");
    let shown = &project.run("inspect points.csv --columns x")[0];
    let array = &shown["arrays"][0];
    assert_eq!(
        json!([array["name"], array["shape"], array["dtype"], array["sum"]]),
        json!(["points", [2, 1], "f64", 4.5])
    );
    assert!(shown["notes"][0].as_str().unwrap().contains("Title"));
    assert_eq!(project.run("inspect points.csv")[0]["arrays"][0]["sum"], "NaN");
    project.assert_fails("inspect points.csv --dtype u32", 2, &["points.csv: line 3, column 1", "does not fit u32"]);
    project.assert_fails("inspect points.csv --max-bytes 20B", 2, &["limit of 20"]);
    project.assert_fails("inspect absent.csv", 2, &["absent.csv"]);
}

#[test]
fn text_from_a_file_cannot_command_the_terminal() {
    let project = Project::new();
    let output = project.write("a.csv", "\"\u{1b}[2J\nfake\",y\n1,2\n").command("inspect a.csv").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("[2J") && !text.contains('\u{1b}') && !text.contains("\nfake"), "{text:?}");
}

#[test]
fn devices_are_measured_and_filtered() {
    let project = Project::new();
    let devices = project.run("devices --device 0")[0]["devices"].clone();
    assert_eq!(devices.as_array().unwrap().len(), 1);
    assert!(devices[0]["gflops"].as_f64().unwrap() > 0.0);
    assert!(devices[0]["limits"]["storageBindingBytes"].as_u64().unwrap() >= 128 << 20);
    project.assert_fails("devices --device no-such-card", 3, &[devices[0]["name"].as_str().unwrap()]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_machine_without_a_gpu_is_told_what_to_install() {
    let project = Project::new();
    let events = without_gpu(project.command("devices")).expect_exit(3);
    assert!(last(&events, "error")["message"].as_str().unwrap().contains("driver"));
}

#[test]
fn completions_cover_every_command() {
    let script = String::from_utf8(Project::new().command("completions bash").output().unwrap().stdout).unwrap();
    assert!(["volunteer", "--min-devices", "--transpose-a", "--fresh"].iter().all(|word| script.contains(word)));
}

#[test]
fn a_damaged_link_is_refused_at_once() {
    Project::new().assert_fails("volunteer http://127.0.0.1:1/join#abc", 5, &["link"]);
}
