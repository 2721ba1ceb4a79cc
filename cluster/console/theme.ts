import { byId, setAttributes, stored } from './dom.js';

const THEME_KEY = 'bindery-theme';

/** Follows the system until the button chooses otherwise. */
export function startTheme(): void {
  const button = byId('theme');
  const system = matchMedia('(prefers-color-scheme: dark)');
  let chosen = stored(() => localStorage.getItem(THEME_KEY));
  const isDark = (): boolean => (chosen ? chosen === 'dark' : system.matches);
  const apply = (): void => {
    document.documentElement.style.colorScheme = chosen ?? '';
    setAttributes(button, { 'aria-pressed': `${isDark()}` });
  };
  button.addEventListener('click', () => {
    const theme = isDark() ? 'light' : 'dark';
    chosen = (theme === 'dark') === system.matches ? undefined : theme;
    stored(() => (chosen ? localStorage.setItem(THEME_KEY, chosen) : localStorage.removeItem(THEME_KEY)));
    apply();
  });
  system.addEventListener('change', apply);
  apply();
}
