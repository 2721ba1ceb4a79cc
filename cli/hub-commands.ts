import { Argument, Option, type Command } from 'commander';
import { SCRIPTS } from './completion.js';
import { addDoctor } from './doctor-flags.js';
import type { ExplainFlags } from './explain.js';
import { durationFlag, flag } from './flags.js';
import { addApprove } from './guards-flags.js';
import { clustersFlag, hubCommand, isOn, namespaceFlag, parsePolicy } from './hub-flags.js';
import { addPlan } from './plan-flags.js';
import type { RenderFlags } from './render.js';
import { addRollout } from './rollout-flags.js';
import type { StatusFlags } from './status.js';
import type { WaitFlags } from './wait.js';

const WAIT_MS = 5 * 60_000;

/** The commands that need only a kubeconfig. */
export function addHubCommands(program: Command): void {
  const commands = [addApprove, addStatus, addWait, addRollout, addExplain, addRender, addPlan, addDoctor];
  for (const add of [...commands, addCompletion]) add(program);
}

function addStatus(program: Command): void {
  const description = 'show how each policy stands on its clusters, problems first';
  const own = [flag('-w, --watch', 'show it again after each change'), clustersFlag('only this ManagedCluster')];
  const examples = ['status', 'status web --watch', 'status --cluster=east', 'status -o json'];
  hubCommand(program.command('status').description(description), own, examples)
    .argument('[policy]', 'one BindingPolicy, with a row for each of its clusters', parsePolicy)
    .action(async (policy: string | undefined, flags: StatusFlags, command: Command) => {
      const { status } = await import('./status.js');
      await status(policy, { ...flags, watch: isOn(command, 'watch') });
    });
}

function addExplain(program: Command): void {
  const description = "show an object's way to the clusters and where it stops, or why no policy selects it";
  const own = [namespaceFlag(), flag('--cluster <name>', 'only its way to this ManagedCluster, selected or not')];
  const examples = [
    'explain deploy/web -n shop',
    'explain configmap settings --cluster=east',
    'explain widgets.example.com/a -o json',
  ];
  hubCommand(program.command('explain').description(description), own, examples)
    .argument('<kind/name>', 'the object; the kind may be a short name, a plural or KIND.GROUP')
    .argument('[name]', 'its name, if the kind is given alone')
    .action(async (what: string, name: string | undefined, flags: ExplainFlags) => {
      const { explain } = await import('./explain.js');
      process.exitCode = await explain(what, name, flags);
    });
}

function addRender(program: Command): void {
  const description = 'print an object as one cluster gets it, after transforms, templates and Overrides';
  const own = [
    namespaceFlag(),
    flag('--cluster <name>', 'the ManagedCluster').makeOptionMandatory(),
    flag('--policy <name>', 'what this policy alone would send, if another overrules it', parsePolicy),
  ];
  // It has no variable, since BINDERY_OUTPUT may ask the other commands for a table.
  const output = new Option('-o, --output <format>', 'how to print').choices(['yaml', 'json']).default('yaml');
  const examples = ['render deploy/web -n shop --cluster=east', 'render configmap settings --cluster=east -o json'];
  hubCommand(program.command('render').description(description), own, examples, output)
    .argument('<kind/name>', 'the object; the kind may be a short name, a plural or KIND.GROUP')
    .argument('[name]', 'its name, if the kind is given alone')
    .action(async (what: string, name: string | undefined, flags: RenderFlags) => {
      const { render } = await import('./render.js');
      await render(what, name, flags);
    });
}

function addCompletion(program: Command): void {
  program
    .command('completion')
    .description('print a completion script for a shell')
    .addArgument(new Argument('<shell>', 'which one').choices(Object.keys(SCRIPTS)))
    .addHelpText('after', '\nExamples:\n  source <(bindery completion bash)\n  bindery completion fish | source')
    .action((shell: keyof typeof SCRIPTS) => void process.stdout.write(SCRIPTS[shell]));
}

function addWait(program: Command): void {
  const description = 'wait until policies, with their objects as they are now, are applied on every cluster';
  const own = [
    flag('--healthy', 'until every object is healthy too; exit at once if one has failed'),
    clustersFlag('only on this ManagedCluster, which each policy must select'),
    durationFlag('--timeout', 'how long to wait; 0 checks once').default(WAIT_MS, '5m'),
  ];
  const examples = ['wait web --healthy', 'wait web db --cluster=east --timeout=30s', 'wait web --timeout=0 -o json'];
  const addPolicy = (text: string, earlier: string[] = []): string[] => [...earlier, parsePolicy(text)];
  hubCommand(program.command('wait').description(description), own, examples)
    .argument('<policy...>', 'the names of BindingPolicies', addPolicy)
    .action(async (policies: string[], flags: WaitFlags, command: Command) => {
      const { wait } = await import('./wait.js');
      process.exitCode = await wait(policies, { ...flags, healthy: isOn(command, 'healthy') });
    });
}
