import { InvalidArgumentError, Option, type Command } from 'commander';
import { parseNamespace } from './flags.js';
import type { HubKubeconfigFlags } from './hub-kubeconfig.js';

const EXAMPLES = `
Examples:
  bindery hub kubeconfig > hub.yaml
  bindery hub kubeconfig -n bindery-system --server=https://hub.example.com > hub.yaml
  bindery hub kubeconfig --data-dir=./hub > hub.yaml`;

export function addHubKubeconfig(hub: Command): void {
  hub
    .command('kubeconfig')
    .description("print an administrator's kubeconfig for the chart's hub, or for one on this machine")
    // These have no variables: one that is left in a shell is meant for the hub, and not for the cluster around it.
    .option('--kubeconfig <file>', "the cluster that has the release; without it, kubectl's, then in-cluster")
    .option('--context <name>', 'a context in that file; without it, the current one')
    .option('-n, --namespace <name>', "the release's namespace; without it, all are searched", parseNamespace)
    .option('--release <name>', "the release's name, if there are several")
    .option(
      '--server <url>',
      "the hub's address; without it, hub.url, a load balancer's, or a port-forward",
      parseServer,
    )
    .addOption(
      new Option('--data-dir <dir>', 'the folder of a hub that "hub up" runs, in place of a release').conflicts([
        'kubeconfig',
        'context',
        'namespace',
        'release',
        'server',
      ]),
    )
    .addHelpText('after', EXAMPLES)
    .action(async (flags: HubKubeconfigFlags) => (await import('./hub-kubeconfig.js')).hubKubeconfig(flags));
}

function parseServer(text: string): string {
  if (/^https:\/\/[^@?#\s]+$/.test(text) && URL.canParse(text)) return text;
  throw new InvalidArgumentError('Use https://HOST or https://HOST:PORT.');
}
