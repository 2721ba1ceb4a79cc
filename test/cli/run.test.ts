import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Command } from 'commander';
import { describe, expect, onTestFinished, test } from 'vitest';
import { controllerOptions, runFlags, type RunFlags } from '../../cli/run-flags.js';
import { packagePath } from '../../src/package-root.js';
import { eventually, until } from '../support/api.js';
import { FaultProxy } from '../support/proxy.js';
import { useCluster } from '../support/servers.js';

// So that no test reaches the developer's own cluster or ports.
const ISOLATED = {
  KUBECONFIG: packagePath('no-such-kubeconfig'),
  BINDERY_WDS_KUBECONFIG: packagePath('no-such-kubeconfig'),
  BINDERY_HEALTH_PROBE_BIND_ADDRESS: '127.0.0.1:0',
  BINDERY_METRICS_BIND_ADDRESS: '127.0.0.1:0',
};

function bindery(args: string[], env: object = {}) {
  const child = spawn(process.execPath, ['--import', 'tsx', 'cli/main.ts', ...args], {
    cwd: packagePath(),
    env: { PATH: process.env.PATH, ...ISOLATED, ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (output.stdout += chunk));
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  const ended = once(child, 'close').then(([code]) => ({ code, ...output }));
  const get = async (path: string) => {
    const address = await until(() => new RegExp(`"address":"([^"]+)".*${path}`).exec(output.stderr)?.[1]);
    const response = await fetch(`http://${address}${path}`);
    return { status: response.status, text: await response.text() };
  };
  return { child, ended, get };
}

test.each([
  [[], undefined],
  [['--its-context=i'], { path: 'w', context: 'i' }],
  [['--its-kubeconfig=i'], { path: 'i' }],
])('with %j the ITS is %j', (args, its) => {
  const command = new Command();
  for (const option of runFlags()) command.addOption(option);
  command.parse(['--wds-kubeconfig=w', '--wds-context=c', ...args], { from: 'user' });
  expect(controllerOptions(command.opts<RunFlags>()).its).toEqual(its);
});

test('--help names every variable without loading the controller or the Kubernetes client', async () => {
  const { code, stdout, stderr } = await bindery(['run', '--help'], { NODE_DEBUG: 'esm' }).ended;
  expect(code).toBe(0);
  expect(stdout.match(/BINDERY_\w+/g)).toHaveLength(runFlags().length);
  const loaded = ['cli/run-flags', 'cluster/controller', '@kubernetes/'].filter((name) => stderr.includes(name));
  expect(loaded).toEqual(['cli/run-flags']);
});

test.each([
  ['an unknown flag', ['--wds-nme=a'], {}, 'Did you mean --wds-name?'],
  ['a value with control characters', ['--max-num-wrapped=1\n\u001b[2J'], {}, '1\\n\\u001b[2J'],
  ['a bad variable', [], { BINDERY_ADOPT: 'maybe' }, 'BINDERY_ADOPT'],
  ['a bad WDS name', ['--wds-name=Not A Name'], {}, 'Not A Name'],
  ['a missing kubeconfig, beside an empty variable,', [], { BINDERY_ADOPT: '' }, 'no-such-kubeconfig'],
])('%s gives one line and a failure', async (_what, args, env, text) => {
  const { code, stdout, stderr } = await bindery(['run', ...args], env).ended;
  expect(stderr).toMatch(/^bindery: .*\n$/);
  expect(stderr).toContain(text);
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
});

describe('on a real server', () => {
  const hub = useCluster();

  test('it says why it is not ready, and stops on SIGINT while it waits', async () => {
    const proxy = await FaultProxy.start(hub.server);
    onTestFinished(() => proxy.close());
    proxy.answer((request) => request.isWrite, 403);
    const { child, ended, get } = bindery(['run', `--wds-kubeconfig=${proxy.kubeconfig}`]);
    await eventually(async () =>
      expect(await get('/readyz')).toEqual({ status: 503, text: expect.stringContaining('bindings.control') }),
    );
    expect((await get('/healthz')).status).toBe(200);
    child.kill('SIGINT');
    expect((await ended).code).toBe(0);
  });

  test('it becomes ready, serves metrics, logs JSON and stops on SIGTERM', async () => {
    const { child, ended, get } = bindery(['run', `--wds-kubeconfig=${hub.kubeconfig}`]);
    await until(async () => (await get('/readyz')).status === 200);
    expect((await get('/metrics')).text).toContain('# TYPE');
    child.kill('SIGTERM');
    const { code, stdout, stderr } = await ended;
    expect({ code, stdout }).toEqual({ code: 0, stdout: '' });
    for (const line of stderr.trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('level');
  });
});
