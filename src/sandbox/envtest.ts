import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Child } from './child.js';

export const ENVTEST_BINARIES: readonly string[] = ['kube-apiserver', 'etcd', 'kubectl'];

const VERSION = 'v1.34.1';
const RELEASES = 'https://github.com/kubernetes-sigs/controller-tools/releases/download';
const SHA512_BY_PLATFORM: Record<string, string> = {};
const PROGRESS_EVERY_BYTES = 10 * 2 ** 20;

export interface EnvtestRelease {
  url: string;
  sha512: string;
}

/** The Kubernetes project's archive of test servers for this machine. */
export function officialEnvtest(): EnvtestRelease {
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const sha512 = SHA512_BY_PLATFORM[platform];
  if (!sha512) throw new Error(`no envtest release is known for ${platform}.`);
  return { url: `${RELEASES}/envtest-${VERSION}/envtest-${VERSION}-${platform}.tar.gz`, sha512 };
}

/** Downloads, checks and unpacks the archive under `dir`. Returns the folder of programs. */
export async function installEnvtest(
  release: EnvtestRelease,
  dir: string,
  onProgress: (line: string) => void,
): Promise<string> {
  const archive = join(dir, 'envtest.tar.gz');
  onProgress(`  downloading ${release.url}`);
  const sha512 = await download(release.url, archive, onProgress);
  if (sha512 !== release.sha512) {
    throw new Error(`${release.url} has the SHA-512 checksum ${sha512}, not ${release.sha512}.`);
  }
  await new Child('tar', ['-xzf', archive, '-C', dir], join(dir, 'install.log')).succeeded();
  await rm(archive);
  return join(dir, 'controller-tools', 'envtest');
}

async function download(url: string, path: string, onProgress: (line: string) => void): Promise<string> {
  const response = await fetch(url).catch((error: Error) => {
    const reason = error.cause instanceof Error ? error.cause.message : error.message;
    throw new Error(`${url} cannot be reached (${reason}).`, { cause: error });
  });
  if (!response.ok || !response.body) throw new Error(`${url} answered ${response.status}.`);

  const hash = createHash('sha512');
  async function* measure(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    let bytes = 0;
    let reported = 0;
    for await (const chunk of chunks) {
      hash.update(chunk);
      bytes += chunk.length;
      if (bytes - reported >= PROGRESS_EVERY_BYTES) {
        reported = bytes;
        onProgress(`  ${Math.round(bytes / 2 ** 20)} MiB so far`);
      }
      yield chunk;
    }
  }
  await pipeline(measure(response.body), createWriteStream(path));
  return hash.digest('hex');
}
