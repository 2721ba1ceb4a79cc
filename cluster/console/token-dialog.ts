import { byId, fill } from './dom.js';

/** Asks for the inspection token. */
export class TokenDialog {
  private readonly dialog = byId<HTMLDialogElement>('token-dialog');
  private readonly input = byId<HTMLInputElement>('token');

  constructor(onToken: (token: string) => void) {
    // There is nothing behind it to go back to.
    this.dialog.addEventListener('cancel', (event) => event.preventDefault());
    byId('token-form').addEventListener('submit', (event) => {
      event.preventDefault();
      fill(byId('token-error'));
      onToken(this.input.value.trim());
      this.input.value = '';
    });
  }

  ask(wasRefused: boolean): void {
    fill(byId('token-error'), wasRefused && 'The replica refused that token.');
    if (!this.dialog.open) this.dialog.showModal();
  }

  close(): void {
    if (this.dialog.open) this.dialog.close();
  }
}
