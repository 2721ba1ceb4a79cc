import { Random } from '../chaos/random.js';

/** Text that JSON, YAML, Go or a template could each read in their own way. */
const TEXTS = [
  'plain',
  'other',
  '',
  'a\u0085b',
  'a\u2028b\u2029c',
  '\ufeffmark',
  'del\u007f c1\u009f',
  'nul\u0000 esc\u001b',
  '\ufffe\uffff\ufffd',
  '😀 e\u0301 \u202eright',
  'line\r\nline\n\n',
  ' \tpadded\u00a0 ',
  '<a href="x">&amp;</a>',
  '\\u0041 \\n \\/ \\',
  '{{ .clusterName }} $(A) ${B}',
  '--- # key: [*a, &b]',
  'null',
  'no',
  '0755',
  '1e3',
  '2001-01-01',
  'word '.repeat(250),
];

/**
 * The choices that make one object. Each has a name and a stream of its own, so that an edit can make a few of them
 * again and leave the rest of the object as it was.
 */
export class Choices {
  /** The names that have been asked for. */
  readonly asked = new Set<string>();

  constructor(
    private readonly seed: number,
    private readonly stream: string,
    private readonly rounds: Readonly<Record<string, number>> = {},
  ) {}

  again(names: readonly string[], round: number): Choices {
    const changed = Object.fromEntries(names.map((name) => [name, round]));
    return new Choices(this.seed, this.stream, { ...this.rounds, ...changed });
  }

  pick<T>(name: string, options: readonly T[]): T {
    return this.random(name).pick(options);
  }

  /** One of the options, one time in `odds`, and otherwise undefined. */
  maybe<T>(name: string, options: readonly T[], odds = 3): T | undefined {
    const random = this.random(name);
    return random.below(odds) === 0 ? random.pick(options) : undefined;
  }

  text(name: string): string {
    return this.pick(name, TEXTS);
  }

  /** About half of the items, in any order. Each is made only if it is chosen. Undefined in place of an empty list. */
  some<T>(name: string, items: readonly (() => T)[]): T[] | undefined {
    const chosen = items.filter((_, index) => this.pick(`${name}.${index}`, [true, false]));
    if (chosen.length === 0) return undefined;
    return (chosen.length > 1 ? this.random(`${name}.order`).shuffled(chosen) : chosen).map((make) => make());
  }

  /** Now and then, the list with a second item that has the key of its first. */
  repeating<T>(name: string, list: T[] | undefined, twin: (first: T) => T): T[] | undefined {
    return list && this.maybe(`${name}.repeats`, [true], 5) ? [...list, twin(list[0]!)] : list;
  }

  /** Some of the keys, each with awkward text. */
  texts(name: string, keys: readonly string[]): Record<string, string> | undefined {
    const chosen = keys.filter((key) => this.pick(`${name}.has.${key}`, [true, false]));
    return chosen.length > 0 ? Object.fromEntries(chosen.map((key) => [key, this.text(`${name}.${key}`)])) : undefined;
  }

  private random(name: string): Random {
    this.asked.add(name);
    return new Random(this.seed, `${this.stream}/${name}/${this.rounds[name] ?? 0}`);
  }
}
