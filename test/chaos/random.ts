import { createHash } from 'node:crypto';

/** Each item, as many times as its weight says. */
export const byWeight = <T extends { weight: number }>(items: readonly T[]): T[] =>
  items.flatMap((item) => Array<T>(item.weight).fill(item));

/** A repeatable stream of choices. Streams with different names do not disturb each other. */
export class Random {
  private draws = 0;

  constructor(
    private readonly seed: number,
    private readonly stream: string,
  ) {}

  below(limit: number): number {
    return createHash('sha256').update(`${this.seed}/${this.stream}/${this.draws++}`).digest().readUInt32BE() % limit;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)]!;
  }

  weighted<T extends { weight: number }>(items: readonly T[]): T {
    return this.pick(byWeight(items));
  }

  shuffled<T>(items: readonly T[]): T[] {
    const rest = [...items];
    return items.flatMap(() => rest.splice(this.below(rest.length), 1));
  }
}
