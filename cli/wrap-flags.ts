import { InvalidArgumentError, Option, type Command } from 'commander';
import { packagePath } from '../src/util/package-root.js';
import { parseList, withOptions, parseNamespace } from './flags.js';
import type { WrapFlags } from './wrap.js';

const EXAMPLES = ['wrap -f gatekeeper.yaml | kubectl apply --server-side -f -', 'wrap -R -f app/ --kinds=Job -n shop'];

export function addWrap(program: Command): void {
  // No variables: one that was left in a shell for another command must not change what a post-renderer prints.
  const options = [
    new Option('-f, --filename <path>', 'a file, a directory, or - for standard input, the default; may be repeated') //
      .argParser((path, earlier: string[] = []) => [...earlier, path]),
    new Option('-R, --recursive', 'read subdirectories too'),
    new Option('--kinds <list>', 'more kinds to wrap, such as Job,Certificate.cert-manager.io').argParser(parseKinds),
    new Option('-n, --namespace <name>', 'for wrapped objects that have none').argParser(parseNamespace),
  ];
  const help = [
    '\nExamples:',
    ...EXAMPLES.map((example) => `  ${program.name()} ${example}`),
    '\nAs a post-renderer for Helm 3:',
    '  helm install NAME CHART --post-renderer bindery --post-renderer-args wrap',
    '\nFor Helm 4:',
    `  helm plugin install ${packagePath('k8s', 'helm-plugin')}`,
    '  helm install NAME CHART --post-renderer bindery-wrap',
  ];
  withOptions(program.command('wrap'), options)
    .description('print manifests, with each object that would act on the hub put into an Envelope')
    .addHelpText('after', help.join('\n'))
    .action(async (flags: WrapFlags) => {
      process.exitCode = await (await import('./wrap.js')).wrap(flags);
    });
}

function parseKinds(text: string, earlier: string[] = []): string[] {
  const words = parseList(text).filter((word) => word !== '');
  if (words.every((word) => /^[a-z][-a-z\d.]*$/i.test(word))) return [...earlier, ...words];
  throw new InvalidArgumentError('Use KIND or KIND.GROUP, such as Job or Job.batch, with commas between them.');
}
