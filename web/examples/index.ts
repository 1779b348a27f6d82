import { asian } from "./asian.js";
import { collatz } from "./collatz.js";
import type { Example } from "./example.js";
import { photons } from "./photons.js";
import { primes } from "./primes.js";
import { render } from "./render.js";

export { type Answer, type Example, type Size, sizeFor } from "./example.js";
export { asian, collatz, photons, primes, render };

/** The first is the default job. */
export const examples: readonly [Example, ...Example[]] = [primes, collatz, photons, asian, render];
export { digitAccuracy, trainDigits } from "./digits.js";
export { kMeansRound } from "./k-means.js";
