import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { packagePath } from '../../src/util/package-root.js';
import { until } from '../support/api.js';
import type { Scene } from '../support/scene.js';

export const MAIN = packagePath('dist', 'cli', 'main.js');

interface Options {
  env?: Record<string, string>;
  input?: string | Buffer;
}

/** Starts a program that can reach no cluster but those it is given. */
export function start(program: string, args: string[], { env, input }: Options = {}) {
  const child = spawn(program, args, {
    env: { PATH: process.env.PATH, KUBECONFIG: packagePath('no-such-kubeconfig'), ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin.on('error', () => undefined).end(input);
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (output.stdout += chunk));
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  const ended = once(child, 'close').then(([code]) => ({ code, ...output }));
  const prints = (pattern: RegExp) =>
    until(() => pattern.test(output.stdout)).catch(() => {
      throw new Error(`Nothing like ${pattern} in:\n${output.stdout}${output.stderr}`);
    });
  return { child, output, ended, prints };
}

export const bindery = (args: string[], options?: Options) => start(process.execPath, [MAIN, ...args], options);

/** The built command, pointed at the scene's servers. A flag in `args` outranks that. */
export function binderyOn({ wds, its }: Scene, args: string[], options: Options = {}) {
  const env = { KUBECONFIG: wds.kubeconfig, ...(its === wds ? {} : { BINDERY_ITS_KUBECONFIG: its.kubeconfig }) };
  return bindery(args, { ...options, env: { ...env, ...options.env } });
}

export function tempDir() {
  const path = mkdtempSync(join(tmpdir(), 'bindery-cli-'));
  onTestFinished(() => rmSync(path, { recursive: true }));
  return path;
}
