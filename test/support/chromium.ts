import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

export function findChromium({ CHROMIUM_PATH, PATH = '' } = process.env): string {
  const onPath = PATH.split(delimiter).flatMap((folder) =>
    ['chromium', 'chromium-browser'].map((name) => join(folder, name)),
  );
  const found = (CHROMIUM_PATH ? [CHROMIUM_PATH] : onPath).find((path) => existsSync(path));
  if (found) return found;
  throw new Error(
    `The console's tests need Chromium, and there is none ${CHROMIUM_PATH ? `at ${CHROMIUM_PATH}` : 'on PATH'}. ` +
      'Install it with "apt-get install chromium", or set CHROMIUM_PATH to a Chromium or Chrome program.',
  );
}
