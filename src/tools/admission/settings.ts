import type { ObjectName } from '../../api/object.js';
import { SYSTEM_NAMESPACE } from '../../api/well-known.js';
import { quote } from '../../util/text.js';

export type Phase = 'validate' | 'mutate';

export interface WebhookOptions {
  validating?: boolean;
  mutating?: boolean;
  /** `https://HOST[:PORT]`. */
  url?: string;
  /** `NAMESPACE/NAME[:PORT]`. */
  service?: string;
}

/** How the API server reaches the replicas. */
export type Target =
  | { readonly origin: string }
  | { readonly service: { readonly namespace: string; readonly name: string; readonly port: number } };

export interface WebhookSettings {
  readonly phases: readonly Phase[];
  readonly target: Target;
  /** What the serving certificate must be for. */
  readonly host: string;
  readonly configurationName: string;
  readonly secret: ObjectName;
}

const LABEL = '[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?';
const SERVICE = new RegExp(`^(${LABEL})/(${LABEL})(?::([1-9]\\d{0,4}))?$`);
const HOST = new RegExp(`^(?:${LABEL}(?:\\.${LABEL})*|\\[[\\da-f:]+\\])$`);

/** Undefined if both webhooks are off. */
export function webhookSettingsFrom(options: WebhookOptions, wdsName: string): WebhookSettings | undefined {
  const phases: Phase[] = [];
  if (options.validating) phases.push('validate');
  if (options.mutating) phases.push('mutate');
  if (phases.length === 0) return undefined;
  const name = `bindery-${wdsName}`;
  const secret = { namespace: SYSTEM_NAMESPACE, name: `${name}-webhook-tls` };
  return { phases, ...addressFrom(options), configurationName: name, secret };
}

function addressFrom({ url, service }: WebhookOptions): Pick<WebhookSettings, 'target' | 'host'> {
  if (url && !service) return fromUrl(url);
  if (service && !url) return fromService(service);
  throw new Error('The API server needs one way to reach the webhooks: give --webhook-url or --webhook-service.');
}

function fromUrl(text: string): Pick<WebhookSettings, 'target' | 'host'> {
  const url = URL.parse(text);
  if (url?.protocol !== 'https:' || url.href !== `${url.origin}/` || url.port === '0' || !HOST.test(url.hostname)) {
    // Not quoted: it may hold a password.
    throw new Error('--webhook-url is not valid: use https://HOST or https://HOST:PORT, and nothing more.');
  }
  return { target: { origin: url.origin }, host: url.hostname.replace(/^\[|\]$/g, '') };
}

function fromService(text: string): Pick<WebhookSettings, 'target' | 'host'> {
  const [, namespace, name, port = '443'] = SERVICE.exec(text) ?? [];
  if (namespace === undefined || name === undefined || Number(port) > 65535) {
    throw new Error(`--webhook-service ${quote(text)} is not valid: use NAMESPACE/NAME or NAMESPACE/NAME:PORT.`);
  }
  return { target: { service: { namespace, name, port: Number(port) } }, host: `${name}.${namespace}.svc` };
}
