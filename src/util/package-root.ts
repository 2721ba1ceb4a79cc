import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

// This file runs as src/util/package-root.ts or, one level deeper, as dist/src/util/package-root.js.
const parent = fileURLToPath(new URL('../..', import.meta.url));
const root = existsSync(join(parent, 'package.json')) ? parent : join(parent, '..');

/** An absolute path under the folder that holds package.json. */
export function packagePath(...segments: string[]): string {
  return join(root, ...segments);
}
