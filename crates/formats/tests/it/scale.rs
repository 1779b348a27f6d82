use std::io::{self, Cursor, Read, Seek, SeekFrom};

use crate::*;

#[cfg(target_os = "linux")]
#[test]
fn a_gigabyte_of_npy_peaks_under_1_3_gigabytes() {
    const DATA_BYTES: u64 = 1_000_000_000;
    let header = npy(1, "<f4", false, "250000, 1000", &[]);
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&header).unwrap();
    file.set_len(header.len() as u64 + DATA_BYTES).unwrap();

    let contents = tabswarm_formats::read(file, "big.npy", &plain()).unwrap();
    assert_eq!(contents.arrays[0].bytes.len() as u64, DATA_BYTES);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_bytes = peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024;
    assert!(peak_bytes < 1_300_000_000, "{peak_bytes}");
}

struct Counting<'a>(Cursor<String>, &'a mut usize);

impl Read for Counting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|len| *self.1 += len)
    }
}

impl Seek for Counting<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

#[test]
fn a_table_is_read_twice_at_worst() {
    // Only the last row shows which mark is the decimal one.
    let text = format!("{:200};1\n", "1,234").repeat(20_000) + "0,5;2\n";
    let (len, mut read_bytes) = (text.len(), 0);
    let contents = tabswarm_formats::read(Counting(Cursor::new(text), &mut read_bytes), "a.csv", &plain()).unwrap();
    assert_eq!(contents.arrays[0].shape, [20_001, 2]);
    assert!(read_bytes < 2 * len + (2 << 20), "{read_bytes} of {len}");
}
