import { Option, type Command } from 'commander';
import type { ApproveFlags } from './guards-approve.js';
import { hubCommand, parsePolicy } from './hub-flags.js';

export function addApprove(program: Command): void {
  const description = "show the removals that a policy's max-removals holds, and release exactly those";
  // No variables: one left in a shell must not answer for the user.
  const own = [new Option('--dry-run', 'only show them'), new Option('-y, --yes', 'do not ask, even on a terminal')];
  const examples = ['approve web --dry-run', 'approve web', 'approve web -o json'];
  hubCommand(program.command('approve').description(description), own, examples)
    .argument('<policy>', 'the name of a BindingPolicy', parsePolicy)
    .action(async (policy: string, flags: ApproveFlags) => {
      const { approve } = await import('./guards-approve.js');
      process.exitCode = await approve(policy, flags);
    });
}
