import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';

test('the library is loaded by the first collector, and no sooner', () => {
  const script = `
    import { createRequire } from 'node:module';
    const { Collector } = await import('./dist/src/features/status/collect/collector.js');
    const { cache } = createRequire(process.cwd() + '/');
    const isLoaded = () => Object.keys(cache).some((path) => path.includes('bufbuild'));
    console.log(isLoaded(), new Collector('c', { select: [{ name: 'a', def: '1' }] }).errors, isLoaded());`;
  expect(String(execFileSync(process.execPath, ['--input-type=module', '-e', script]))).toBe('false [] true\n');
});
