import { dirname, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));

/** A file may import from its own layer and from later ones. */
const LAYERS = ['cli', 'index', 'cluster', 'actors', 'src'];

/** The only places that may import each package. */
const USERS_OF = new Map([
  ['nact', ['actors/', 'cluster/controller.ts']],
  ['ioredis', ['cluster/']],
]);

const layerOf = (path) => LAYERS.indexOf(path.split('/')[0].replace(/\.[jt]s$/, ''));

function objection(file, specifier) {
  if (specifier.startsWith('.')) {
    const target = relative(root, resolve(root, dirname(file), specifier));
    if (layerOf(target) >= layerOf(file)) return undefined;
    return `${file} may not import ${target}: imports point one way, ${LAYERS.join(' -> ')}.`;
  }
  const [name] = specifier.split('/');
  const users = USERS_OF.get(name);
  if (!users || users.some((user) => file.startsWith(user))) return undefined;
  return `Only ${users.join(' and ')} may import ${name}.`;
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
