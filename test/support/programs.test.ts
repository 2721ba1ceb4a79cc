import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { findBinary, type BinaryName } from '../../src/tools/sandbox/binaries.js';
import { ENVTEST_BINARIES } from '../../src/tools/sandbox/release.js';
import { TempDir } from '../../src/tools/sandbox/temp-dir.js';
import { findChromium } from './chromium.js';
import { installPrograms } from './programs.js';

const HELM = '/helm-v4.2.0-linux-arm64.tar.gz';
const MANAGER = '/release/v1.34.1/bin/linux/arm64/kube-controller-manager';
const PROGRAMS: BinaryName[] = ['etcd', 'kube-apiserver', 'kubectl', 'kube-controller-manager', 'redis-server', 'helm'];

let temp: TempDir;
beforeEach(() => void (temp = new TempDir('bindery-test-')));
afterEach(() => temp.remove());

const at = (path: string) => join(temp.path, path);
const sum = (algorithm: string, data: Buffer) => createHash(algorithm).update(data).digest('hex');
const aptCalls = () => readFileSync(at('apt.log'), 'utf8').trim().split('\n');

function writeProgram(path: string, script = '') {
  mkdirSync(dirname(at(path)), { recursive: true });
  writeFileSync(at(path), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return readFileSync(at(path));
}

function archiveOf(folder: string, names: readonly string[]) {
  for (const name of names) writeProgram(`${folder}/${name}`, `echo ${name}`);
  return execFileSync('tar', ['-czf', '-', '-C', temp.path, folder]);
}

/** An apt-get that records its calls, and puts the programs of the packages that it is asked for on PATH. */
function giveApt() {
  writeProgram('debian/chromium');
  writeProgram('debian/redis-check-rdb', 'echo "${0##*/}"');
  const provide = (name: string, program: string) =>
    `case "$*" in *${name}*) /bin/cp '${at(`debian/${program}`)}' '${at('path')}';; esac`;
  const lines = [provide('chromium', 'chromium'), provide('redis-tools', 'redis-check-rdb')];
  writeProgram('path/apt-get', [`echo "$*" >> '${at('apt.log')}'`, ...lines].join('\n'));
}

/** A machine with nothing installed but ps, whose release sites are on loopback. */
async function bareMachine() {
  writeProgram('path/ps');
  const envtest = archiveOf('envtest', ENVTEST_BINARIES);
  const helm = archiveOf('linux-arm64', ['helm']);
  const manager = writeProgram('manager', 'echo kube-controller-manager');
  const files = new Map<string, string | Buffer>([
    ['/envtest.tar.gz', envtest],
    [HELM, helm],
    [`${HELM}.sha256sum`, `${sum('sha256', helm)}  ${HELM.slice(1)}\n`],
    [MANAGER, manager],
    [`${MANAGER}.sha256`, sum('sha256', manager)],
  ]);
  const requests: string[] = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    response.writeHead(files.has(url) ? 200 : 404).end(files.get(url));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const site = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const release = { programs: ENVTEST_BINARIES, checksum: sum('sha512', envtest), folder: 'envtest' };
  return {
    files,
    requests,
    env: { PATH: at('path'), XDG_CACHE_HOME: temp.path } as NodeJS.ProcessEnv,
    platform: 'linux-arm64',
    isRoot: true,
    onProgress: () => undefined,
    sites: { helm: site, kubernetes: site, envtest: { ...release, url: `${site}/envtest.tar.gz` } },
  };
}

test('a Debian machine without conda gets every program, and only once', async () => {
  const machine = await bareMachine();
  giveApt();
  await installPrograms(machine);
  const run = (name: BinaryName) => execFileSync(findBinary(name, machine.env)!, { encoding: 'utf8' }).trim();
  expect(PROGRAMS.map(run)).toEqual(PROGRAMS);
  expect(findChromium(machine.env)).toBe(at('path/chromium'));

  machine.requests.length = 0;
  await installPrograms(machine);
  expect(machine.requests).toEqual([]);
  expect(aptCalls()).toEqual([
    '-qq update',
    '-qq install --yes --no-install-recommends chromium fonts-dejavu-core redis-tools',
  ]);
});

test('with conda, only Chromium comes from Debian, through sudo for a user who is not root', async () => {
  const machine = await bareMachine();
  giveApt();
  writeProgram('path/sudo', `echo "sudo $1" >> '${at('apt.log')}'; shift; exec "$@"`);
  for (const name of PROGRAMS) writeProgram(`conda/bin/${name}`);
  writeProgram('path/micromamba', `/bin/cp -R '${at('conda')}' "$4"`);
  await installPrograms({ ...machine, isRoot: false });
  expect(PROGRAMS.filter((name) => !findBinary(name, machine.env))).toEqual([]);
  expect(machine.requests).toEqual([]);
  expect(aptCalls().slice(-2)).toEqual([
    'sudo --non-interactive',
    '-qq install --yes --no-install-recommends chromium fonts-dejavu-core',
  ]);
});

test('all that cannot be installed is named with its fix, before anything is downloaded', async () => {
  const machine = await bareMachine();
  await expect(installPrograms({ ...machine, platform: 'darwin-arm64' })).rejects.toThrow(
    /- .*Chromium.*CHROMIUM_PATH.*\n- .*Put redis-server on PATH.*\n- .*Put kube-controller-manager on PATH/,
  );
  expect(machine.requests).toEqual([]);
});

test('a user whom sudo would ask for a password is told what to install', async () => {
  const machine = await bareMachine();
  giveApt();
  writeProgram('path/sudo', 'exit 1');
  await expect(installPrograms({ ...machine, isRoot: false })).rejects.toThrow('apt-get install chromium');
  expect(existsSync(at('apt.log'))).toBe(false);
});

test('a CHROMIUM_PATH that leads nowhere is named, and no other Chromium is installed', async () => {
  const machine = await bareMachine();
  giveApt();
  machine.env.CHROMIUM_PATH = at('absent');
  await expect(installPrograms(machine)).rejects.toThrow(`none at ${at('absent')}`);
  expect(existsSync(at('apt.log'))).toBe(false);
});

test('each installation that fails is named with its fix, and the others finish', async () => {
  const machine = await bareMachine();
  writeProgram('path/apt-get', 'echo "no such package" >&2; exit 100');
  machine.files.set(MANAGER, 'altered');
  machine.files.delete(`${HELM}.sha256sum`);
  const { message } = await installPrograms(machine).catch((error) => error);
  expect(message).toMatch(/Cannot install kube-controller-manager: .* SHA-256 checksum.*\nPut kube-controller-manager/);
  expect(message).toMatch(/Cannot install helm: .*404.*Put helm on PATH/);
  expect(message).toMatch(/apt-get cannot install .*CHROMIUM_PATH.*Put redis-server on PATH[^]*no such package/);
  expect(PROGRAMS.filter((name) => findBinary(name, machine.env))).toEqual(['etcd', 'kube-apiserver', 'kubectl']);
});

test('without Chromium the tests say how to get it', () => {
  expect(() => findChromium({ PATH: import.meta.dirname })).toThrow(
    /none on PATH.*apt-get install chromium.*CHROMIUM_PATH/,
  );
});
