// One file for vitest, so that these topics share their three API servers.
import './join/joining.js';
import './join/tokens.js';
import './join/leaving.js';
