// Installs the locked dependencies unless they are there already. It runs first on a fresh clone, so it may use none.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const readJson = (...path) => JSON.parse(readFileSync(join(root, ...path), 'utf8'));

function matchesLockfile() {
  // npm writes this file last, so an interrupted installation has none.
  if (!existsSync(join(root, 'node_modules', '.package-lock.json'))) return false;
  return Object.entries(readJson('package-lock.json').packages).every(([path, locked]) => {
    if (path === '') return true;
    if (!existsSync(join(root, path, 'package.json'))) return locked.optional || locked.devOptional;
    return readJson(path, 'package.json').version === locked.version;
  });
}

function install() {
  // `npm ci` would first delete node_modules, under whatever else is running from it.
  const command = existsSync(join(root, 'node_modules')) ? ['install', '--no-save'] : ['ci'];
  console.error(`Installing dependencies (npm ${command.join(' ')})`);
  // These override NODE_ENV=production and the settings that an outer npm command hands down.
  const flags = ['--include=dev', '--ignore-scripts', '--global=false', '--dry-run=false', '--loglevel=error'];
  const { status, error } = spawnSync('npm', [...command, ...flags, `--prefix=${root}`], {
    cwd: root,
    stdio: ['ignore', process.stderr, process.stderr],
  });
  if (error) console.error(`Cannot run npm: ${error.message}`);
  return status ?? 1;
}

if (!matchesLockfile()) process.exitCode = install();
