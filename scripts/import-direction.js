import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const root = fileURLToPath(new URL('..', import.meta.url));

/**
 * The layers, lowest first; docs/architecture.md describes them. A file imports from its own folder and from lower
 * layers. Each folder that a `*` stands for is a layer's own, and may not import the others.
 */
const LAYERS = [
  ['src/util/'],
  ['src/api/'],
  ['src/kube/'],
  ['src/model/'],
  ['src/runtime/'],
  ['src/cache/'],
  ['src/verify/'],
  ['src/stages/*/', 'src/apply/'],
  ['src/controllers/'],
  ['src/controllers/*/'],
  ['src/features/'],
  ['src/features/*/'],
  ['src/tools/*/'],
  ['actors/'],
  ['cluster/http/', 'cluster/sharding/', 'cluster/console/'],
  ['cluster/inspection/'],
  ['cluster/'],
  ['index.ts'],
  ['cli/'],
];

/** The only places that may import each package. */
const USERS_OF = new Map([
  ['nact', ['actors/']],
  ['ioredis', ['cluster/sharding/']],
]);

/** A feature's folder and its views. Only these, its flags and the lists of features may import them. */
const FEATURE_FILES = [/^src\/features\/([^/]+)\//, /^src\/tools\/query\/features\/([a-z]+)/];
const FEATURE_FLAGS = /^cli\/([a-z]+)-/;
const FEATURE_LISTS = ['cluster/features.ts', 'src/tools/query/features.ts'];

/** The most specific folder that holds the file, and its layer. */
function placeOf(file) {
  const places = LAYERS.flatMap((patterns, layer) =>
    patterns.flatMap((pattern) => {
      const folder = new RegExp(`^${pattern.replace('*', '[^/]+')}`).exec(file)?.[0];
      return folder === undefined ? [] : [{ folder, layer }];
    }),
  );
  return places.sort((a, b) => b.folder.length - a.folder.length)[0];
}

function layerObjection(file, target) {
  const [from, to] = [placeOf(file), placeOf(target)];
  if (!from || !to) return `${from ? target : file} is in no layer; see docs/architecture.md.`;
  if (from.folder !== to.folder && to.layer >= from.layer) {
    return `${from.folder} may not import ${target}: only lower layers may be imported.`;
  }
  const featureOf = (path, patterns) => patterns.map((pattern) => pattern.exec(path)?.[1]).find(Boolean);
  const feature = featureOf(target, FEATURE_FILES);
  const isOwn = feature === featureOf(file, [...FEATURE_FILES, FEATURE_FLAGS]);
  if (feature === undefined || isOwn || FEATURE_LISTS.includes(file)) return undefined;
  return `Only the lists of features, and the flags and views of ${feature}, may import ${target}; use a seam.`;
}

function packageObjection(file, specifier) {
  const [name] = specifier.split('/');
  const users = USERS_OF.get(name);
  if (!users || users.some((user) => file.startsWith(user))) return undefined;
  return `Only ${users.join(' and ')} may import ${name}.`;
}

const targetOf = (file, specifier) => relative(root, resolve(root, dirname(file), specifier)).replace(/\.js$/, '.ts');

const importsByText = new Map();

function importsOf(file) {
  const text = existsSync(resolve(root, file)) ? readFileSync(resolve(root, file), 'utf8') : '';
  if (!importsByText.has(text)) importsByText.set(text, ts.preProcessFile(text).importedFiles);
  return importsByText.get(text).flatMap(({ fileName }) => (fileName.startsWith('.') ? targetOf(file, fileName) : []));
}

/** A chain of imports from one file to another. The layers rule out any that leaves the folder. */
function chainOf(from, to, seen = new Set()) {
  if (from === to) return [to];
  if (seen.has(from) || placeOf(from)?.folder !== placeOf(to)?.folder) return undefined;
  seen.add(from);
  for (const next of importsOf(from)) {
    const rest = chainOf(next, to, seen);
    if (rest) return [from, ...rest];
  }
  return undefined;
}

/** Why `file` may not import `specifier`, if it may not. */
export function objection(file, specifier) {
  if (!specifier.startsWith('.')) return packageObjection(file, specifier);
  const target = targetOf(file, specifier);
  const cycle = chainOf(target, file);
  return layerObjection(file, target) ?? (cycle && `Import cycle: ${[file, ...cycle].join(' -> ')}`);
}

/** An ESLint rule. Unlike no-restricted-imports, it resolves paths and sees `import()`. */
export const importDirection = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const file = relative(root, context.filename);
    const check = ({ source }) => {
      const message = typeof source?.value === 'string' && objection(file, source.value);
      if (message) context.report({ node: source, message });
    };
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
      TSImportType: check,
    };
  },
};
