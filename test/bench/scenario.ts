import type { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import type { Finding } from './report.js';

export interface Options {
  samples: number;
  warmUp: number;
  restSeconds: number;
  unselected: number;
  rounds: number;
  /** In percent. */
  size: number;
  /** The peers' executables. */
  kubestellarManager?: string;
  kubestellarTransport?: string;
  ocmWork?: string;
  gardenerResourceManager?: string;
  /** Folders: of Karmada's programs, and of its source. */
  karmada?: string;
  karmadaSource?: string;
  /** A built checkout of another commit. */
  earlier?: string;
}

/** Throws if Bindery's result is wrong, however fast it came. */
export type Scenario = (sandbox: Sandbox, options: Options) => Promise<Finding[]>;

/** Samples two sides in turn, and swaps who goes first, so that drift and noise fall on both alike. */
export async function interleave<T>(options: Options, a: () => Promise<T>, b: () => Promise<T>): Promise<[T[], T[]]> {
  const sides = [a, b].map((take) => ({ take, samples: [] as T[] }));
  for (let round = -options.warmUp; round < options.samples; round++) {
    for (const { take, samples } of round % 2 === 0 ? sides : sides.toReversed()) {
      const sample = await take();
      if (round >= 0) samples.push(sample);
    }
  }
  return [sides[0]!.samples, sides[1]!.samples];
}

/** A count at the size that `--size` asks for. */
export const sized = ({ size }: Options, full: number) => Math.ceil((full * size) / 100);

/** One after another. */
export async function repeat<T>(count: number, take: () => Promise<T>): Promise<T[]> {
  const samples: T[] = [];
  while (samples.length < count) samples.push(await take());
  return samples;
}
