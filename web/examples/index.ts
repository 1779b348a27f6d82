import type { Example } from "./example.js";
import { primes } from "./primes.js";

export { type Answer, type Example, type Size, sizeFor } from "./example.js";
export { primes };

/** The first is the default job. */
export const examples: readonly [Example, ...Example[]] = [primes];
