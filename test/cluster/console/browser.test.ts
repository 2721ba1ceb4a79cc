import { expect, test } from 'vitest';
import { findChromium } from './browser.js';

test('without Chromium the tests say how to get it', () => {
  expect(() => findChromium({ PATH: import.meta.dirname })).toThrow(
    /none on PATH.*apt-get install chromium.*CHROMIUM_PATH/,
  );
});
