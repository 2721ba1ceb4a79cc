import { InvalidArgumentError, Option, type Command } from 'commander';
import type { KubeconfigSource } from '../src/kube/kubeconfig.js';
import { DEFAULTS, settingsFrom } from '../src/model/settings.js';
import type { Servers } from '../src/tools/query/observer.js';
import { flag, parseApiGroups, parseBoolean, parseList, withOptions } from './flags.js';

const OBJECT_NAME = /^[a-z0-9][-a-z0-9.]{0,252}$/;

/** What the controller and the commands must agree on. */
export interface ServerFlags {
  wdsKubeconfig?: string;
  wdsContext?: string;
  itsKubeconfig?: string;
  itsContext?: string;
  wdsName: string;
  apiGroups?: string[] | 'all';
  restrictToNamespace?: string;
}

export interface HubFlags extends ServerFlags {
  kubeconfig?: string;
  context?: string;
}

export function serverFlags(): Option[] {
  return [
    flag('--wds-kubeconfig <file>', "the server with workloads and policies; without it, kubectl's, then in-cluster"),
    flag('--wds-context <name>', 'a context in that file; without it, the current one'),
    flag('--its-kubeconfig <file>', 'the server with clusters and mailboxes; without it, the WDS'),
    flag('--its-context <name>', "a context in that file, or else in the WDS's"),
  ];
}

/** Adds a command's own flags, those that find the hub, and its examples. Cheap, so that --help stays quick. */
export function hubCommand(command: Command, own: Option[], examples: string[], output = outputFlag()): Command {
  const hubFlags = [
    // These two have no variables, so that what is typed outranks BINDERY_WDS_KUBECONFIG and BINDERY_WDS_CONTEXT.
    new Option('--kubeconfig <file>', "kubectl's name for --wds-kubeconfig"),
    new Option('--context <name>', "kubectl's name for --wds-context"),
    ...serverFlags(),
    flag('--wds-name <name>', "the controller's --wds-name").default(DEFAULTS.wdsName),
    flag('--api-groups <list>', "the controller's --api-groups", parseApiGroups),
    flag('--restrict-to-namespace <name>', "the controller's --restrict-to-namespace"),
  ];
  withOptions(command, [...own, output, ...hubFlags]);
  const lines = examples.map((example) => `  ${[...namesAbove(command), example].join(' ')}`);
  return command.addHelpText('after', `\nExamples:\n${lines.join('\n')}`);
}

function namesAbove({ parent }: Command): string[] {
  return parent ? [...namesAbove(parent), parent.name()] : [];
}

function outputFlag(): Option {
  return flag('-o, --output <format>', 'how to print').choices(['table', 'json', 'yaml']).default('table');
}

export function namespaceFlag(): Option {
  return flag('-n, --namespace <name>', "without it, the context's namespace");
}

/** It has no variable: a BINDERY_CLUSTER that was set for `explain` must not hide the other clusters' failures. */
export function clustersFlag(description: string): Option {
  return new Option('--cluster <name>', `${description}; may be repeated`).argParser(addClusters);
}

function addClusters(text: string, earlier: string[] = []): string[] {
  const names = parseList(text);
  if (names.every((name) => OBJECT_NAME.test(name))) return [...new Set([...earlier, ...names])];
  throw new InvalidArgumentError('Give the name of a ManagedCluster: lower-case letters, digits, "-" and ".".');
}

/** For a flag with no value; `booleanFlag` would swallow the next argument. Commander takes any variable for true. */
export function isOn(command: Command, name: string): boolean {
  const source = command.getOptionValueSource(name);
  const variable = command.options.find((option) => option.attributeName() === name)?.envVar ?? '';
  return source === 'env' ? parseBoolean(process.env[variable] ?? '') : source === 'cli';
}

/** Takes `bindingpolicy/web` too, as `kubectl get -o name` prints it. */
export function parsePolicy(text: string): string {
  const name = text.replace(/^(?:bindingpolicy|bindingpolicies|bp|policy)(?:\.control\.kubestellar\.io)?\//i, '');
  if (OBJECT_NAME.test(name)) return name;
  throw new InvalidArgumentError('Give the name of a BindingPolicy: lower-case letters, digits, "-" and ".".');
}

export function wdsSource(flags: HubFlags): KubeconfigSource {
  return { path: flags.kubeconfig || flags.wdsKubeconfig, context: flags.context || flags.wdsContext };
}

/** Undefined if neither of a server's two flags is given. A context alone is looked for in `otherPath`. */
export function optionalSource(path?: string, context?: string, otherPath?: string): KubeconfigSource | undefined {
  return path || context ? { path: path || otherPath, context } : undefined;
}

/** Opens the clients for `work`, and closes them after it, which also ends every watch. */
export async function withServers<T>(flags: HubFlags, work: (servers: Servers) => Promise<T>): Promise<T> {
  const { itsKubeconfig, itsContext, wdsName, restrictToNamespace } = flags;
  const apiGroups = flags.apiGroups === 'all' ? undefined : flags.apiGroups;
  const settings = settingsFrom({ wdsName, restrictToNamespace, apiGroups });
  const { KubeClient } = await import('../src/kube/client.js');
  const source = wdsSource(flags);
  const wds = await KubeClient.connect(source);
  const separate = optionalSource(itsKubeconfig, itsContext, source.path);
  const its = separate ? await KubeClient.connect(separate) : wds;
  try {
    return await work({ wds, its, settings });
  } finally {
    wds.close();
    its.close();
  }
}
