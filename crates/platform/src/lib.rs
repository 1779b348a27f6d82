//! Clock, timers, tasks and randomness, alike in a tab and in a native process.
