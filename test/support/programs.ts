// Installs every program that the tests run. The sandbox knows conda and the envtest release; this adds what those lack.
import { execFile, spawnSync } from 'node:child_process';
import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cacheDir, ensureBinaries, findBinary, findConda, type BinaryName } from '../../src/tools/sandbox/binaries.js';
import { ENVTEST_BINARIES, PLATFORM, type Release } from '../../src/tools/sandbox/release.js';
import { findIn, searchPath } from '../../src/util/programs.js';
import { findChromium } from './chromium.js';

export interface Machine {
  env: NodeJS.ProcessEnv;
  platform: string;
  isRoot: boolean;
  onProgress: (line: string) => void;
  /** The makers' release sites, and a stand-in for the envtest release. */
  sites: { helm: string; kubernetes: string; envtest?: Release };
}

export const THIS_MACHINE: Machine = {
  env: process.env,
  platform: PLATFORM,
  isRoot: process.getuid?.() === 0,
  onProgress: console.error,
  sites: { helm: 'https://get.helm.sh', kubernetes: 'https://dl.k8s.io' },
};

const SERVER_PROGRAMS = [
  'etcd',
  'kube-apiserver',
  'kubectl',
  'kube-controller-manager',
  'redis-server',
  'helm',
] as const;
const HELM_VERSION = 'v4.2.0';
const KUBERNETES_VERSION = 'v1.34.1';
const CHECKSUM_TIMEOUT_MS = 10_000;

/** Throws one error that names each missing program with its fix. What cannot even be tried is named before any download. */
export async function installPrograms(machine: Machine): Promise<void> {
  const { env } = machine;
  const missing = SERVER_PROGRAMS.filter((name) => !findBinary(name, env));
  const withoutConda = findConda(env) ? [] : missing;
  const fromDebian = debianNeeds(env, withoutConda.includes('redis-server'));
  const apt = fromDebian.length > 0 ? aptCommand(machine) : undefined;

  const hopeless = apt ? [] : fromDebian.map(({ fix }) => fix);
  if (env.CHROMIUM_PATH) hopeless.push(...complaintOf(() => findChromium(env)));
  if (withoutConda.includes('kube-controller-manager') && !machine.platform.startsWith('linux-')) {
    hopeless.push(`kube-controller-manager is released for Linux only. ${putOnPath('kube-controller-manager')}`);
  }
  throwIfAny(hopeless);

  const fromConda = missing.filter((name) => !withoutConda.includes(name));
  const installations = [
    ensureBinaries(fromConda, machine),
    ...downloads(withoutConda, machine),
    (async () => {
      if (apt) await installFromDebian(apt, fromDebian, machine);
      if (withoutConda.includes('redis-server')) linkRedis(env);
    })(),
  ];
  const failures: string[] = [];
  const fail = ({ message }: Error) => {
    // The other installations can take minutes, and the user need not wait for them to hear of this.
    machine.onProgress(message.split('\n')[0]!);
    failures.push(message);
  };
  await Promise.all(installations.map((installation) => installation.catch(fail)));
  throwIfAny(failures);
}

const putOnPath = (name: string) => `Put ${name} on PATH, or install micromamba, which fetches it.`;

function throwIfAny(problems: string[]) {
  if (problems.length > 0) throw new Error(`The tests cannot run:\n- ${problems.join('\n- ')}`);
}

function complaintOf(find: () => unknown): string[] {
  try {
    find();
    return [];
  } catch (error) {
    return [(error as Error).message];
  }
}

function downloads(names: BinaryName[], machine: Machine): Promise<unknown>[] {
  const { platform, sites } = machine;
  const download = async (name: BinaryName, url: string, checksumSuffix: string, folder?: string) => {
    if (!names.includes(name)) return;
    const checksum = await publishedChecksum(url + checksumSuffix).catch((cause: Error) => {
      throw new Error(`Cannot install ${name}: ${url}${checksumSuffix}: ${cause.message}. ${putOnPath(name)}`, {
        cause,
      });
    });
    await ensureBinaries([name], { ...machine, release: { url, programs: [name], checksum, folder } });
  };
  const kubernetes = `${sites.kubernetes}/release/${KUBERNETES_VERSION}/bin/${platform.replace('-', '/')}`;
  const inEnvtest = names.filter((name) => ENVTEST_BINARIES.includes(name));
  return [
    ensureBinaries(inEnvtest, { ...machine, release: sites.envtest }),
    download('kube-controller-manager', `${kubernetes}/kube-controller-manager`, '.sha256'),
    download('helm', `${sites.helm}/helm-${HELM_VERSION}-${platform}.tar.gz`, '.sha256sum', platform),
  ];
}

async function publishedChecksum(url: string): Promise<string> {
  const response = await fetch(url, { signal: AbortSignal.timeout(CHECKSUM_TIMEOUT_MS) });
  const checksum = /^[0-9a-f]{64}\b/.exec(await response.text())?.[0];
  if (!checksum) throw new Error(`it answered ${response.status}, with no SHA-256 sum`);
  return checksum;
}

interface DebianNeed {
  packages: string[];
  fix: string;
}

// Debian's redis-server package would start a service. All it adds otherwise is a link to this program of redis-tools,
// which acts as the server under any name but its own.
const findRedisTool = (env: NodeJS.ProcessEnv) => findIn(searchPath(env), 'redis-check-rdb');

function linkRedis(env: NodeJS.ProcessEnv) {
  const program = findRedisTool(env);
  if (!program) throw new Error(`redis-tools did not provide Redis. ${putOnPath('redis-server')}`);
  const bin = join(cacheDir(env), 'bin');
  mkdirSync(bin, { recursive: true });
  rmSync(join(bin, 'redis-server'), { force: true });
  symlinkSync(program, join(bin, 'redis-server'));
}

function debianNeeds(env: NodeJS.ProcessEnv, needsRedis: boolean): DebianNeed[] {
  const needs: DebianNeed[] = [];
  const [fix] = env.CHROMIUM_PATH ? [] : complaintOf(() => findChromium(env));
  if (fix) needs.push({ packages: ['chromium', 'fonts-dejavu-core'], fix });
  if (needsRedis && !findRedisTool(env)) {
    needs.push({ packages: ['redis-tools'], fix: `There is no Redis. ${putOnPath('redis-server')}` });
  }
  if (!findIn(searchPath(env), 'ps')) {
    needs.push({ packages: ['procps'], fix: 'There is no ps on PATH. Install it with "apt-get install procps".' });
  }
  return needs;
}

/** How to run apt-get as root, if that is possible without asking for a password. */
function aptCommand({ env, isRoot }: Machine): string[] | undefined {
  const apt = findIn(searchPath(env), 'apt-get');
  if (!apt) return undefined;
  const command = ['/usr/bin/env', 'DEBIAN_FRONTEND=noninteractive', apt];
  if (isRoot) return command;
  const allowed = spawnSync('sudo', ['--non-interactive', ...command, '--version'], { env }).status === 0;
  return allowed ? ['sudo', '--non-interactive', ...command] : undefined;
}

async function installFromDebian([program, ...prefix]: string[], needs: DebianNeed[], { env, onProgress }: Machine) {
  const packages = needs.flatMap((need) => need.packages);
  const apt = (...args: string[]) => promisify(execFile)(program!, [...prefix, '-qq', ...args], { env });
  onProgress(`Installing ${packages.join(', ')} with apt-get (needed once)`);
  try {
    await apt('update');
    await apt('install', '--yes', '--no-install-recommends', ...packages);
  } catch (cause) {
    const fixes = needs.map(({ fix }) => fix).join(' ');
    throw new Error(`apt-get cannot install ${packages.join(', ')}. ${fixes}\n${(cause as Error).message}`, { cause });
  }
}
