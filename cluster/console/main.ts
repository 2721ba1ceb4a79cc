import { Api } from './api.js';
import { byId, fill } from './dom.js';
import { ExplainBox } from './explain-box.js';
import { Feed } from './feed.js';
import { showHealth } from './health.js';
import { PoliciesCard } from './policies-card.js';
import { PolicyPanel } from './policy-panel.js';
import { ReplicasCard } from './replicas-card.js';
import { startTheme } from './theme.js';
import { TokenDialog } from './token-dialog.js';
import type { PolicyGrid, ReplicaList } from './wire.js';

const api = new Api((hadToken) => tokenDialog.ask(hadToken));
const replicas = new Feed<ReplicaList>(api, render, { everyMs: 500 });
// A busy replica builds the grid only between its other work. The other feed notices a dead one.
const grid = new Feed<PolicyGrid>(api, render, { everyMs: 500, timeoutMs: 30_000 });
const tokenDialog = new TokenDialog((token) => {
  api.useToken(token);
  replicas.refresh();
  grid.refresh();
});
const replicasCard = new ReplicasCard();
const explainBox = new ExplainBox(api);
const policyPanel = new PolicyPanel(api, (object, cluster) => explainBox.explain(object, cluster));
const policiesCard = new PoliciesCard((policy, cluster) => {
  open(policy, cluster);
  byId('policy-name').focus();
});

function render(): void {
  const { data, failure } = replicas;
  if (failure ? failure.status === 503 : data) tokenDialog.close();
  showHealth(replicas, grid);
  replicasCard.show(data);
  policiesCard.show(grid.data);
  fill(byId('wds'), grid.data?.wds);
}

/** The address names the open policy, so that it can be shared and survives a reload. */
function open(policy: string | undefined, cluster?: string): void {
  history.replaceState(null, '', policy === undefined ? location.pathname : `#${new URLSearchParams({ policy })}`);
  explainBox.close();
  policyPanel.open(policy, cluster);
  policiesCard.view.markOpened(policy);
}

function openFromAddress(): void {
  open(new URLSearchParams(location.hash.slice(1)).get('policy') || undefined);
}

function press(event: KeyboardEvent): void {
  if (event.ctrlKey || event.metaKey || event.altKey || byId<HTMLDialogElement>('token-dialog').open) return;
  const { key, target } = event;
  const typing = target instanceof HTMLInputElement;
  // In a search box that holds text, Escape clears it.
  if (key === 'Escape' && !(typing && target.type === 'search' && target.value !== '')) policiesCard.view.focus();
  else if (key === '/' && !typing) byId('policy-filter').focus();
  else if (key === 'e' && !typing) byId('explain-object').focus();
  else return;
  event.preventDefault();
}

startTheme();
byId('policy-close').addEventListener('click', () => {
  open(undefined);
  policiesCard.view.focus();
});
document.addEventListener('keydown', press);
window.addEventListener('hashchange', openFromAddress);
openFromAddress();
replicas.follow('replicas');
grid.follow('policies');
