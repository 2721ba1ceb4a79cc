import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { findIn, searchPath } from '../../util/programs.js';
import { Child } from './child.js';

const PROGRESS_EVERY_MS = 5_000;

export function findConda(env: NodeJS.ProcessEnv): string | undefined {
  return ['micromamba', 'mamba', 'conda'].map((tool) => findIn(searchPath(env), tool)).find(Boolean);
}

/** Installs conda-forge packages under `dir` with micromamba, mamba or conda. Returns the folder of programs. */
export async function installWithConda(
  tool: string,
  packages: readonly string[],
  dir: string,
  env: NodeJS.ProcessEnv,
  onProgress: (line: string) => void,
): Promise<string> {
  const prefix = join(dir, 'env');
  // A download cache of its own, so that two installations at once share nothing.
  const downloads = join(dir, 'downloads');
  const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', ...packages];

  onProgress(`  ${basename(tool)} is fetching ${packages.join(', ')} from conda-forge`);
  const startedAt = Date.now();
  const elapsed = (): string => `${Math.round((Date.now() - startedAt) / 1000)} s`;
  const ticker = setInterval(() => onProgress(`  still installing (${elapsed()})`), PROGRESS_EVERY_MS);
  try {
    await new Child(tool, args, join(dir, 'install.log'), { ...env, CONDA_PKGS_DIRS: downloads }).succeeded();
  } finally {
    clearInterval(ticker);
  }
  await rm(downloads, { recursive: true, force: true });
  onProgress(`  installed in ${elapsed()}`);
  return join(prefix, 'bin');
}
