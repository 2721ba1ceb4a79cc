import { Sandbox } from '../src/tools/sandbox/sandbox.js';
import { packagePath } from '../src/util/package-root.js';
import { NODE_ARGS } from './demo/replica.js';
import { STORY } from './demo/story.js';
import { commands, heading, note, printTable, shellWord } from './demo/terminal.js';
import { World } from './demo/world.js';

/** Tells the story on servers of its own. They cannot outlive this process, however it ends. */
export async function runDemo(options: { keep: boolean }): Promise<void> {
  heading('Start three API servers, etcd, Redis and three replicas of bindery run');
  const sandbox = await Sandbox.start();
  let world: World | undefined;
  try {
    world = await World.start(sandbox);
    printTable([world.hub, ...world.members].map(({ name, server }) => [name, server.url]));
    note('The clusters have no nodes or controllers of their own, so no Pod runs.');
    note('Each time runs from a request to the watch event that shows its result.');
    const hasReplicas = world.fleet.replicas.length > 1;
    const steps = STORY.filter(({ needsReplicas }) => hasReplicas || !needsReplicas);
    for (const [index, step] of steps.entries()) {
      heading(`${index + 1}. ${step.title}`);
      await step.run(world);
    }
    if (options.keep) await stayUntilSignal(world);
  } finally {
    await world?.close();
    await sandbox.close();
  }
  heading('Done. The servers are stopped and their files removed.');
  if (!options.keep) note('Add --keep to leave them running and try kubectl (npm run demo -- --keep).');
}

async function stayUntilSignal({ hub, members, fleet }: World): Promise<void> {
  // Never taken off: npm passes Ctrl-C on, so a second signal arrives during the clean-up.
  const signalled = new Promise<void>((resolve) =>
    process.on('SIGINT', () => resolve()).on('SIGTERM', () => resolve()),
  );
  // By its path, since in a clone `bindery` is not on PATH.
  const bindery = ['node', ...NODE_ARGS].map(shellWord).join(' ');
  heading('Still running. In another terminal, try:');
  commands([
    `export KUBECONFIG=${shellWord(hub.server.kubeconfig)}`,
    ...members.map(({ name, server }) => `export ${name.toUpperCase()}=${shellWord(server.kubeconfig)}`),
    'kubectl get managedclusters,bp,bdg',
    'kubectl get manifestworks --all-namespaces',
    'kubectl -n web get deployments',
    'kubectl -n web get combinedstatuses -o yaml',
    `kubectl apply -f ${shellWord(packagePath('k8s', 'examples', 'web.yaml'))}`,
    'kubectl --kubeconfig="$BERLIN" -n web get configmaps,deployments,services',
    'kubectl --kubeconfig="$PARIS" -n web delete deployment web',
    'kubectl --kubeconfig="$PARIS" -n web get deployments',
    `${bindery} actors --inspect-url=${fleet.first.inspectUrl}`,
    `tail -f ${shellWord(fleet.first.logPath)}`,
  ]);
  note('These servers run no controllers: no Pod starts, and a deleted Namespace stays Terminating.');
  note('Press Ctrl-C to stop.');
  await Promise.race([signalled, fleet.untilNoneIsLeft()]);
}
