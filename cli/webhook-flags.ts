import type { Option } from 'commander';
import type { BindAddress } from '../cluster/http/listeners.js';
import { isLoopback } from '../cluster/inspection/routes.js';
import type { WebhookOptions } from '../src/tools/admission/settings.js';
import { booleanFlag, flag, parseBindAddress } from './flags.js';

const DEFAULT_ADDRESS = { host: '127.0.0.1', port: 9443 };

export interface WebhookFlags {
  enableValidatingWebhook?: boolean;
  enableMutatingWebhook?: boolean;
  webhookBindAddress?: BindAddress | 'off';
  webhookUrl?: string;
  webhookService?: string;
}

export function webhookFlags(): Option[] {
  return [
    booleanFlag('--enable-validating-webhook', 'have the WDS refuse invalid policies and the like'),
    booleanFlag('--enable-mutating-webhook', 'have the WDS fill in their defaults'),
    flag(
      '--webhook-bind-address <host:port>',
      `where to serve the webhooks (default: ${DEFAULT_ADDRESS.host}:${DEFAULT_ADDRESS.port})`,
      parseBindAddress,
    ),
    flag('--webhook-url <url>', 'where the WDS reaches them: https://HOST:PORT'),
    flag('--webhook-service <service>', 'or the Service by which it does: NAMESPACE/NAME[:PORT]'),
  ];
}

export function webhookOptions(flags: WebhookFlags): WebhookOptions {
  return {
    validating: flags.enableValidatingWebhook,
    mutating: flags.enableMutatingWebhook,
    url: flags.webhookUrl,
    service: flags.webhookService,
  };
}

/** Refuses what would register webhooks that nothing answers, since the API server would pass over them in silence. */
export function webhookAddress({ webhookBindAddress: address, webhookUrl = '' }: WebhookFlags): BindAddress {
  if (address === 'off')
    throw new Error('A webhook is enabled, so --webhook-bind-address cannot be 0. Give HOST:PORT.');
  if (address !== undefined) return address;
  const url = URL.parse(webhookUrl);
  if (url && isLoopback(url.hostname) && Number(url.port) === DEFAULT_ADDRESS.port) return DEFAULT_ADDRESS;
  throw new Error(
    `The webhooks would listen on ${DEFAULT_ADDRESS.host}:${DEFAULT_ADDRESS.port} alone, where the API server is ` +
      `not sent. Set --webhook-bind-address, such as :${DEFAULT_ADDRESS.port} for all interfaces.`,
  );
}
