import { createHash, KeyObject, webcrypto } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import * as x509 from '@peculiar/x509';

const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
const digestOf = (bytes: Buffer) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

/** The reading half of the OCI distribution API, on loopback, with one repository: `charts/demo`. */
export async function startRegistry(options: { tls?: boolean; login?: string } = {}) {
  const content = new Map<string, Buffer>();
  const state = { downloads: 0, hold: false, held: [] as (() => void)[], open: 0 };
  const serve = (request: http.IncomingMessage, response: http.ServerResponse) => {
    if (options.login && request.headers.authorization !== `Basic ${btoa(options.login)}`) {
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="test"' }).end();
    }
    const [, what, name = ''] = /^\/v2\/charts\/demo\/(manifests|blobs)\/(.+)$/.exec(request.url!) ?? [];
    const bytes = content.get(name);
    if (!bytes) return response.writeHead(404).end();
    if (request.method === 'GET' && bytes[0] === 0x1f) state.downloads += 1;
    response.writeHead(200, {
      'content-type': what === 'manifests' ? MANIFEST : 'application/octet-stream',
      'content-length': bytes.length,
      'docker-content-digest': digestOf(bytes),
    });
    response.end(bytes);
  };
  const handle = (request: http.IncomingMessage, response: http.ServerResponse) => {
    state.open += 1;
    response.on('close', () => (state.open -= 1));
    if (state.hold) state.held.push(() => serve(request, response));
    else serve(request, response);
  };
  const identity = options.tls ? await selfSigned() : undefined;
  const server = identity ? https.createServer(identity, handle) : http.createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const store = (mediaType: string, bytes: Buffer) => {
    content.set(digestOf(bytes), bytes);
    return { mediaType, digest: digestOf(bytes), size: bytes.length };
  };
  return Object.assign(state, {
    repository: `127.0.0.1:${(server.address() as AddressInfo).port}/charts/demo`,
    ca: identity && Buffer.from(identity.cert),
    /** Returns the digest. */
    push(tag: string, chart: Buffer) {
      const metadata = Buffer.from(JSON.stringify({ apiVersion: 'v2', name: 'demo', version: '1.0.0' }));
      const config = store('application/vnd.cncf.helm.config.v1+json', metadata);
      const layers = [store('application/vnd.cncf.helm.chart.content.v1.tar+gzip', chart)];
      const manifest = Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType: MANIFEST, config, layers }));
      content.set(tag, manifest);
      return store(MANIFEST, manifest).digest;
    },
    release() {
      state.hold = false;
      for (const answer of state.held.splice(0)) answer();
    },
    close() {
      server.closeAllConnections();
      server.close();
    },
  });
}

async function selfSigned() {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ['sign', 'verify']);
  const extensions = [
    new x509.BasicConstraintsExtension(true),
    new x509.SubjectAlternativeNameExtension([{ type: 'ip', value: '127.0.0.1' }]),
  ];
  const notBefore = new Date(Date.now() - 60_000);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned(
    { name: 'CN=registry', keys: keys as never, signingAlgorithm, extensions, notBefore },
    webcrypto as never,
  );
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { cert: certificate.toString('pem'), key };
}
