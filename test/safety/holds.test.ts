import './holds/stored.js';
import './holds/own-crds.js';
