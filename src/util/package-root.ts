import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

// This file runs as src/package-root.ts or, one level deeper, as dist/src/package-root.js.
const parent = fileURLToPath(new URL('..', import.meta.url));
const root = existsSync(join(parent, 'package.json')) ? parent : join(parent, '..');

/** An absolute path under the folder that holds package.json. */
export function packagePath(...segments: string[]): string {
  return join(root, ...segments);
}
