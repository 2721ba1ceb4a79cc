import './holds/stored.js';
import './holds/own-crds.js';
import './holds/deletions.js';
import './holds/resources.js';
