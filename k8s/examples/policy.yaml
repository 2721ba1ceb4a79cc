# Sends the objects of web.yaml to each cluster labelled region=europe.
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: web
spec:
  clusterSelectors:
    - matchLabels:
        region: europe
  downsync:
    - resources: [namespaces, configmaps, deployments, services]
      objectSelectors:
        - matchLabels:
            app: web
