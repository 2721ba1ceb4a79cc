import { readdirSync, readFileSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import tls, { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';

/** In PEM. */
export interface TlsFiles {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

// Where Debian, Red Hat, SUSE, and Alpine or macOS keep the system's authorities.
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const SYSTEM_FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

let system: { readonly settings: string; readonly roots: string[]; readonly context: SecureContext } | undefined;

/** Trusts `ca`, or else the system's authorities. As for kubectl, a trusted certificate need not be a root. */
export function secureContextFor(files: TlsFiles): SecureContext {
  if (files.ca !== undefined) return contextOf(files.ca, files);
  const { context, roots } = systemTrust();
  // Parsing hundreds of authorities is slow, so all connections without a client certificate share one context.
  return files.cert === undefined && files.key === undefined ? context : contextOf(roots, files);
}

/** An https proxy may be signed by the cluster's authority, as kubectl expects, or by one of the system's. */
export function proxyContextFor(files: TlsFiles): SecureContext {
  return files.ca === undefined ? secureContextFor(files) : contextOf([files.ca, ...systemTrust().roots], files);
}

function contextOf(ca: string | string[], { cert, key }: TlsFiles): SecureContext {
  return createSecureContext({ ca, cert, key, allowPartialTrustChain: true });
}

function systemTrust(): NonNullable<typeof system> {
  const { SSL_CERT_FILE: bundle, SSL_CERT_DIR: folders, NODE_EXTRA_CA_CERTS: extra } = process.env;
  const settings = JSON.stringify([bundle, folders, extra]);
  if (system?.settings === settings) return system;
  const files = [
    ...(bundle ? [bundle] : SYSTEM_BUNDLES),
    ...(folders ? folders.split(delimiter) : SYSTEM_FOLDERS).flatMap(filesIn),
    ...(extra ? [extra] : []),
  ];
  // From 22.15, Node can also read the stores of macOS and Windows, which are not files.
  const native = (tls as { getCACertificates?: (store: string) => string[] }).getCACertificates?.('system') ?? [];
  const texts = [...rootCertificates, ...native, ...files.map(readOrNothing)];
  const found = texts.flatMap((text) => text.match(CERTIFICATE) ?? []);
  const roots = [...new Map(found.map((pem) => [pem.replace(/\s/g, ''), pem])).values()];
  return (system = { settings, roots, context: contextOf(roots, {}) });
}

function filesIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}

function readOrNothing(file: string): string {
  try {
    return statSync(file).isFile() ? readFileSync(file, 'latin1') : '';
  } catch {
    return '';
  }
}
