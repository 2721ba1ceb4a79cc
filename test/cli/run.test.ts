import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Command } from 'commander';
import { describe, expect, onTestFinished, test } from 'vitest';
import { controllerOptions, runFlags, type RunFlags } from '../../cli/run-flags.js';
import { reservePort } from '../../src/tools/sandbox/port.js';
import { packagePath } from '../../src/util/package-root.js';
import { eventually, until } from '../support/api.js';
import { FaultProxy } from '../support/proxy.js';
import { useCluster } from '../support/servers.js';
import { MAIN } from './command.js';

// So that no test reaches the developer's own cluster or ports.
const ISOLATED = {
  KUBECONFIG: packagePath('no-such-kubeconfig'),
  BINDERY_WDS_KUBECONFIG: packagePath('no-such-kubeconfig'),
  BINDERY_HEALTH_PROBE_BIND_ADDRESS: '127.0.0.1:0',
  BINDERY_METRICS_BIND_ADDRESS: '127.0.0.1:0',
  BINDERY_INSPECT_BIND_ADDRESS: '127.0.0.1:0',
};

function bindery(args: string[], env: object = {}) {
  const child = spawn(process.execPath, [MAIN, ...args], {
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

/** A loopback address that is kept free of listeners until the test ends. */
async function closedAddress() {
  const port = await reservePort();
  onTestFinished(() => port.release());
  return `127.0.0.1:${port.number}`;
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

test.each([
  [':0', {}],
  ['0.0.0.0:0', { BINDERY_INSPECT_TOKEN: ' \n' }],
])('inspection on %s with no token is refused before anything listens', async (address, env) => {
  const { code, stderr } = await bindery(['run', `--inspect-bind-address=${address}`], env).ended;
  // The kubeconfig is missing too, so this comes before even that is read.
  expect(stderr).toMatch(/^bindery: --inspect-bind-address is not a loopback address.*BINDERY_INSPECT_TOKEN.\n$/);
  expect(code).toBe(1);
});

test.each([
  ['a bad URL', ['--redis-url=redis://:ses/ame-sesame@127.0.0.1:port'], '--redis-url'],
  ['a URL with no scheme', ['--redis-url=:sesame@127.0.0.1'], 'not a Redis URL'],
  ['a misspelt URL flag', ['--redis-ulr=redis://:sesame@127.0.0.1'], "unknown option '--redis-ulr'"],
  ['a misspelt password flag', ["--redis-pasword=it's sesame"], "unknown option '--redis-pasword'"],
  ['a URL given to another flag', ['--lease-duration=redis://:sesame@127.0.0.1'], '--lease-duration'],
])('%s is refused without printing the password', async (_what, args, text) => {
  const { code, stdout, stderr } = await bindery(['run', ...args]).ended;
  expect(stderr).toContain(text);
  expect(stdout + stderr).not.toContain('sesame');
  expect(code).toBe(1);
});

test.each(['run', 'actors'])('%s --help shows no secret from the variables', async (command) => {
  const env = {
    BINDERY_REDIS_URL: 'redis://:sesame@127.0.0.1',
    BINDERY_REDIS_PASSWORD: 'sesame',
    BINDERY_INSPECT_TOKEN: 'sesame',
  };
  const { stdout, stderr } = await bindery([command, '--help'], env).ended;
  expect(stdout).toContain('BINDERY_INSPECT_TOKEN');
  expect(stdout + stderr).not.toContain('sesame');
});

test('bindery actors gives one line when no replica listens', async () => {
  const { code, stdout, stderr } = await bindery(['actors', `--inspect-url=${await closedAddress()}`]).ended;
  expect(stderr).toMatch(/^bindery: Cannot reach a replica at http:.*ECONNREFUSED.*--inspect-url.*\n$/);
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

  test('without its Redis it waits unready, says why, and never prints the password', async () => {
    const address = await closedAddress();
    const flags = [`--wds-kubeconfig=${hub.kubeconfig}`, `--redis-url=redis://user:sesame@${address}`];
    const { child, ended, get } = bindery(['run', ...flags, '--log-level=trace']);
    const why = `Cannot use Redis at redis://${address}: connect ECONNREFUSED ${address}`;
    await eventually(async () => expect(await get('/readyz')).toEqual({ status: 503, text: `${why}\n` }));
    expect((await get('/healthz')).status).toBe(200);
    child.kill('SIGTERM');
    const { code, stdout, stderr } = await ended;
    expect(stderr).toContain(why);
    expect(stdout + stderr).not.toContain('sesame');
    expect(code).toBe(0);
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
