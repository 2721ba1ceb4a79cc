import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { packagePath } from '../../src/package-root.js';
import { findBinary } from '../../src/sandbox/binaries.js';
import { eventually, until } from '../support/eventually.js';

const STARTED_MS = 100_000;

/** Everything that the demo starts names its temporary folder on its command line. */
function demo(args: string[], env: object = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'demo-test-'));
  const child = spawn(process.execPath, ['--import', 'tsx', 'cli/main.ts', 'demo', ...args], {
    cwd: packagePath(),
    env: { ...process.env, TMPDIR: dir, ...env },
    detached: true,
  });
  onTestFinished(() => {
    child.kill('SIGKILL');
    rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (chunk) => (output.stdout += chunk));
  child.stderr.setEncoding('utf8').on('data', (chunk) => (output.stderr += chunk));
  const processes = () =>
    execFileSync('ps', ['-Aww', '-o', 'pid=,args='], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.includes(dir));
  const files = () => readdirSync(dir).filter((name) => name.startsWith('bindery-'));
  return {
    output,
    processes,
    ended: once(child, 'close').then(([code, signal]) => ({ code, signal, ...output })),
    // To the whole process group, as a terminal does.
    pressCtrlC: () => process.kill(-child.pid!, 'SIGINT'),
    leavesNothing: () => eventually(() => expect([...processes(), ...files()]).toEqual([])),
  };
}

test("the demo tells its story in plain text and exits 0, whatever the user's own settings", async () => {
  const { ended, leavesNothing } = demo([], { BINDERY_ITS_KUBECONFIG: packagePath('no-such-kubeconfig') });
  const { code, stdout, stderr } = await ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect([...stdout.matchAll(/✓ (.*) \(\d+ ms\)/g)].map(([, text]) => text).sort()).toEqual([
    'Both mailboxes hold them as ManifestWorks',
    'The Binding lists 4 objects for berlin and paris',
    'The Binding lists tokyo',
    'The Service has left every mailbox',
    'The Service has left the Binding',
    'berlin and paris have "Hello again" in their mailboxes',
    "tokyo's mailbox holds all 4 objects",
  ]);
  expect(stdout).toMatch(/mailbox tokyo +\(empty\)\n[^]*mailbox tokyo +ConfigMap, Deployment, Namespace\n/);
  expect(stdout).not.toContain('\u001b');
  await leavesNothing();
});

test('--keep prints a kubeconfig that works, and Ctrl-C then leaves nothing behind', async () => {
  const { output, processes, ended, pressCtrlC, leavesNothing } = demo(['--keep']);
  const kubeconfig = await until(() => /export KUBECONFIG=(.*)\n/.exec(output.stdout)?.[1], STARTED_MS);
  const args = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${kubeconfig}.cache`, 'get', 'bp', '-o', 'name'];
  expect(execFileSync(findBinary('kubectl')!, args, { encoding: 'utf8' })).toMatch(/\/web\n$/);
  for (const name of ['etcd', 'kube-apiserver', '--wds-kubeconfig']) expect(processes().join()).toContain(name);
  pressCtrlC();
  expect((await ended).code).toBe(0);
  await leavesNothing();
});

test('Ctrl-C while the servers start leaves nothing behind', async () => {
  const { processes, ended, pressCtrlC, leavesNothing } = demo([]);
  await until(() => processes().join().includes('kube-apiserver'), STARTED_MS);
  pressCtrlC();
  expect((await ended).signal).toBe('SIGINT');
  await leavesNothing();
});

test('the demo fails, and says why, if its controller dies', async () => {
  // With --keep it cannot have ended by the time of the kill.
  const { output, processes, ended, leavesNothing } = demo(['--keep']);
  await until(() => output.stdout.includes('The hub is at'), STARTED_MS);
  const controller = processes().find((line) => line.trim().replace(/^\d+ /, '').startsWith(process.execPath));
  process.kill(parseInt(controller!), 'SIGKILL');
  expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining('bindery run was ended by SIGKILL') });
  await leavesNothing();
});
