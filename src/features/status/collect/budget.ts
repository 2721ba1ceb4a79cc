// Evaluation is synchronous, so one meter serves every collector.

/** For all of one row's expressions together. A step is about the work of one operator. */
const MAX_STEPS = 30_000;
export const CHARACTERS_PER_STEP = 16;

const EXHAUSTED = new Error(
  `the collector needs more than ${MAX_STEPS} steps for this cluster. Use fewer nested loops, or less data`,
);
let stepsLeft = 0;

export function withBudget<T>(work: () => T): T {
  const { stackTraceLimit } = Error;
  // A CEL error is an ordinary value that a loop can make thousands of, and the stack is most of its cost.
  Error.stackTraceLimit = 0;
  stepsLeft = MAX_STEPS;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Throws once the budget is spent, and at each call after that. */
export function spend(steps: number): void {
  stepsLeft -= steps;
  if (stepsLeft < 0) throw EXHAUSTED;
}
