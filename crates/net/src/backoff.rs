//! Pauses between retries.

use std::time::Duration;

use tabswarm_platform::random_bytes;

const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Pauses that double up to a limit. Each is cut by up to half at random, so that a crowd does not return at once.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: FIRST_PAUSE, longest }
    }

    pub fn next_pause(&mut self) -> Duration {
        let [chance] = random_bytes();
        let pause = self.next * (256 + u32::from(chance)) / 512;
        self.next = self.longest.min(self.next * 2);
        pause
    }

    pub fn reset(&mut self) {
        self.next = FIRST_PAUSE;
    }
}
