import http from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import { isTrue, kubeconfigError, textField, type Entry } from './kubeconfig-file.js';
import { parseProxyUrl, proxyFromEnvironment } from './proxy-environment.js';
import { secureContextFor, type TlsFiles } from './trust.js';

/** Parses the certificates once, and returns a function that makes agents which share them. */
export type AgentFactory = (files: TlsFiles) => (options: http.AgentOptions) => http.Agent;

export async function agentFactory({ file, fields }: Entry, server: URL): Promise<AgentFactory> {
  const secure = server.protocol === 'https:';
  // A ready context: given the PEM texts, an agent parses them per socket and joins them into a key per request.
  const tlsFor = (files: TlsFiles): ConnectionOptions =>
    secure ? { ...verification(fields), secureContext: secureContextFor(files) } : {};

  const named = textField(fields, 'proxy-url');
  const proxy = named === undefined ? proxyFromEnvironment(server) : parseProxyUrl(named);
  if (proxy === undefined) {
    const cause = "the cluster's proxy-url is not an http, https or socks5 URL";
    if (named !== undefined) throw kubeconfigError(file, cause, 'Correct or remove it');
    return (files) => {
      const tls = tlsFor(files);
      return (options) => new (secure ? https : http).Agent({ ...options, ...tls });
    };
  }
  // Only those who use a proxy load its libraries.
  const { ProxyAgent } = await import('./proxy-agent.js');
  return (files) => {
    const route = { server, proxy, tryDirectFirst: named === undefined, files, tls: tlsFor(files) };
    return (options) => new ProxyAgent(route, options);
  };
}

function verification(fields: Entry['fields']): ConnectionOptions {
  const rejectUnauthorized = !isTrue(fields, 'insecure-skip-tls-verify');
  const name = textField(fields, 'tls-server-name');
  if (name === undefined) return { rejectUnauthorized };
  // TLS has no way to send an address as the server's name.
  const servername = isIP(name) ? '' : name;
  return { rejectUnauthorized, servername, checkServerIdentity: (_host, cert) => checkServerIdentity(name, cert) };
}
