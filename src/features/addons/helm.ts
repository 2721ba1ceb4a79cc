import { spawn } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { messageOf } from '../../kube/errors.js';
import { findIn, searchPath } from '../../util/programs.js';
import { quote } from '../../util/text.js';
import { Failure } from './failures.js';

export const MAX_OUTPUT_MIB = 16;
const MAX_STDERR_BYTES = 64 * 1024;

export interface HelmSettings {
  /** The default is the `helm` on PATH. */
  readonly helmPath?: string | undefined;
  /** For one run of helm. */
  readonly timeoutMs: number;
}

export interface Run {
  /** Paths are relative to the private folder. */
  readonly args: readonly string[];
  readonly files: Readonly<Record<string, Uint8Array | string>>;
  readonly stdin?: string;
  /** Names of this process's variables that helm may see. */
  readonly inherit?: readonly string[];
  readonly signal: AbortSignal | undefined;
}

export type Outcome =
  | { readonly type: 'done'; readonly stdout: Buffer }
  | { readonly type: 'failed'; readonly stderr: string }
  | { readonly type: 'tooSlow' | 'tooLarge' };

/** Runs helm in a folder that only this user can read, and removes that once `finish` has looked at it. */
export async function runHelm<T>(
  settings: HelmSettings,
  run: Run,
  finish: (outcome: Outcome, dir: string) => T | Promise<T>,
): Promise<T> {
  run.signal?.throwIfAborted();
  const program = settings.helmPath ? resolve(settings.helmPath) : findIn(searchPath(process.env), 'helm');
  if (!program) throw new Failure('HelmUnavailable', "helm is not on Bindery's PATH; install it there");
  const dir = await mkdtemp(join(tmpdir(), 'bindery-helm-')).catch(unwritable);
  try {
    for (const [name, bytes] of Object.entries(run.files)) await writeFile(join(dir, name), bytes).catch(unwritable);
    run.signal?.throwIfAborted();
    const outcome = await execute(program, dir, run, settings.timeoutMs);
    run.signal?.throwIfAborted();
    return await finish(outcome, dir);
  } finally {
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
  }
}

function unwritable(error: unknown): never {
  throw new Failure('HelmUnavailable', `helm has no folder to work in (${messageOf(error)}); make TMPDIR writable`);
}

/** Settles only when the process is gone. */
function execute(program: string, dir: string, run: Run, timeoutMs: number): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, run.args, { cwd: dir, env: environment(dir, run.inherit) });
    const stdout: Buffer[] = [];
    let [size, stderr] = [0, ''];
    let cutShort: Outcome | undefined;
    const kill = (): void => {
      child.kill('SIGKILL');
      // If the program is a wrapper, its own child may still hold the pipes.
      child.stdout.destroy();
      child.stderr.destroy();
    };
    const stop = (type: 'tooSlow' | 'tooLarge'): void => {
      cutShort ??= { type };
      kill();
    };
    child.on('error', ({ code }: NodeJS.ErrnoException) => {
      reject(new Failure('HelmUnavailable', `${quote(program)} cannot be run (${code}); install helm there`));
    });
    const timer = setTimeout(() => stop('tooSlow'), timeoutMs);
    run.signal?.addEventListener('abort', kill);
    child.on('close', (code) => {
      clearTimeout(timer);
      run.signal?.removeEventListener('abort', kill);
      resolve(cutShort ?? (code === 0 ? { type: 'done', stdout: Buffer.concat(stdout) } : { type: 'failed', stderr }));
    });
    child.stdout.on('data', (chunk: Buffer) => {
      if ((size += chunk.length) > MAX_OUTPUT_MIB * 2 ** 20) stop('tooLarge');
      else stdout.push(chunk);
    });
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      stderr += text.slice(0, MAX_STDERR_BYTES - stderr.length);
    });
    // Helm may end before it has read its input; the exit code tells why.
    child.stdin.on('error', () => undefined).end(run.stdin);
  });
}

/** With no PATH, helm finds no credential helper. */
function environment(dir: string, inherit: readonly string[] = []): NodeJS.ProcessEnv {
  return {
    ...Object.fromEntries(inherit.map((name) => [name, process.env[name]])),
    HOME: dir,
    TMPDIR: dir,
    KUBECONFIG: join(dir, 'no-kubeconfig'),
    HELM_CACHE_HOME: join(dir, 'cache'),
    HELM_CONFIG_HOME: join(dir, 'config'),
    HELM_DATA_HOME: join(dir, 'data'),
  };
}
