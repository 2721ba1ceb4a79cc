import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { ensureBinaries, findBinary } from '../../../src/tools/sandbox/binaries.js';
import { ENVTEST_BINARIES } from '../../../src/tools/sandbox/release.js';
import { TempDir } from '../../../src/tools/sandbox/temp-dir.js';

let temp: TempDir;
beforeEach(() => void (temp = new TempDir('bindery-test-')));
afterEach(() => temp.remove());

const at = (path: string) => join(temp.path, path);
const installations = () => readdirSync(at('bindery')).filter((name) => name.startsWith('install-'));

function writeProgram(path: string, script = '') {
  mkdirSync(dirname(at(path)), { recursive: true });
  writeFileSync(at(path), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return at(path);
}

/** A machine with nothing installed, whose envtest release is served on loopback. */
async function bareMachine() {
  writeProgram('controller-tools/envtest/etcd', 'echo downloaded');
  const archive = execFileSync('tar', ['-czf', '-', '-C', temp.path, 'controller-tools']);
  const server = createServer((request, response) => {
    if (request.url === '/envtest.tar.gz') response.end(archive);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const progress: string[] = [];
  return {
    progress,
    onProgress: (line: string) => void progress.push(line),
    env: { PATH: at('path'), XDG_CACHE_HOME: temp.path },
    release: {
      url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/envtest.tar.gz`,
      checksum: createHash('sha512').update(archive).digest('hex'),
      programs: ENVTEST_BINARIES,
      folder: 'controller-tools/envtest',
    },
  };
}

test('KUBEBUILDER_ASSETS comes before PATH, and PATH before the cache', () => {
  const env = { KUBEBUILDER_ASSETS: at('assets'), PATH: at('path'), XDG_CACHE_HOME: temp.path };
  expect(findBinary('etcd', env)).toBeUndefined();
  for (const dir of ['bindery/bin', 'path', 'assets']) {
    const path = writeProgram(`${dir}/etcd`);
    expect(findBinary('etcd', env)).toBe(path);
  }
});

test('with no conda the envtest release is installed, with progress, and only once', async () => {
  const machine = await bareMachine();
  const { etcd } = await ensureBinaries(['etcd'], machine);
  expect(execFileSync(etcd, { encoding: 'utf8' })).toBe('downloaded\n');
  expect(machine.progress.splice(0).join()).toContain(machine.release.url);
  await ensureBinaries(['etcd'], machine);
  expect(machine.progress).toEqual([]);
});

test('installations that run at once leave one working copy', async () => {
  const machine = await bareMachine();
  const results = await Promise.all([1, 2, 3].map(() => ensureBinaries(['etcd'], machine)));
  for (const { etcd } of results) expect(execFileSync(etcd, { encoding: 'utf8' })).toBe('downloaded\n');
  expect(installations()).toHaveLength(1);
});

test('an installation deleted by hand is made again', async () => {
  const machine = await bareMachine();
  await ensureBinaries(['etcd'], machine);
  rmSync(at(`bindery/${installations()[0]}`), { recursive: true });
  const { etcd } = await ensureBinaries(['etcd'], machine);
  expect(execFileSync(etcd, { encoding: 'utf8' })).toBe('downloaded\n');
});

test('a download that is wrong or missing installs nothing', async () => {
  const { release, ...machine } = await bareMachine();
  const install = (change: object) => ensureBinaries(['etcd'], { ...machine, release: { ...release, ...change } });
  await expect(install({ checksum: '00' })).rejects.toThrow(/checksum[^]*KUBEBUILDER_ASSETS/);
  await expect(install({ url: `${release.url}.absent` })).rejects.toThrow('answered 404');
  expect(installations()).toEqual([]);
});

test('a program that envtest lacks is named, with the fix', async () => {
  await expect(ensureBinaries(['redis-server'], await bareMachine())).rejects.toThrow('Put redis-server on PATH');
});

test('conda is asked for conda-forge alone, and its failure is shown', async () => {
  writeProgram('path/micromamba', `echo "$@" > '${at('args')}'; echo 'no such package'; exit 3`);
  await expect(ensureBinaries(['helm'], await bareMachine())).rejects.toThrow(/exited with code 3[^]*no such package/);
  expect(readFileSync(at('args'), 'utf8')).toContain('--override-channels --channel conda-forge kubernetes-helm');
  expect(installations()).toEqual([]);
});
