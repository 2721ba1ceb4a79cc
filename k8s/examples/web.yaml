# An ordinary application. The policy finds its four objects by the label app: web.
apiVersion: v1
kind: Namespace
metadata:
  name: web
  labels:
    app: web
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  namespace: web
  labels:
    app: web
data:
  index.html: Hello from Bindery
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: web
  labels:
    app: web
spec:
  replicas: 2
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: nginx
          image: nginx:1.28
          ports:
            - containerPort: 80
          volumeMounts:
            - name: pages
              mountPath: /usr/share/nginx/html
      volumes:
        - name: pages
          configMap:
            name: web
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: web
  labels:
    app: web
spec:
  selector:
    app: web
  ports:
    - port: 80
