//! Whether two devices' results for one output differ only by rounding.

use std::cmp::Ordering;

use tabswarm_protocol::{OutputKind, ReduceOp, Scalar};

use crate::{
    Tolerance,
    lanes::{is_float, number, word},
    outputs::{Output, Section},
};

/// Below this many values the allowed outliers are rounded down. A lone total could otherwise never fail.
const FEW_VALUES: usize = 32;
/// Comparing this many takes about a millisecond.
const STEP_VALUES: usize = 1 << 16;

pub(crate) async fn agree(
    output: &Output,
    trusted: &Section<'_>,
    claimed: &Section<'_>,
    pause: &impl AsyncFn(),
) -> bool {
    if trusted.bytes == claimed.bytes {
        return true;
    }
    let Some(tolerance) = output.plan.tolerance else { return false };
    let mut tally = Tally { tolerance, written: 0, outliers: 0, has_stray_nan: false };
    match output.spec.kind {
        OutputKind::Append { .. } => tally.records(output, trusted.bytes, claimed.bytes),
        _ => tally.words(output, trusted, claimed, pause).await,
    }
    let allowed = tolerance.outliers * tally.written as f64;
    !tally.has_stray_nan && tally.outliers as f64 <= if tally.written < FEW_VALUES { allowed } else { allowed.ceil() }
}

struct Tally {
    tolerance: Tolerance,
    /// By the trusted device, so that a peer cannot buy itself more outliers.
    written: usize,
    outliers: usize,
    has_stray_nan: bool,
}

impl Tally {
    async fn words(&mut self, output: &Output, trusted: &Section<'_>, claimed: &Section<'_>, pause: &impl AsyncFn()) {
        let spans = trusted.runs().chain(claimed.runs()).map(|run| trusted.words_of(&run));
        let Some(span) = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else { return };
        // With 2-byte words a run may start or end inside an f32, so take whole pairs.
        let span = span.start & !1..span.end.next_multiple_of(2).min(output.words());
        let pristine = output.pristine(span.clone());
        let lay = async |section: &Section<'_>| {
            pause().await;
            section.laid_over(pristine.clone(), span.start)
        };
        let (trusted, claimed) = (lay(trusted).await, lay(claimed).await);

        if let OutputKind::Reduce { op: ReduceOp::Sum64, scalar } = output.spec.kind {
            let total =
                |bytes: &[u8]| if scalar == Scalar::I32 { word(bytes) as i64 as f64 } else { word(bytes) as f64 };
            for (trusted, claimed) in trusted.chunks(8).map(total).zip(claimed.chunks(8).map(total)) {
                self.count(trusted != 0.0, scalar, trusted, claimed);
            }
            return;
        }
        let start = span.start as usize * output.word_bytes();
        for (index, (offset, scalar)) in output.plan.lanes.starting_at(start).enumerate() {
            if index % STEP_VALUES == 0 {
                pause().await;
            }
            let at = offset - start..offset - start + scalar.size_bytes();
            let Some(before) = pristine.get(at.clone()) else { break };
            let (trusted, claimed) = (&trusted[at.clone()], &claimed[at]);
            self.count(trusted != before, scalar, number(scalar, trusted), number(scalar, claimed));
        }
    }

    /// Pairs the records off in order. Their integers say which item they describe, so those must be equal.
    fn records(&mut self, output: &Output, trusted: &[u8], claimed: &[u8]) {
        let record_bytes = output.word_bytes();
        let fits = |&(offset, scalar): &(usize, Scalar)| offset + scalar.size_bytes() <= record_bytes;
        let mut lanes: Vec<_> = output.plan.lanes.starting_at(0).take_while(fits).collect();
        lanes.sort_by_key(|&(_, scalar)| is_float(scalar));
        let fields = |a: &[u8], b: &[u8]| -> Vec<_> {
            lanes.iter().map(|&(at, scalar)| (scalar, number(scalar, &a[at..]), number(scalar, &b[at..]))).collect()
        };
        let order = |a: &[u8], b: &[u8]| {
            let by_lane =
                |&(at, scalar): &(usize, Scalar)| number(scalar, &a[at..]).total_cmp(&number(scalar, &b[at..]));
            lanes.iter().map(by_lane).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        };
        let [trusted, claimed] = [trusted, claimed].map(|records| {
            let mut sorted: Vec<_> = records.chunks_exact(record_bytes).collect();
            sorted.sort_unstable_by(|a, b| order(a, b));
            sorted
        });

        let (mut in_trusted, mut in_claimed, mut pairs) = (0, 0, 0);
        while let (Some(a), Some(b)) = (trusted.get(in_trusted), claimed.get(in_claimed)) {
            let is_same = |&(scalar, a, b): &(Scalar, f64, f64)| {
                if is_float(scalar) { self.is_close(scalar, a, b) } else { a == b }
            };
            if fields(a, b).iter().all(is_same) {
                (in_trusted, in_claimed, pairs) = (in_trusted + 1, in_claimed + 1, pairs + 1);
            } else if order(a, b).is_lt() {
                in_trusted += 1;
            } else {
                in_claimed += 1;
            }
        }
        let nans = |records: &[&[u8]]| {
            records
                .iter()
                .filter(|record| lanes.iter().any(|&(at, scalar)| number(scalar, &record[at..]).is_nan()))
                .count()
        };
        self.has_stray_nan = nans(&trusted) != nans(&claimed);
        self.written = trusted.len();
        self.outliers = trusted.len().max(claimed.len()) - pairs;
    }

    fn count(&mut self, is_written: bool, scalar: Scalar, trusted: f64, claimed: f64) {
        self.written += usize::from(is_written);
        self.outliers += usize::from(!self.is_close(scalar, trusted, claimed));
        self.has_stray_nan |= trusted.is_nan() != claimed.is_nan();
    }

    fn is_close(&self, scalar: Scalar, trusted: f64, claimed: f64) -> bool {
        if !trusted.is_finite() {
            return trusted == claimed || (trusted.is_nan() && claimed.is_nan());
        }
        // The least rounding error can move a texel's channel by one step.
        let step = if scalar == Scalar::U8 { 1.0 } else { 0.0 };
        (claimed - trusted).abs() <= (self.tolerance.abs + self.tolerance.rel * trusted.abs()).max(step)
    }
}
