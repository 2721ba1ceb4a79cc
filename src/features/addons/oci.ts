import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isRecord, parseOrUndefined, stringifyJson } from '../../util/json.js';
import { quote } from '../../util/text.js';
import type { OciRepository } from './api.js';
import { explainPull, Failure } from './failures.js';
import { runHelm, type HelmSettings } from './helm.js';

const MAX_ARCHIVE_MIB = 8;
const HOST = String.raw`(?:[A-Za-z\d][-A-Za-z\d.]*|\[[\da-f:]+\])(?::\d{1,5})?`;
const REFERENCE = new RegExp(String.raw`^(${HOST})/([a-z\d][-\w./]*)(?::(\w[-\w.+]*))?(?:@(sha256:[\da-f]{64}))?$`);
const LOOPBACK = /^(?:localhost|127(?:\.(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)){3}|\[::1\])(?::\d+)?$/;
const NETWORK_SETTINGS = ['HTTPS_PROXY', 'https_proxy', 'NO_PROXY', 'no_proxy', 'SSL_CERT_FILE', 'SSL_CERT_DIR'];

export interface RegistryAccess {
  /** The `.dockerconfigjson` of the Secret that `pullSecretRef` names. */
  readonly pullSecret?: Uint8Array;
  /** The `bundle.crt` of the Secret that `caBundleSecretRef` names. */
  readonly caBundle?: Uint8Array;
}

/** `host/repository@digest` if there is a digest, and otherwise `host/repository:tag`. */
export function referenceOf({ ref, repository, tag, digest }: OciRepository): string {
  const text = ref ?? `${repository}${tag ? `:${tag}` : ''}${digest ? `@${digest}` : ''}`;
  const [, host = '', path, foundTag, foundDigest] = REFERENCE.exec(String(text).replace(/^oci:\/\//, '')) ?? [];
  const isHost = /[.:]|^localhost$/.test(host);
  if (isHost && foundDigest) return `${host}/${path}@${foundDigest}`;
  if (isHost && foundTag) return `${host}/${path}:${versionOf(foundTag)}`;
  // Not quoted: a wrong reference may hold a password.
  throw new Failure(
    'ChartInvalid',
    'helm.ociRepository is not a whole reference; give the host, the repository, and a tag or a digest ' +
      '("sha256:" and 64 hex digits), as in registry.example.com/charts/app:1.0.0',
  );
}

/** Helm takes any other tag for a range of versions, and knows a registry's `_` only as `+`. */
function versionOf(tag: string): string {
  if (/^v?\d+(?:\.\d+){0,2}(?:[-+_].+)?$/.test(tag)) return tag.replace('_', '+');
  const fix = 'give a version such as 1.0.0, or a digest';
  throw new Failure('ChartInvalid', `helm cannot pull the tag ${quote(tag)}; ${fix}`);
}

/** A CA bundle says that even a loopback registry has TLS. */
export function usesPlainHttp(reference: string, { caBundle }: RegistryAccess): boolean {
  return !caBundle && LOOPBACK.test(reference.slice(0, reference.indexOf('/')));
}

export function pull(helm: HelmSettings, origin: string, access: RegistryAccess, signal: AbortSignal): Promise<Buffer> {
  const { pullSecret, caBundle } = access;
  const files = { 'registry.json': registryConfig(pullSecret), ...(caBundle && { 'ca.crt': caBundle }) };
  const args = ['pull', '--registry-config=registry.json'];
  if (caBundle) args.push('--ca-file=ca.crt');
  if (usesPlainHttp(origin, access)) args.push('--plain-http');
  // Within the reference, helm refuses a version that has a "+".
  const [, repository = origin, version] = /^([^@]+):([^:/@]+)$/.exec(origin) ?? [];
  if (version) args.push(`--version=${version}`);
  args.push('--', `oci://${repository}`);
  const failure = (cause: string): Failure => new Failure('PullFailed', `pulling ${origin} failed: ${cause}`);

  return runHelm(helm, { args, files, inherit: NETWORK_SETTINGS, signal }, async (outcome, dir) => {
    if (outcome.type === 'failed') throw failure(explainPull(outcome.stderr));
    if (outcome.type !== 'done') throw failure(`it took over ${helm.timeoutMs / 1000} s; check the registry`);
    const name = (await readdir(dir)).find((file) => file.endsWith('.tgz'));
    if (name === undefined) throw failure('it holds no chart; push one with "helm push"');
    const { size } = await stat(join(dir, name));
    if (size > MAX_ARCHIVE_MIB * 2 ** 20) throw failure(`it is over ${MAX_ARCHIVE_MIB} MiB; make the chart smaller`);
    return readFile(join(dir, name));
  });
}

/** Only `auths` is kept, since the other fields of a Docker configuration name programs to run. */
function registryConfig(pullSecret: Uint8Array | undefined): string {
  if (!pullSecret) return '{}';
  const config = parseOrUndefined(new TextDecoder().decode(pullSecret));
  if (isRecord(config) && isRecord(config.auths)) return stringifyJson({ auths: config.auths });
  const fix = 'make it with "kubectl create secret docker-registry"';
  throw new Failure('PullFailed', `the pull secret is not a Docker configuration with "auths"; ${fix}`);
}
