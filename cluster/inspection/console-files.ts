import { readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { packagePath } from '../../src/util/package-root.js';
import type { Reply } from '../http/listeners.js';
import { Refusal } from './refusal.js';

const FILE = /^\/console\/([a-z-]+\.(?:js|css|svg))$/;
const TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.css': 'text/css',
  '.svg': 'image/svg+xml',
};
const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // With no policy allowed, the browser itself refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; '),
  'cache-control': 'no-cache',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
};

export function isConsolePath(path: string): boolean {
  return path === '/' || FILE.test(path);
}

export async function consoleFile(path: string): Promise<Reply> {
  const name = FILE.exec(path)?.[1] ?? 'index.html';
  try {
    const body = await readFile(packagePath('dist', 'console', name), 'utf8');
    return { status: 200, body, contentType: `${TYPES[extname(name)]}; charset=utf-8`, headers: HEADERS };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    throw new Refusal(404, `The console has no file ${name}. In a checkout, build it with "npm run build".`);
  }
}
