import type { Browser, BrowserContext, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import type { Controller } from '../../../cluster/controller.js';
import { eventually } from '../../support/api.js';
import { launchChromium, serveConsole } from './browser.js';

export async function consoleUrl(controller: Controller, token?: string) {
  const { url, close } = await serveConsole(controller, token);
  onTestFinished(close);
  return url;
}

/** One browser for the file. Any page that throws, breaks its policy or turns to another origin fails its test. */
export function useBrowser() {
  let browser: Browser;
  // Shared, since a window is slow to open. Every test has its own port, and so its own storage.
  let context: BrowserContext;
  beforeAll(async () => {
    browser = await launchChromium();
    context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
    await context.newPage();
  });
  afterAll(() => browser?.close());

  return async function visit(url: string, colorScheme: 'light' | 'dark' = 'light') {
    const page = await context.newPage();
    await page.emulateMedia({ colorScheme });
    const requests: string[] = [];
    const faults: string[] = [];
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => {
      if (message.type() === 'error' && !message.text().startsWith('Failed to load resource'))
        faults.push(message.text());
    });
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
      expect([...new Set(requests.map((each) => new URL(each).origin))]).toEqual([new URL(url).origin]);
    });
    await page.goto(url);
    return { page, requests };
  };
}

export const cell = (page: Page, name: string) => page.getByRole('gridcell', { name, exact: true });

export function expectText(locator: Locator, text: string | RegExp) {
  return eventually(async () => expect((await locator.allInnerTexts()).join('\n')).toMatch(text));
}

/** Waits until these policies are the rows, from the top. */
export function expectRows(page: Page, names: string[]) {
  return eventually(async () => expect(await page.locator('[role=rowheader] .text').allTextContents()).toEqual(names));
}

/** Waits until the focus is on something with this accessible label, or failing that this text. */
export function expectFocus(page: Page, label: string | RegExp) {
  return eventually(async () =>
    expect(await page.evaluate(() => document.activeElement?.ariaLabel ?? document.activeElement?.textContent)).toMatch(
      label,
    ),
  );
}

export async function press(page: Page, ...keys: string[]) {
  for (const key of keys) await page.keyboard.press(key);
}
