import { createHash, type Hash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Child } from './child.js';

export const ENVTEST_BINARIES: readonly string[] = ['kube-apiserver', 'etcd', 'kubectl'];

const VERSION = 'v1.34.1';
const RELEASES = 'https://github.com/kubernetes-sigs/controller-tools/releases/download';
// As published in that repository's envtest-releases.yaml.
const SHA512_BY_PLATFORM: Record<string, string> = {
  'darwin-amd64':
    'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651' +
    'b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
  'darwin-arm64':
    '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffc' +
    'af759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
  'linux-amd64':
    'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0' +
    'f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
  'linux-arm64':
    'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63' +
    'd29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
};
const PROGRESS_EVERY_BYTES = 10 * 2 ** 20;

/** The name that Go gives this kind of machine. */
export const PLATFORM = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;

/** A download from a program's makers. */
export interface Release {
  url: string;
  programs: readonly string[];
  /** A SHA-256 or SHA-512 sum, in hexadecimal. */
  checksum: string;
  /** The archive's folder of programs. A release without one is a bare program. */
  folder?: string;
}

/** The Kubernetes project's archive of test servers for this machine. */
export function officialEnvtest(): Release {
  const checksum = SHA512_BY_PLATFORM[PLATFORM];
  if (!checksum) throw new Error(`no envtest release is known for ${PLATFORM}.`);
  const url = `${RELEASES}/envtest-${VERSION}/envtest-${VERSION}-${PLATFORM}.tar.gz`;
  return { url, programs: ENVTEST_BINARIES, checksum, folder: 'controller-tools/envtest' };
}

/** Downloads, checks and unpacks the release under `dir`. Returns the folder of programs. */
export async function installRelease(
  { url, checksum, folder }: Release,
  dir: string,
  onProgress: (line: string) => void,
): Promise<string> {
  const file = join(dir, basename(url));
  onProgress(`  downloading ${url}`);
  const algorithm = checksum.length === 64 ? 'SHA-256' : 'SHA-512';
  const found = await download(url, file, createHash(algorithm), onProgress);
  if (found !== checksum) throw new Error(`${url} has the ${algorithm} checksum ${found}, not ${checksum}.`);
  if (folder === undefined) return dir;
  await new Child('tar', ['-xzf', file, '-C', dir], join(dir, 'install.log')).succeeded();
  await rm(file);
  return join(dir, folder);
}

async function download(url: string, path: string, hash: Hash, onProgress: (line: string) => void): Promise<string> {
  const response = await fetch(url).catch((error: Error) => {
    const reason = error.cause instanceof Error ? error.cause.message : error.message;
    throw new Error(`${url} cannot be reached (${reason}).`, { cause: error });
  });
  if (!response.ok || !response.body) throw new Error(`${url} answered ${response.status}.`);

  let bytes = 0;
  const body = Readable.fromWeb(response.body).on('data', (chunk: Buffer) => {
    hash.update(chunk);
    bytes += chunk.length;
    if (bytes % PROGRESS_EVERY_BYTES < chunk.length) onProgress(`  ${Math.round(bytes / 2 ** 20)} MiB so far`);
  });
  await pipeline(body, createWriteStream(path, { mode: 0o755 }));
  return hash.digest('hex');
}
