import { InvalidArgumentError, type Command, type Option } from 'commander';
import { flag, parseDuration } from './flags.js';
import { hubFlags } from './hub-flags.js';
import type { WaitFlags } from './wait.js';

const WAIT_MS = 5 * 60_000;

/** The commands that need only a kubeconfig. */
export function addHubCommands(program: Command): void {
  hubCommand(
    program,
    'wait',
    'wait until a policy, with its objects as they are now, is applied on every cluster',
    [flag('--timeout <duration>', 'how long to wait; 0 checks once').argParser(parseTimeout).default(WAIT_MS, '5m')],
    ['wait web', 'wait web --timeout=30s', 'wait web --timeout=0 -o json'],
  )
    .argument('<policy>', 'the name of a BindingPolicy', parsePolicy)
    .action(async (policy: string, flags: WaitFlags) => {
      const { wait } = await import('./wait.js');
      process.exitCode = await wait(policy, flags);
    });
}

function hubCommand(program: Command, name: string, description: string, own: Option[], examples: string[]): Command {
  const command = program.command(name).description(description);
  const output = flag('-o, --output <format>', 'how to print').choices(['table', 'json', 'yaml']).default('table');
  for (const option of [...own, output, ...hubFlags()]) command.addOption(option);
  const lines = examples.map((example) => `  ${program.name()} ${example}`);
  return command.addHelpText('after', `\nExamples:\n${lines.join('\n')}`);
}

function parseTimeout(text: string): number {
  return text === '0' ? 0 : parseDuration(text);
}

/** Takes `bindingpolicy/web` too, as `kubectl get -o name` prints it. */
function parsePolicy(text: string): string {
  const name = text.replace(/^(?:bindingpolicy|bindingpolicies|bp|policy)(?:\.control\.kubestellar\.io)?\//i, '');
  if (/^[a-z0-9][-a-z0-9.]{0,252}$/.test(name)) return name;
  throw new InvalidArgumentError('Give the name of a BindingPolicy: lower-case letters, digits, "-" and ".".');
}
