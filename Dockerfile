ARG NODE_IMAGE=node:22-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npx tsc --noCheck --declaration false && npm run build:console && chmod +x dist/cli/main.js
RUN npm prune --omit=dev --ignore-scripts

FROM ${NODE_IMAGE}
WORKDIR /app
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/k8s/crds k8s/crds
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/bindery
# A number, so that a kubelet can tell that it is not root.
USER 1000:1000
ENTRYPOINT ["bindery"]
CMD ["run"]
