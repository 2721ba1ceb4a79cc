import { KubeClient } from '../src/kube/client.js';
import { readBackups } from '../src/tools/backup/files.js';
import { importObjects } from '../src/tools/backup/import.js';
import { count } from '../src/util/text.js';
import { say, warn } from './output.js';

export interface ImportFlags {
  kubeconfig?: string;
  context?: string;
}

/** Resolves to the exit code. */
export async function importFiles(files: string[], { kubeconfig, context }: ImportFlags): Promise<number> {
  const objects = await readBackups(files);
  const client = await KubeClient.connect({ path: kubeconfig, context });
  const { counts, warnings, failures } = await importObjects(client, objects).finally(() => client.close());
  for (const warning of warnings) warn(`warning: ${warning}`);
  failures.forEach(warn);
  say(
    `Created ${count(counts.created, 'object')} on ${client.server}. ${counts.present} existed already, and ` +
      `${counts.madeAgain} that a hub makes for itself were left out.`,
  );
  if (failures.length === 0) return 0;
  warn(
    'What is missing would look deselected. Mend the causes and run this again, and keep --hold-removals on until then.',
  );
  return 1;
}
