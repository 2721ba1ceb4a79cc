import { ESLint } from 'eslint';
import tseslint from 'typescript-eslint';
import { expect, test } from 'vitest';
import { objection } from '../../scripts/import-direction.js';
import { packagePath } from '../../src/util/package-root.js';

// The project's own configuration, less the rules that need the file to exist on disk.
const eslint = new ESLint({ cwd: packagePath(), overrideConfig: tseslint.configs.disableTypeChecked });

async function ruleIds(file: string, code: string) {
  const [result] = await eslint.lintText(code, { filePath: packagePath(file) });
  return result!.messages.map((message) => message.ruleId);
}

test.each([
  ['src/cache/a.ts', "import '../../actors/b.js';"],
  ['src/util/a.ts', "import '../../test/support/b.js';"],
  ['src/util/a.ts', "export type B = import('../../cluster/b.js').B;"],
  ['src/model/a.ts', "import type { B } from '../cache/b.js';\nexport type A = B;"],
  ['actors/a.ts', "export * from '../cluster/b.js';"],
  ['actors/a.ts', "export { Controller } from '../index.js';"],
  ['cluster/a.ts', "await import('../cli/b.js');"],
  ['src/util/a.ts', "import 'nact';"],
  ['cluster/a.ts', "import 'nact/lib/actor.js';"],
  ['actors/a.ts', "import 'ioredis';"],
  ['cli/a.ts', "import 'ioredis';"],
])('the linter rejects in %s: %s', async (file, code) => {
  expect(await ruleIds(file, code)).toEqual(['bindery/import-direction']);
});

test.each([
  ['cli/a.ts', "import '../src/util/b.js';"],
  ['index.ts', "export * from './cluster/controller.js';"],
  ['src/util/a.ts', "import './cluster/b.js';"],
  ['actors/a.ts', "import 'nact';"],
  ['cluster/controller.ts', "import '../actors/b.js';"],
  ['cluster/sharding/a.ts', "import 'ioredis';"],
])('the linter accepts in %s: %s', async (file, code) => {
  expect(await ruleIds(file, code)).toEqual([]);
});

test.each([
  ['the next layer up', 'src/kube/a.ts', '../model/b.js', /only lower layers/],
  ['a feature from a controller', 'src/controllers/policy/a.ts', '../../features/guards/b.js', /only lower layers/],
  ['the root from one of its parts', 'cluster/sharding/a.ts', '../b.js', /only lower layers/],
  ['another stage', 'src/stages/pack/a.ts', '../render/b.js', /only lower layers/],
  ['a stage from the applier', 'src/apply/a.ts', '../stages/pack/b.js', /only lower layers/],
  ['another controller', 'src/controllers/policy/a.ts', '../transport/b.js', /only lower layers/],
  ['another feature', 'src/features/addons/a.ts', '../restore/b.js', /only lower layers/],
  ['another tool', 'src/tools/query/a.ts', '../membership/b.js', /only lower layers/],
  ['a feature from the root', 'cluster/controller.ts', '../src/features/guards/b.js', /use a seam/],
  ["a feature from another's flags", 'cli/addons-flags.ts', '../src/features/guards/b.js', /use a seam/],
  ['a feature from a command of the same name', 'cli/status.ts', '../src/features/status/b.js', /use a seam/],
  ["a feature's view from a query", 'src/tools/query/a.ts', './features/restore.js', /use a seam/],
  ['a file that imports this one', 'src/tools/sandbox/child.ts', './server.js', /cycle: \S+ -> \S+server.ts -> \S+$/],
  ['a file that leads back through another', 'src/tools/sandbox/child.ts', './etcd.js', /cycle: .*etcd.*server/],
  ['a file in no layer', 'cli/a.ts', '../src/misc/b.js', /^src\/misc\/b.ts is in no layer/],
  ['anything from a file in no layer', 'src/a.ts', './util/b.js', /^src\/a.ts is in no layer/],
  ['Redis outside sharding', 'cluster/a.ts', 'ioredis', /Only cluster\/sharding\//],
])('an import of %s is refused', (_what, file, specifier, reason) => {
  expect(objection(file, specifier)).toMatch(reason);
});

test.each([
  ['the next layer down', 'src/model/a.ts', '../kube/b.js'],
  ['a subfolder of the same stage', 'src/stages/render/a.ts', './template/b.js'],
  ['what the controllers share', 'src/controllers/policy/a.ts', '../b.js'],
  ['a controller from a feature', 'src/features/guards/a.ts', '../../controllers/policy/b.js'],
  ['a feature from the list of features', 'cluster/features.ts', '../src/features/guards/b.js'],
  ['a feature from its own flags', 'cli/addons-flags.ts', '../src/features/addons/b.js'],
  ['a neighbour that does not lead back', 'src/tools/sandbox/etcd.ts', './server.js'],
])('an import of %s is allowed', (_what, file, specifier) => {
  expect(objection(file, specifier)).toBeUndefined();
});
