/** `message` never holds any of the template's text; `subject` does, and is withheld for a Secret. */
export class TemplateError extends Error {
  constructor(
    message: string,
    readonly subject?: string,
  ) {
    super(message);
  }
}

const MAX_STEPS = 100_000;
const MAX_DEPTH = 100;
const MAX_BYTES = 500 * 1024;
const BYTES_PER_STEP = 16;

/** What all the templates of one object may use together. It counts steps, not time, so that every replica agrees. */
export class Budget {
  private steps = 0;
  private depth = 0;
  private written = 0;

  /** Call for each unit of work, with the size of the text that it handles. */
  step(bytes = 0): void {
    requireSize(bytes);
    this.steps += 1 + bytes / BYTES_PER_STEP;
    if (this.steps > MAX_STEPS) throw new TemplateError(`the object's templates take more than ${MAX_STEPS} steps`);
  }

  write(bytes: number): void {
    requireSize((this.written += bytes));
  }

  nested<T>(work: () => T): T {
    if ((this.depth += 1) > MAX_DEPTH) throw new TemplateError(`the template nests more than ${MAX_DEPTH} deep`);
    const result = work();
    this.depth -= 1;
    return result;
  }
}

export function requireSize(bytes: number): void {
  if (bytes > MAX_BYTES) throw new TemplateError(`the object's templates make more than ${MAX_BYTES} bytes`);
}
