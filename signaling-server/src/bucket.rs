//! The token bucket behind every rate and quota.

use std::time::{Duration, Instant};

pub struct Bucket {
    per_second: f64,
    capacity: f64,
    level: f64,
    filled_at: Instant,
}

impl Bucket {
    /// A full bucket that holds `capacity` and refills from empty in `period`.
    pub fn new(capacity: u64, period: Duration, now: Instant) -> Self {
        let capacity = capacity as f64;
        Self { per_second: capacity / period.as_secs_f64(), capacity, level: capacity, filled_at: now }
    }

    /// A rate that may be passed for as long as `burst`.
    pub fn with_rate(per_second: u64, burst: Duration, now: Instant) -> Self {
        Self::new(per_second.max(1).saturating_mul(burst.as_secs()), burst, now)
    }

    /// Takes `amount` if the bucket has it.
    pub fn try_take(&mut self, amount: usize, now: Instant) -> bool {
        self.refill(now);
        let has_enough = self.level >= amount as f64;
        if has_enough {
            self.level -= amount as f64;
        }
        has_enough
    }

    /// Takes `amount`, on credit if need be, and says how long the debt takes to repay.
    pub fn borrow(&mut self, amount: usize, now: Instant) -> Duration {
        self.refill(now);
        self.level -= amount as f64;
        Duration::from_secs_f64(if self.level < 0.0 { -self.level / self.per_second } else { 0.0 })
    }

    pub fn is_full(&mut self, now: Instant) -> bool {
        self.refill(now);
        self.level >= self.capacity
    }

    fn refill(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.filled_at);
        self.level = (self.level + elapsed.as_secs_f64() * self.per_second).min(self.capacity);
        self.filled_at += elapsed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_burst_is_free_and_the_rest_waits() {
        let start = Instant::now();
        let mut bucket = Bucket::with_rate(10, 2 * SECOND, start);
        assert_eq!(bucket.borrow(20, start), Duration::ZERO);
        assert_eq!(bucket.borrow(5, start), SECOND / 2);
        assert_eq!(bucket.borrow(5, start + SECOND), Duration::ZERO);
    }

    #[test]
    fn a_quota_comes_back_gradually_and_never_piles_up() {
        let start = Instant::now();
        let mut bucket = Bucket::new(100, 100 * SECOND, start);
        assert!(bucket.try_take(100, start));
        assert!(!bucket.try_take(11, start + 10 * SECOND));
        assert!(bucket.try_take(10, start + 10 * SECOND));
        assert!(bucket.is_full(start + 1000 * SECOND));
        assert!(!bucket.try_take(101, start + 1000 * SECOND));
    }
}
