import type { Command, Option } from 'commander';
import { CLUSTERS, POLICIES } from '../src/api/well-known.js';
import { parsePolicy, withServers, type HubFlags } from './hub-flags.js';

const LOOKUP_MS = 3_000;
// The last line of an answer, in the form that kubectl expects of a plugin.
const FILES = ':0';
const NO_FILES = ':4';

type Listed = 'policies' | 'clusters' | 'revisions';

/** Each asks the command itself, so that a saved script never goes out of date. */
export const SCRIPTS = {
  bash: `_bindery() {
  local line=\${COMP_LINE:0:COMP_POINT} word words answer
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  answer=$(bindery __complete "\${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  while IFS= read -r word; do
    # Bash completes only what follows the "=" of a flag.
    [[ $word && $word != :* ]] && COMPREPLY+=("\${word#--*=}")
  done <<<"$answer"
  [[ $answer == *${FILES} ]] || compopt +o default 2>/dev/null || true
}
complete -o default -F _bindery bindery
`,
  zsh: `#compdef bindery
_bindery() {
  local -a answer
  answer=("\${(@f)$(bindery __complete "\${(@)words[2,CURRENT]}" 2>/dev/null)}")
  if [[ $answer[-1] == ${FILES} ]]; then
    compset -P '--*='
    _files
  else
    compadd -- "\${(@)answer[1,-2]}"
  fi
}
if [[ $funcstack[1] == _bindery ]]; then _bindery; else compdef _bindery bindery; fi
`,
  fish: `function __bindery_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l answer (bindery __complete $words[2..] "$current" 2>/dev/null)
    if test "$answer[-1]" = ${FILES}
        set -l flag (string match -r '^--[^=]*=' -- "$current")
        for path in (__fish_complete_path (string replace -r '^--[^=]*=' '' -- "$current"))
            echo "$flag$path"
        end
    else
        string match -v ':*' -- $answer
    end
end
complete -c bindery -f -a '(__bindery_complete)'
`,
} as const;

/** What the last word could become, then whether files are wanted. */
export async function complete(program: Command, words: readonly string[]): Promise<string[]> {
  const [current = '', previous] = words.toReversed();
  const matching = (candidates: readonly string[]): string[] => [
    ...candidates.filter((candidate) => candidate.startsWith(current)),
    NO_FILES,
  ];
  let command = program;
  let depth = 0;
  for (const word of words.slice(0, -1)) {
    if (command.commands.length === 0) break;
    const named = command.commands.find((each) => each.name() === word);
    if (named === undefined) return [NO_FILES];
    command = named;
    depth += 1;
  }
  const help = command.createHelp();
  const options = help.visibleOptions(command);
  const valuesOf = async (option: Option, prefix: string, before: readonly string[]): Promise<string[]> => {
    if (/<(?:file|path)>/.test(option.flags)) return [FILES];
    const listed = option.long === '--cluster' ? 'clusters' : option.flags.endsWith('<revision>') && 'revisions';
    const values = listed ? await namesOnHub(listed, command, before) : option.argChoices;
    return matching((values ?? []).map((value) => prefix + value));
  };

  const joined = options.find(({ long }) => current.startsWith(`${long}=`));
  if (joined) return valuesOf(joined, `${joined.long}=`, words.slice(depth, -1));
  const open = options.find(({ required, long, short }) => required && previous && [long, short].includes(previous));
  if (open) return valuesOf(open, '', words.slice(depth, -2));
  if (current.startsWith('-')) return matching(options.flatMap(({ long }) => long ?? []));
  if (command.commands.length > 0) return matching(help.visibleCommands(command).map((each) => each.name()));
  const [argument] = command.registeredArguments;
  if (argument?.name() !== 'policy') return matching(argument?.argChoices ?? []);
  return matching(await namesOnHub('policies', command, words.slice(depth, -1)));
}

/** `typed` are the command's earlier words, whose flags say where the hub is. Policies among them are left out. */
async function namesOnHub(of: Listed, command: Command, typed: readonly string[]): Promise<string[]> {
  // Commander reads the variables only when it runs a command.
  for (const option of command.options.filter(({ long }) => /^--(?:wds|its)-/.test(long ?? ''))) {
    const value = process.env[option.envVar ?? ''];
    if (value !== undefined) command.setOptionValue(option.attributeName(), value);
  }
  const { operands } = command.parseOptions([...typed]);
  const names = await withServers(command.opts<HubFlags>(), async ({ wds, its }) => {
    const options = { metadataOnly: true, signal: AbortSignal.timeout(LOOKUP_MS) };
    if (of === 'revisions') {
      const { revisionNumbers } = await import('../src/tools/query/rollout/history.js');
      return revisionNumbers(wds, parsePolicy(operands[0] ?? ''), options.signal);
    }
    const items = of === 'policies' ? wds.listItems(POLICIES, options) : its.listItems(CLUSTERS, options);
    const found: string[] = [];
    for await (const { metadata } of items) found.push(metadata.name);
    return found;
  }).catch(() => []);
  return of === 'policies' ? names.filter((name) => !operands.includes(name)) : names;
}
