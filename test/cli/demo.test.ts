import { execFileSync, execSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { ensureBinaries, findBinary } from '../../src/tools/sandbox/binaries.js';
import { packagePath } from '../../src/util/package-root.js';
import { eventually, until } from '../support/eventually.js';
import { MAIN } from './command.js';

const STARTED_MS = 100_000;

// Or the demo would install it, and report that on stderr.
beforeAll(() => ensureBinaries(['redis-server', 'kubectl']).then(() => undefined));

/** Everything that the demo starts names its temporary folder on its command line. */
function demo(args: string[], env: object = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'demo-test-'));
  const child = spawn(process.execPath, [MAIN, 'demo', ...args], {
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
    'Both members are available',
    'Both members have "Hello again"',
    'Both members have "Still here", counting from the kill',
    'Both members have the application',
    'The CombinedStatus has a row for each member',
    'The CombinedStatus shows that paris has caught up',
    'The CombinedStatus shows which member is short',
    'The Service is gone from both members',
    "The hub's Deployment has the lower count",
    "The hub's Deployment is rolled out",
    'The policy is Ready',
    'The release is rolled back',
    'What the members run is the stable revision',
    'With the image mended on the hub, the next revision passes both stages',
    'berlin has "Hello again" back',
    'berlin has nginx:1.28 back',
    'berlin, the canary, has nginx:broken',
    'paris has the Deployment again',
  ]);
  for (const member of ['berlin', 'paris']) {
    const holdings = [...stdout.matchAll(new RegExp(`${member} +(Namespace.*)`, 'g'))].map(([, kinds]) => kinds);
    expect(holdings).toEqual(['Namespace, ConfigMap, Deployment, Service', 'Namespace, ConfigMap, Deployment']);
  }
  expect(stdout).toMatch(/rollup +2 up to date, 0 pending, 0 failing, 0 unreachable/);
  expect(stdout).toContain('the demo itself writes');
  expect(stdout).toMatch(/RolledBack: Revision web-2-\w+ stopped at stage canary: cluster berlin failed: deployments/);
  expect(stdout).toMatch(/hub +nginx:broken\n +berlin +nginx:1.28\n +paris +nginx:1.28\n/);
  const statuses = stdout.matchAll(/web +(\d) of 2 available\n.*\n +cluster +available +wanted\n(.*\n.*)/g);
  expect([...statuses].map(([, onHub, rows]) => `${onHub}${rows}`.replace(/\s+/g, ' '))).toEqual([
    '1 berlin 2 2 paris 1 2',
    '2 berlin 2 2 paris 2 2',
  ]);
  const [before, after] = stdout.split(/(?=kill -9)/);
  const owner = (text = '') => /(replica-\d) +\d+ of 256 shards, with the policy web/.exec(text)?.[1];
  expect(before?.match(/ 8[56] of 256 shards/g)).toHaveLength(3);
  expect(after?.match(/ 128 of 256 shards/g)).toHaveLength(2);
  expect(after).toContain(`kill -9 ${owner(before)}`);
  expect(owner(after)).toBeDefined();
  expect(owner(after)).not.toBe(owner(before));
  expect(stdout).not.toContain('\u001b');
  await leavesNothing();
});

test('--keep prints kubeconfigs and commands that work, outlasts a replica, and leaves nothing at Ctrl-C', async () => {
  const { output, processes, ended, pressCtrlC, leavesNothing } = demo(['--keep']);
  await until(() => output.stdout.includes('Press Ctrl-C'), STARTED_MS);
  const printed = (start: string) => output.stdout.match(new RegExp(`(?<=^ +)${start} .*`, 'gm')) ?? [];
  const HOME = mkdtempSync(join(tmpdir(), 'demo-home-'));
  onTestFinished(() => rmSync(HOME, { recursive: true }));
  const env = { HOME, PATH: dirname(findBinary('kubectl')!) + delimiter + process.env.PATH };
  const shell = (line: string) =>
    execSync([...printed('export'), line].join('\n'), { env, encoding: 'utf8', stdio: 'pipe' });
  const onMember = (member: string, object: string, field: string) =>
    shell(`kubectl --kubeconfig="$${member}" -n web get ${object} -o jsonpath={.metadata.${field}}`);

  expect(printed('export')).toHaveLength(3);
  const deployment = onMember('PARIS', 'deployment/web', 'uid');
  expect(printed('kubectl').map(shell)).toEqual([
    expect.stringMatching(/\/berlin [^]*\/paris [^]*bindingpolicy.*\/web /),
    expect.stringMatching(/^berlin +web-wds1-0 [^]*^paris +web-wds1-0 /m),
    expect.stringMatching(/^web +2\/2 /m),
    expect.stringMatching(/kind: CombinedStatus[^]*string: berlin[^]*string: paris/),
    expect.stringContaining('service/web configured'),
    expect.stringMatching(/configmap\/web [^]*deployment.apps\/web /),
    expect.stringContaining('"web" deleted'),
    // The repair may not have come yet.
    expect.stringMatching(/^web |^$/m),
  ]);
  await eventually(() => expect(onMember('PARIS', 'deployment/web', 'uid')).not.toBe(deployment));
  await eventually(() => expect(onMember('BERLIN', 'service/web', 'name')).toBe('web'));
  const actors = await until(() => /node .* actors --inspect-url=.*/.exec(output.stdout)?.[0]);
  expect(execSync(actors, { cwd: packagePath(), encoding: 'utf8' })).toMatch(/^policy +web +replica-\d /m);
  for (const name of ['etcd', 'kube-apiserver', '--wds-kubeconfig']) expect(processes().join()).toContain(name);

  const replica = processes().find((line) => line.includes('--replica-id') && !line.includes('/bin/sh'));
  process.kill(parseInt(replica!), 'SIGTERM');
  await until(() => /replica-\d has ended\. Its shards go to replica-\d\./.test(output.stdout));
  shell('kubectl -n web label configmap web still=served');
  await eventually(() => expect(onMember('BERLIN', 'configmap/web', 'labels.still')).toBe('served'));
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

test('without redis-server the demo runs one replica and says so, and fails with the cause if that dies', async () => {
  const bin = mkdtempSync(join(tmpdir(), 'demo-bin-'));
  onTestFinished(() => rmSync(bin, { recursive: true }));
  for (const name of ['etcd', 'kube-apiserver'] as const) symlinkSync(findBinary(name)!, join(bin, name));
  // With --keep it cannot have ended by the time of the kill.
  const { output, processes, ended, leavesNothing } = demo(['--keep'], {
    PATH: bin,
    KUBEBUILDER_ASSETS: bin,
    XDG_CACHE_HOME: bin,
  });
  await until(() => output.stdout.includes('Still running'), STARTED_MS);
  expect(output.stdout).toMatch(/Running one replica.*Cannot find redis-server/);
  expect(output.stdout).not.toContain('kill -9');
  const controller = processes().find((line) => line.trim().replace(/^\d+ /, '').startsWith(process.execPath));
  process.kill(parseInt(controller!), 'SIGKILL');
  expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining('bindery run was ended by SIGKILL') });
  await leavesNothing();
});
