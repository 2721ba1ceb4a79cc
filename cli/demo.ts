import { packagePath } from '../src/package-root.js';
import { Sandbox } from '../src/sandbox/sandbox.js';
import { FAILOVER } from './demo/failover.js';
import { NODE_ARGS } from './demo/replica.js';
import { STORY } from './demo/story.js';
import { commands, heading, note, shellWord } from './demo/terminal.js';
import { World } from './demo/world.js';

/** Tells the story on servers of its own. They cannot outlive this process, however it ends. */
export async function runDemo(options: { keep: boolean }): Promise<void> {
  heading('Start etcd, kube-apiserver, Redis and three replicas of bindery run');
  const sandbox = await Sandbox.start();
  let world: World | undefined;
  try {
    world = await World.start(sandbox);
    note(`The hub is at ${world.hub.url}. Each time runs from a request to the watch event that shows its result.`);
    const steps = world.fleet.replicas.length > 1 ? [...STORY, ...FAILOVER] : STORY;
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

async function stayUntilSignal({ hub, fleet }: World): Promise<void> {
  // Never taken off: npm passes Ctrl-C on, so a second signal arrives during the clean-up.
  const signalled = new Promise<void>((resolve) =>
    process.on('SIGINT', () => resolve()).on('SIGTERM', () => resolve()),
  );
  // By its path, since in a clone `bindery` is not on PATH.
  const bindery = ['node', ...NODE_ARGS].map(shellWord).join(' ');
  heading('Still running. In another terminal, try:');
  commands([
    `export KUBECONFIG=${shellWord(hub.kubeconfig)}`,
    'kubectl get bp,bdg',
    'kubectl get manifestworks --all-namespaces',
    'kubectl label managedcluster paris region=asia --overwrite',
    `kubectl apply -f ${shellWord(packagePath('k8s', 'examples', 'web.yaml'))}`,
    `${bindery} actors --inspect-url=${fleet.first.inspectUrl}`,
    `tail -f ${shellWord(fleet.first.logPath)}`,
  ]);
  note('Press Ctrl-C to stop.');
  await Promise.race([signalled, fleet.failed]);
}
