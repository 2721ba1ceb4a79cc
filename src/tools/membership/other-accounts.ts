import type { ObjectName } from '../../api/object.js';
import { SYSTEM_NAMESPACE } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';
import { someOf } from '../../util/text.js';
import { listAccounts, removeAccount } from './account.js';
import type { JoinOptions } from './join-options.js';

/** Another hub's account may be in use, or that of a hub which is gone. Only the user knows, so only named ones go. */
export async function settleOtherAccounts(member: KubeClient, own: ObjectName, options: JoinOptions): Promise<void> {
  const { removeAccounts = [], say } = options;
  const others = await listAccounts(member);
  others.delete(own.name);
  for (const name of removeAccounts) {
    if (others.delete(name)) {
      await removeAccount(member, { namespace: SYSTEM_NAMESPACE, name });
      say?.(`Removed ServiceAccount ${SYSTEM_NAMESPACE}/${name} and its rights, which another hub's join made.`);
    } else {
      say?.(`${member.server} has no account ${name} to remove.`);
    }
  }
  for (const [name, roles] of others) {
    say?.(
      `Another hub also has an account there: ServiceAccount ${SYSTEM_NAMESPACE}/${name}` +
        `${roles.length > 0 ? `, which is ${someOf(roles)}` : ''}. ` +
        `If that hub is gone, run this command again with --remove-account=${name}.`,
    );
  }
}
