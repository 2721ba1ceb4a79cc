# Sends the objects of web.yaml to berlin and paris.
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
