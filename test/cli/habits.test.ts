import { once } from 'node:events';
import { symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ensureBinaries } from '../../src/tools/sandbox/binaries.js';
import { bindery, MAIN, start, tempDir } from './command.js';

/** A PATH with the executables that the package installs. */
function installed() {
  const directory = tempDir();
  const bins = {
    bindery: MAIN,
    'kubectl-bindery': MAIN,
    'kubectl_complete-bindery': join(dirname(MAIN), 'kubectl-complete.js'),
  };
  for (const [name, target] of Object.entries(bins)) {
    const link = join(directory, `${name}.js`);
    symlinkSync(target, link);
    writeFileSync(join(directory, name), `#!/bin/sh\nexec "${process.execPath}" "${link}" "$@"\n`, { mode: 0o755 });
  }
  return { PATH: `${directory}:${process.env.PATH}`, HOME: directory };
}

test.each(['status', 'wait', 'explain', 'plan', 'rollout undo'])(
  '%s --help has examples, and loads no client',
  async (command) => {
    const { code, stdout, stderr } = await bindery([...command.split(' '), '--help'], { env: { NODE_DEBUG: 'esm' } })
      .ended;
    expect(code).toBe(0);
    expect(stdout).toContain(`Examples:\n  bindery ${command}`);
    expect(stderr).toContain('hub-commands.js');
    expect(stderr).not.toMatch(/kube\/client|hub\/hub|node_modules\/yaml/);
  },
);

test.each([
  [[], /required option '-f/],
  [['-f', 'x', '--frob'], /unknown option/],
  [['-f', 'x', '-o', 'xml'], /Allowed choices/],
  [['-f', 'no-such.yaml'], /no-such.yaml: the file does not exist/],
  [['-f', '-'], /no objects in -/],
  [['-f', 'k8s/examples/policy.yaml'], /Cannot use kubeconfig/],
])('plan %j exits with 2, never with the 1 that means changes', async (args, message) => {
  expect(await bindery(['plan', ...args]).ended).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});

test('actors -o json escapes the control characters that a terminal would obey', async () => {
  const page = { items: [{ name: 'a\u009b2J' }], partial: false, unreachable: [] };
  const server = createServer((_request, response) => response.end(JSON.stringify(page)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const url = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { stdout } = await bindery(['actors', '-o', 'json', `--inspect-url=${url}`]).ended;
  expect(stdout).not.toContain('\u009b');
  expect(JSON.parse(stdout)).toEqual(page);
});

test('kubectl runs and completes it as a plugin', async () => {
  const { kubectl } = await ensureBinaries(['kubectl']);
  const env = installed();
  const { stdout } = await start(kubectl, ['bindery', 'plan', '--help'], { env }).ended;
  expect(stdout).toMatch(/^Usage: kubectl bindery plan[^]*\n {2}kubectl bindery plan -f/);
  expect((await start(kubectl, ['__complete', 'bindery', 'ex'], { env }).ended).stdout).toBe('explain\n:4\n');
});

test.each([
  ['bindery pl', 'plan'],
  ['bindery hub u', 'up'],
  ['bindery hub up --data', '--data-dir'],
  ['bindery rollout re', 'resume retry'],
  ['bindery rollout status web --w', '--watch --wds-kubeconfig --wds-context --wds-name'],
  ['bindery wait web --ti', '--timeout'],
  ['bindery status -o ', 'table json yaml'],
  ['bindery status --output=j', 'json'],
  ['bindery plan -f ', ''],
  ['bindery wait ', ''],
])('bash completes "%s" to "%s"', async (line, words) => {
  const script = 'source <(bindery completion bash); COMP_LINE=$1; COMP_POINT=${#1}; _bindery; echo "${COMPREPLY[*]}"';
  expect(await start('bash', ['--norc', '-c', script, 'bash', line], { env: installed() }).ended).toEqual({
    code: 0,
    stdout: `${words}\n`,
    stderr: '',
  });
});

test('a closed pipe is no error', async () => {
  const { child, ended } = bindery(['completion', 'zsh']);
  child.stdout.destroy();
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
});
