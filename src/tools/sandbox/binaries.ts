import { existsSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { findIn, searchPath } from '../../util/programs.js';
import { Child } from './child.js';
import { ENVTEST_BINARIES, installRelease, officialEnvtest, type Release } from './release.js';
import { TempDir } from './temp-dir.js';

const CONDA_PACKAGES = {
  'kube-apiserver': 'kubernetes-server=1.34',
  'kube-controller-manager': 'kubernetes-server=1.34',
  kubectl: 'kubernetes-client=1.34',
  etcd: 'etcd',
  'redis-server': 'redis-server',
  helm: 'kubernetes-helm',
} as const;
const PROGRESS_EVERY_MS = 5_000;

export type BinaryName = keyof typeof CONDA_PACKAGES;

export interface BinaryOptions {
  /** Hears a line for each step of an installation. The default writes to stderr. */
  onProgress?: (line: string) => void;
  env?: NodeJS.ProcessEnv;
  /** What to download, in place of the envtest release, on a machine without conda. */
  release?: Release;
}

/** Looks in KUBEBUILDER_ASSETS, then on PATH, then in the cache. Installs nothing. */
export function findBinary(name: BinaryName, env: NodeJS.ProcessEnv = process.env): string | undefined {
  return findIn([env.KUBEBUILDER_ASSETS, ...searchPath(env), join(cacheDir(env), 'bin')], name);
}

/** The path of each program, after installing into the cache those that are not found. */
export async function ensureBinaries<Name extends BinaryName>(
  names: readonly Name[],
  options: BinaryOptions = {},
): Promise<Record<Name, string>> {
  const missing = names.filter((name) => !findBinary(name, options.env));
  if (missing.length > 0) await install(missing, options);
  const entries = names.map((name) => {
    const path = findBinary(name, options.env);
    if (!path) throw new Error(`The installation did not provide ${name}. ${remedy([name])}`);
    return [name, path];
  });
  return Object.fromEntries(entries) as Record<Name, string>;
}

/** Each installation fills a folder of its own and then links to it, so two at once never see half of the other's. */
async function install(names: BinaryName[], options: BinaryOptions): Promise<void> {
  const { env = process.env, release, onProgress = console.error } = options;
  const conda = findConda(env);
  const unavailable = conda ? [] : names.filter((name) => !(release?.programs ?? ENVTEST_BINARIES).includes(name));
  if (unavailable.length > 0) {
    throw new Error(`Cannot find ${unavailable.join(', ')}, nor micromamba, mamba or conda. ${remedy(unavailable)}`);
  }

  const links = join(cacheDir(env), 'bin');
  mkdirSync(links, { recursive: true });
  onProgress(`Installing ${names.join(', ')} into ${cacheDir(env)} (needed once)`);
  const target = new TempDir('install-', cacheDir(env));
  try {
    const packages = [...new Set(names.map((name) => CONDA_PACKAGES[name]))];
    const bin = conda
      ? await installWithConda(conda, packages, target.path, env, onProgress)
      : await installRelease(release ?? officialEnvtest(), target.path, onProgress);
    const linked = Object.keys(CONDA_PACKAGES).filter((name) => link(join(bin, name), join(links, name)));
    if (linked.length > 0) target.keep();
    else await target.remove();
  } catch (cause) {
    await target.remove();
    const reason = cause instanceof Error ? cause.message : String(cause);
    throw new Error(`Cannot install ${names.join(', ')}: ${reason}\n${remedy(names)}`, { cause });
  }
}

export function findConda(env: NodeJS.ProcessEnv): string | undefined {
  return ['micromamba', 'mamba', 'conda'].map((tool) => findIn(searchPath(env), tool)).find(Boolean);
}

/** Installs conda-forge packages under `dir` with micromamba, mamba or conda. Returns the folder of programs. */
async function installWithConda(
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

/** False if there is no such program, or another installation linked its own first. */
function link(program: string, path: string): boolean {
  if (!existsSync(program) || existsSync(path)) return false;
  // A link whose installation was deleted by hand.
  rmSync(path, { force: true });
  try {
    symlinkSync(program, path);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw error;
  }
}

function remedy(names: string[]): string {
  return `Put ${names.join(', ')} on PATH or in the folder that KUBEBUILDER_ASSETS names.`;
}

export function cacheDir(env: NodeJS.ProcessEnv): string {
  return resolve(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'bindery');
}
