import { ESLint } from 'eslint';
import tseslint from 'typescript-eslint';
import { expect, test } from 'vitest';
import { packagePath } from '../../src/util/package-root.js';

// The project's own configuration, less the rules that need the file to exist on disk.
const eslint = new ESLint({ cwd: packagePath(), overrideConfig: tseslint.configs.disableTypeChecked });

async function ruleIds(file: string, code: string) {
  const [result] = await eslint.lintText(code, { filePath: packagePath(file) });
  return result!.messages.map((message) => message.ruleId);
}

test.each([
  ['src/binding/a.ts', "import '../../actors/b.js';"],
  ['src/a.ts', "import '../test/support/api.js';"],
  ['src/a.ts', "export type B = import('../cluster/b.js').B;"],
  ['actors/a.ts', "export * from '../cluster/b.js';"],
  ['actors/a.ts', "export { Controller } from '../index.js';"],
  ['cluster/a.ts', "await import('../cli/b.js');"],
  ['src/a.ts', "import 'nact';"],
  ['cluster/a.ts', "import 'nact/lib/actor.js';"],
  ['actors/a.ts', "import 'ioredis';"],
  ['cli/a.ts', "import 'ioredis';"],
])('the linter rejects in %s: %s', async (file, code) => {
  expect(await ruleIds(file, code)).toEqual(['bindery/import-direction']);
});

test.each([
  ['cli/a.ts', "import '../src/b.js';"],
  ['index.ts', "export * from './cluster/controller.js';"],
  ['src/a.ts', "import './cluster/b.js';"],
  ['actors/a.ts', "import 'nact';"],
  ['cluster/controller.ts', "import 'nact';"],
  ['cluster/a.ts', "import 'ioredis';"],
])('the linter accepts in %s: %s', async (file, code) => {
  expect(await ruleIds(file, code)).toEqual([]);
});
